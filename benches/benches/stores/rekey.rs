//! A rekey, ours and in plain SQL. Both check the pages first, and rewrite the same places.

use std::fs;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use statekeep::ProfileOptions;
use statekeep_benches::RENAMED;
use statekeep_hermes::places::{Field, Kind, STORE};

use crate::sample::Sample;
use crate::time;

/// Moves the profile's folder to its other name, and returns the old name and the new.
fn rename(sample: &Sample) -> (&'static str, &'static str) {
    let sql = "SELECT 1 FROM sessions WHERE profile_name = ?";
    let is_first = sample.connect().prepare(sql).unwrap().exists([RENAMED]).unwrap();
    let (old, new) = if is_first { (RENAMED, "renamed") } else { ("renamed", RENAMED) };
    let profiles = sample.root.dir().join("profiles");
    let _ = fs::remove_dir_all(&profiles);
    fs::create_dir_all(profiles.join(new)).unwrap();
    fs::write(profiles.join(new).join("config.yaml"), "").unwrap();
    (old, new)
}

pub fn ours(sample: &Sample) -> Duration {
    let (old, new) = rename(sample);
    let (old, new) = (old.parse().unwrap(), new.parse().unwrap());
    time(|| {
        let change = sample.root.migrate_identity(&old, &new, ProfileOptions::default()).unwrap();
        assert!(change.retry.is_none() && !change.references.is_empty());
    })
}

/// One `UPDATE` for each place, in one transaction. It leaves collisions to the primary keys, and
/// files no prompt under its new hash.
pub fn plain(sample: &Sample) -> Duration {
    let names = rename(sample);
    time(|| {
        let db = sample.connect();
        check_pages(&db);
        db.execute_batch("PRAGMA synchronous = FULL; BEGIN IMMEDIATE").unwrap();
        for table in STORE.tables {
            for (column, fields) in table.columns {
                if !db.column_exists(None::<&str>, table.name, *column).unwrap() {
                    continue;
                }
                for field in *fields {
                    let (value, found) = change(column, field, names);
                    let (table, rows) = (table.name, table.rows);
                    let sql =
                        format!("UPDATE {table} SET {column} = {value} WHERE {rows} AND {found}");
                    db.execute_batch(&sql).unwrap();
                }
            }
        }
        assert!(db.total_changes() > 0);
        db.execute_batch("COMMIT").unwrap();
    })
}

/// Table by table, since a check of the whole file would also decode the search indexes.
fn check_pages(db: &Connection) {
    let sql = "SELECT count(*) FROM sqlite_schema AS t, pragma_quick_check(t.name)
               WHERE type = 'table' AND rootpage > 0 AND quick_check <> 'ok'";
    assert_eq!(db.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap(), 0);
}

/// In SQL: the column's new value, and whether a row has the old name there.
fn change(column: &str, (path, kind): &Field, (old, new): (&str, &str)) -> (String, String) {
    let json_path = format!("'$.{}'", path.join("."));
    let value = if path.is_empty() { column.into() } else { format!("({column} ->> {json_path})") };
    let within = |before: &str, after: &str| {
        let (old, new) = (format!("'{before}{old}{after}'"), format!("'{before}{new}{after}'"));
        (format!("replace({value}, {old}, {new})"), format!("instr({value}, {old})"))
    };
    let (changed, found) = match kind {
        Kind::Name => (format!("'{new}'"), format!("{value} = '{old}'")),
        Kind::Key => within("agent:", ":"),
        _ => within("/profiles/", "/"),
    };
    if path.is_empty() {
        return (changed, found);
    }
    let found = format!("json_valid({column}) AND {found}");
    (format!("json_set({column}, {json_path}, {changed})"), found)
}

/// The longest time for which `way` keeps out a writer that tries once a millisecond.
pub fn longest_lock(sample: &Sample, way: fn(&Sample) -> Duration) -> Duration {
    let db = sample.connect();
    db.busy_timeout(Duration::ZERO).unwrap();
    std::thread::scope(|scope| {
        let work = scope.spawn(|| way(sample));
        let (mut longest, mut last_write) = (Duration::ZERO, Instant::now());
        while !work.is_finished() {
            let is_free = db.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_ok();
            longest = longest.max(last_write.elapsed());
            if is_free {
                last_write = Instant::now();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        longest
    })
}
