//! Reading the entries of a home's files and databases.

use std::path::Path;

use jiff::Timestamp;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::loss::Entries;
use statekeep_format::schema::quote;
use statekeep_hermes::entries::{self, digest, is_passing};
use statekeep_hermes::files;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{ErrorKind, Result, db, search};

use crate::hermes::Hermes;

/// Of so many rows of a table, enough show whether others have taken their place.
const MOST_DIGESTS: usize = 1000;

/// The entries of `file`, which lies in `dir`.
pub(super) fn of(dir: &Path, file: &InsidePath, now: Timestamp) -> Result<Entries> {
    let (path, name) = (dir.join(file.as_str()), file.as_str());
    if entries::is_passing_file(name) {
        return Ok(Entries::default());
    }
    if files::is_database(file) {
        return checked_reads(|| rows(&path));
    }
    let bytes = match fs::read(&path, fs::JSON_LIMIT) {
        // Too large to read: all that counts is that it is there.
        Err(error) if error.kind() == ErrorKind::Invalid => return Ok(entries::unnamed(1)),
        bytes => bytes?.unwrap_or_default(),
    };
    Ok(entries::of_text(name, &String::from_utf8_lossy(&bytes), now))
}

fn rows(path: &Path) -> Result<Entries> {
    let db = db::open_source(path)?;
    let schema = db::schema(&db)?;
    let indexes = search::indexes(&schema, &Hermes);
    let (mut counts, mut digests) = (Vec::new(), Vec::new());
    for table in search::real_tables(&schema, &indexes).filter(|it| !is_passing(&it.name)) {
        let name = quote(&table.name);
        let count: i64 =
            db.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| row.get(0))?;
        counts.push((table.name.clone(), count.unsigned_abs()));
        // The first column is nearly always the key.
        let mut first = db.prepare(&format!("SELECT * FROM {name} LIMIT {MOST_DIGESTS}"))?;
        for key in first.query_map([], |row| db::lossy_text(row, 0))? {
            digests.push(digest((&table.name, key?)));
        }
    }
    Ok(Entries::from_iter(counts).with_digests(digests))
}
