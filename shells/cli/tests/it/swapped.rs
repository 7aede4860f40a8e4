//! A process that goes on using a store or a WAL that is no longer at its path.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use statekeep_sample::{Layout, history};

use crate::support::{User, names_us};

#[test]
fn a_holder_of_a_replaced_store_or_a_deleted_wal_makes_it_busy_until_it_stops() {
    let accidents: [fn(&Path, &Path); 3] = [
        |store, copy| fs::rename(copy, store).unwrap(),
        |store, copy| {
            fs::rename(store, store.with_extension("old")).unwrap();
            fs::rename(copy, store).unwrap();
        },
        |store, _| fs::remove_file(store.with_extension("db-wal")).unwrap(),
    ];
    for (number, accident) in accidents.into_iter().enumerate() {
        let user = User::new(Layout::External);
        let (store, copy) = (user.store(), user.dir.join("copy.db"));
        let before = history(&store).unwrap();
        fs::copy(&store, &copy).unwrap();
        let holder = Connection::open(&store).unwrap();
        holder.query_row("SELECT count(*) FROM messages", [], |_| Ok(())).unwrap();
        assert_eq!(user.json(&["db", "check"], 0)["verdict"], "ok");

        accident(&store, &copy);
        let health = user.json(&["db", "check"], 75);
        assert_eq!(health["cause"], "in-use", "accident {number}");
        assert!(names_us(&health), "{health}");
        for command in [&["db", "repair"][..], &["db", "reindex"], &["-p", "default", "backup"]] {
            assert_eq!(user.run(command).code, 75, "accident {number}: {command:?}");
        }
        drop(holder);
        assert_eq!(user.json(&["db", "repair"], 0)["verdict"], "ok");
        assert!(history(&store).unwrap() == before);
    }
}
