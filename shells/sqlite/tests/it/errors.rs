//! Errors that a caller can match, and pass on in any of the usual ways.

use statekeep_sqlite::{Error, Reason, Store};

use crate::support::{ask, run, store};

const SCHEMA: &str = "CREATE TABLE a(id INTEGER PRIMARY KEY, name UNIQUE NOT NULL CHECK (name <> ''));
    CREATE TABLE b(a REFERENCES a ON DELETE RESTRICT, late REFERENCES a DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO a VALUES (1, 'x'); INSERT INTO b VALUES (1, 1)";

#[derive(Debug, PartialEq)]
enum Own {
    OverQuota,
    Store(Reason),
}

impl From<Error> for Own {
    fn from(error: Error) -> Self {
        Self::Store(error.reason())
    }
}

#[test]
fn each_constraint_has_its_reason() {
    let (_dir, _, store) = store(SCHEMA);
    for (sql, reason) in [
        ("INSERT INTO a VALUES (1, 'y')", Reason::Unique),
        ("INSERT INTO a VALUES (2, 'x')", Reason::Unique),
        ("INSERT INTO a VALUES (2, NULL)", Reason::NotNull),
        ("INSERT INTO a VALUES (2, '')", Reason::Check),
        ("INSERT INTO b VALUES (9, 1)", Reason::ForeignKey),
        ("INSERT INTO b VALUES (1, 9)", Reason::ForeignKey),
        ("DELETE FROM a", Reason::ForeignKey),
        ("nonsense", Reason::Other),
    ] {
        assert_eq!(store.transaction(run(sql)).unwrap_err().reason(), reason, "{sql}");
    }
    let none = store.read(|db| Ok(db.query_row("SELECT 1 WHERE 0", [], |_| Ok(()))?));
    assert_eq!(none.unwrap_err().reason(), Reason::NoRows);
}

#[test]
fn a_closure_that_borrows_works_with_any_error_type() {
    fn boxed(store: &Store, name: &str) -> Result<usize, Box<dyn std::error::Error>> {
        Ok(store.transaction(|db| Ok(db.execute("INSERT INTO a(name) VALUES (?)", [name])?))?)
    }
    fn any(store: &Store, name: &str) -> anyhow::Result<usize> {
        store.transaction_as(|db| Ok(db.execute("INSERT INTO a(name) VALUES (?)", [name])?))
    }
    let (_dir, path, store) = store(SCHEMA);
    assert_eq!((boxed(&store, "y").unwrap(), any(&store, "z").unwrap()), (1, 1));
    let refused = store.transaction_as(|db| {
        run("DELETE FROM b")(db)?;
        Err::<(), _>(Own::OverQuota)
    });
    assert_eq!((refused, ask(&path, "SELECT a FROM b")), (Err(Own::OverQuota), "1".into()));
    let late = store.transaction_as(|db| Ok(run("INSERT INTO b VALUES (1, 9)")(db)?));
    assert_eq!(late, Err(Own::Store(Reason::ForeignKey)));

    let queued = store.write_async(|_| Err::<(), _>(Error::other(std::fmt::Error)));
    let error = queued.wait().unwrap_err().downcast::<std::io::Error>().unwrap_err();
    assert_eq!(error.downcast::<std::fmt::Error>().unwrap(), std::fmt::Error);
}

#[test]
fn a_lack_of_memory_is_not_blamed_on_the_disk() {
    use statekeep_sqlite::rusqlite::{self, ffi};
    let error =
        Error::from(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOMEM), None));
    assert!(error.hint().contains("more memory"), "{}", error.hint());
}
