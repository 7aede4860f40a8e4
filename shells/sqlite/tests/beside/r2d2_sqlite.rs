//! A pool of r2d2's reads what a store has written.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let set_up = "CREATE TABLE notes(text); INSERT INTO notes VALUES ('shared')";
    let store = statekeep_sqlite::Store::open("notes.db", |db| Ok(db.execute_batch(set_up)?))?;
    let pool = r2d2::Pool::new(r2d2_sqlite::SqliteConnectionManager::file("notes.db"))?;
    let text: String = pool.get()?.query_row("SELECT text FROM notes", [], |row| row.get(0))?;
    assert_eq!(text, "shared");
    Ok(store.close()?)
}
