//! rusqlite_migration runs on a store's own connection, and counts versions as we do.

use rusqlite_migration::M;
use statekeep_sqlite::{Error, Migrations, Store, StoreOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const FIRST: &str = "CREATE TABLE notes(text)";
    let theirs = rusqlite_migration::Migrations::new(vec![M::up(FIRST)]);
    let store = Store::open("notes.db", |_| Ok(()))?;
    store.outside_transaction(|db| theirs.to_latest(db).map_err(Error::other))?;

    let ours = Migrations::new().sql(FIRST).sql("ALTER TABLE notes ADD title");
    let store = Store::open_migrated("notes.db", &StoreOptions::default(), &ours)?;
    assert_eq!(store.opened().migrated.as_ref().map(|it| it.from), Some(1));
    Ok(store.close()?)
}
