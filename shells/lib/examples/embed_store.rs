//! A program that keeps its notes in a [`Store`].

use statekeep::{Result, Store};

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("notes.db");
    // As a crash can leave it.
    std::fs::write(&path, "")?;

    let store =
        Store::open(&path, |db| Ok(db.execute_batch("CREATE TABLE IF NOT EXISTS notes(text)")?))?;
    if let Some(kept) = &store.opened().set_aside {
        println!("The store had been cut to nothing. It is kept at {}", kept.display());
    }

    store.write(|db| Ok(db.execute("INSERT INTO notes VALUES ('at once')", [])?))?;
    store.queue(|db| Ok(db.execute("INSERT INTO notes VALUES ('in the background')", [])?))?;
    // Waits for the queue, and fails if a write in it did.
    store.close()?;

    let notes: String = Store::open_read_only(&path)?.read(|db| {
        Ok(db.query_row("SELECT group_concat(text, ', ') FROM notes", [], |row| row.get(0))?)
    })?;
    println!("Stored: {notes}");
    Ok(())
}
