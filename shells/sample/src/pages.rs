//! A sound store, and the means to aim at its pages.

use std::fs::{self, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use fastrand::Rng;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags};

use crate::error::{Error, Result};

pub(crate) struct Target<'a> {
    pub(crate) path: &'a Path,
    pub(crate) page_size: u64,
    pub(crate) size: u64,
    pub(crate) rng: Rng,
}

impl<'a> Target<'a> {
    pub(crate) fn new(path: &'a Path, seed: u64) -> Result<Self> {
        let mut target = Self { path, page_size: 0, size: 0, rng: Rng::with_seed(seed) };
        target.execute("PRAGMA wal_checkpoint(TRUNCATE)")?;
        target.page_size = target.pick::<u32>("PRAGMA page_size", "pages")?.into();
        target.size = fs::metadata(path)?.len();
        Ok(target)
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        Ok(Connection::open_with_flags(self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)
    }

    pub(crate) fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.connect()?.execute_batch(sql)?)
    }

    pub(crate) fn edit_schema(&self, sql: &str) -> Result<()> {
        self.execute(&format!("PRAGMA writable_schema = ON; {sql}"))
    }

    /// One of a query's results, at random.
    pub(crate) fn pick<T: FromSql>(&mut self, sql: &str, what: &'static str) -> Result<T> {
        let db = self.connect()?;
        let rows: rusqlite::Result<Vec<T>> =
            db.prepare(sql)?.query_map([], |row| row.get(0))?.collect();
        self.rng.choice(rows?).ok_or(Error::Unsuitable(what))
    }

    /// One page of a tree that meets a condition on `dbstat`'s columns.
    pub(crate) fn page_of(&mut self, tree: &str, condition: &str) -> Result<u32> {
        self.pick(
            &format!("SELECT pageno FROM dbstat WHERE name = '{tree}' AND {condition}"),
            "such page",
        )
    }

    pub(crate) fn offset(&self, page: u32) -> u64 {
        u64::from(page.saturating_sub(1)) * self.page_size
    }

    pub(crate) fn overwrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut file = OpenOptions::new().write(true).open(self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.write_all(bytes)?)
    }

    pub(crate) fn zero_page(&mut self, tree: &str, condition: &str) -> Result<()> {
        let page = self.page_of(tree, condition)?;
        self.overwrite(self.offset(page), &vec![0; self.page_size as usize])
    }

    pub(crate) fn scramble(&mut self, offset: u64, length: u64) -> Result<()> {
        let mut noise = vec![0; length as usize];
        self.rng.fill(&mut noise);
        self.overwrite(offset, &noise)
    }

    pub(crate) fn resize(&self, size: u64) -> Result<()> {
        Ok(OpenOptions::new().write(true).open(self.path)?.set_len(size)?)
    }
}
