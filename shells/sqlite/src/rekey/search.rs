//! One pass over a file: find the name with no lock held, and then change it in one transaction.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};

use super::scan::{Counting, scan};
use super::{Clash, Found, Rekey};
use crate::check;
use crate::db;
use crate::dialect::{Dialect, prepared};
use crate::error::Result;
use crate::error::failed_reads::checked_reads;
use crate::progress::Progress;
use crate::sys::fs;

/// Enough for the pages of an index whose entries change in no particular order.
const CACHE_KIB: i64 = 64 << 10;

/// What a file is searched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Preview,
    Change,
    /// To change a copy that only we have open, beside which nothing may be left.
    ChangeCopy,
}

/// The rows that carry a name, as of one moment.
pub struct Search<'a> {
    job: Job<'a>,
    reader: Connection,
    /// Open already if it had a hot journal to roll back.
    writer: Option<Connection>,
    version: i64,
    was_shared: bool,
    found: Vec<Found>,
}

#[derive(Clone, Copy)]
struct Job<'a> {
    rekey: &'a Rekey,
    path: &'a Path,
    purpose: Purpose,
    dialect: &'a dyn Dialect,
    progress: &'a Progress,
}

impl<'a> Search<'a> {
    /// Most files have nothing to change, and are never opened for writing.
    pub fn new(
        rekey: &'a Rekey,
        path: &'a Path,
        purpose: Purpose,
        dialect: &'a dyn Dialect,
        progress: &'a Progress,
    ) -> Result<Self> {
        let job = Job { rekey, path, purpose, dialect, progress };
        let is_copy = purpose == Purpose::ChangeCopy;
        let needs_recovery =
            purpose != Purpose::Preview && fs::exists(&fs::suffixed(path, "-journal"))?;
        let writer = needs_recovery.then(|| db::open_read_write(path)).transpose()?;
        if let Some(writer) = &writer {
            data_version(writer)?;
        }
        let was_shared = !is_copy && db::has_log(path)?;
        let reader =
            job.ready(if is_copy { db::open_private(path) } else { db::open_read_only(path) }?)?;
        let version = data_version(&reader)?;
        let found = job.scan(&reader)?;
        if !found.is_empty() && !is_copy {
            job.refuse_damaged()?;
        }
        Ok(Self { job, reader, writer, version, was_shared, found })
    }

    pub fn found(&self) -> &[Found] {
        &self.found
    }

    pub(super) fn reader(&self) -> &Connection {
        &self.reader
    }

    pub fn clashes(&self) -> Result<Vec<Clash>> {
        let each = self.found.iter().map(|found| found.clashes(&self.reader));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Commits what `work` does to the rows, if there are any. They are found again if anyone has
    /// written since.
    pub fn change(
        self,
        work: impl FnOnce(&Connection, &mut [Found]) -> Result<()>,
    ) -> Result<Vec<Found>> {
        let Self { job, reader, writer, version, was_shared, mut found } = self;
        if found.is_empty() {
            return Ok(found);
        }
        let mut writer = job.ready(writer.map_or_else(|| db::open_read_write(job.path), Ok)?)?;
        writer.pragma_update(None, "cache_size", -CACHE_KIB)?;
        if !was_shared {
            // The WAL that is there now is only our reader's, so we may fold it in when we close.
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        }
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if data_version(&reader)? != version {
            found = job.scan(&reader)?;
        }
        drop(reader);
        work(&transaction, &mut found)?;
        transaction.commit()?;
        Ok(found)
    }
}

impl Job<'_> {
    fn ready(&self, db: Connection) -> Result<Connection> {
        let mut db = prepared(db, self.dialect)?;
        self.progress.watch(&mut db)?;
        Ok(db)
    }

    fn scan(&self, reader: &Connection) -> Result<Vec<Found>> {
        let counting =
            if self.purpose == Purpose::Preview { Counting::Exactly } else { Counting::Roughly };
        checked_reads(|| {
            scan(reader, || self.ready(db::open_read_only(self.path)?), self.rekey, counting)
        })
    }

    /// A write to a store with bad pages can spread the damage, and spoils what a salvage would find.
    fn refuse_damaged(&self) -> Result<()> {
        let health = check::before_writing(self.path, self.dialect, self.progress)?;
        if health.allows_reindex() { Ok(()) } else { Err(health.refusal()) }
    }
}

fn data_version(db: &Connection) -> Result<i64> {
    Ok(db.pragma_query_value(None, "data_version", |row| row.get(0))?)
}
