//! Repair and salvage: every row that still exists is kept, and none that was deleted.

mod accidents;
mod faults;
mod geometry;
mod random;
mod reused_ids;
mod schema;
mod snapshot;
mod wal;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use statekeep::rusqlite::types::{FromSql, ValueRef};
use statekeep::rusqlite::{Connection, Row};
use statekeep::{BackupOptions, Depth, Progress, Repaired, Root, Tolerance, Verdict};
use statekeep_sample::{Layout, Spec};

/// Every value of a table's rows, by rowid.
pub type Rows = BTreeMap<i64, Vec<u8>>;

/// A root whose default profile has a store.
pub struct Scene {
    pub dir: tempfile::TempDir,
    pub store: PathBuf,
}

impl Scene {
    pub fn empty() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: dir.path().join("state.db"), dir }
    }

    pub fn of(spec: &Spec) -> Self {
        let scene = Self::empty();
        spec.write(&scene.store).unwrap();
        scene
    }

    pub fn small(layout: Layout) -> Self {
        Self::of(&Spec { messages: 120, ..Spec::new(layout) })
    }

    pub fn copy(&self) -> Self {
        let scene = Self::empty();
        std::fs::copy(&self.store, &scene.store).unwrap();
        scene
    }

    pub fn root(&self) -> Root {
        Root::open(self.dir.path()).unwrap()
    }

    pub fn back_up(&self) {
        let root = self.root();
        root.backup(&root.homes().unwrap()[0], &BackupOptions::default()).unwrap();
    }

    pub fn db(&self) -> Connection {
        Connection::open(&self.store).unwrap()
    }

    pub fn run(&self, sql: &str) {
        self.db().execute_batch(sql).unwrap();
    }

    pub fn one<T: FromSql>(&self, sql: &str) -> T {
        self.db().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    pub fn rows(&self, table: &str) -> Rows {
        rows(&self.store, table)
    }

    /// The page number of a tree's `nth` leaf.
    pub fn leaf(&self, tree: &str, nth: usize) -> u64 {
        let leaves =
            format!("FROM dbstat WHERE name = '{tree}' AND pagetype = 'leaf' ORDER BY path");
        self.one::<u32>(&format!("SELECT pageno {leaves} LIMIT 1 OFFSET {nth}")).into()
    }

    pub fn overwrite(&self, offset: u64, bytes: &[u8]) {
        let mut file = std::fs::OpenOptions::new().write(true).open(&self.store).unwrap();
        file.seek(SeekFrom::Start(offset)).unwrap();
        file.write_all(bytes).unwrap();
    }

    /// Zeroes pages of 4 KB.
    pub fn zap(&self, pages: &[u64]) {
        pages.iter().for_each(|page| self.overwrite((page - 1) * 4096, &[0; 4096]));
    }

    /// The pages that each message lies on: its leaf, then its overflow.
    pub fn pages_of_messages(&self) -> BTreeMap<i64, Vec<u64>> {
        let db = self.db();
        let sql = "SELECT path, pageno, pagetype = 'leaf', ncell FROM dbstat
                   WHERE name = 'messages' AND pagetype <> 'internal' ORDER BY path";
        let mut query = db.prepare(sql).unwrap();
        let (mut by_cell, mut ids) = (BTreeMap::new(), self.rows("messages").into_keys());
        for page in query.query_map([], |row| row.try_into()).unwrap() {
            let (path, page, is_leaf, cells): (String, u32, bool, u32) = page.unwrap();
            for cell in (0..cells).filter(|_| is_leaf) {
                by_cell
                    .insert(format!("{path}{cell:03x}"), (ids.next().unwrap(), vec![page.into()]));
            }
            if let Some((cell, _)) = path.split_once('+') {
                by_cell.get_mut(cell).unwrap().1.push(page.into());
            }
        }
        by_cell.into_values().collect()
    }

    pub fn messages_on(&self, page: u64) -> BTreeSet<i64> {
        self.pages_of_messages()
            .into_iter()
            .filter(|(_, on)| on.contains(&page))
            .map(|m| m.0)
            .collect()
    }

    /// Repairs the store, which must then be sound by our check and by SQLite's, and usable.
    pub fn repair(&self) -> Repaired {
        let repaired = self.root().repair(&self.store, Tolerance::BestEffort).unwrap();
        assert_eq!(repaired.after.verdict, Verdict::Ok, "{repaired:#?}");
        self.assert_sound();
        repaired
    }

    pub fn verdict(&self, depth: Depth) -> Verdict {
        statekeep::check(&self.store, depth, &Progress::default()).unwrap().verdict
    }

    pub fn assert_sound(&self) {
        let db = self.db();
        db.execute_batch("BEGIN").unwrap();
        let integrity: String =
            db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(integrity, "ok");
        db.execute_batch(
            "INSERT INTO sessions(id, source, started_at) VALUES ('probe', 'cli', 1);
             INSERT INTO messages(session_id, role, content, timestamp) VALUES ('probe', 'user', 'wombat', 1)",
        )
        .unwrap();
        // Where the damage hides how a NUL was indexed, Hermes rebuilds that index as it starts.
        let stale = "SELECT 1 FROM state_meta WHERE key = 'fts_stale'";
        if db.prepare(stale).and_then(|mut query| query.exists([])) == Ok(true) {
            let index = "messages_fts_trigram";
            db.execute(&format!("INSERT INTO {index}({index}) VALUES ('rebuild')"), []).unwrap();
        }
        for index in ["messages_fts", "messages_fts_trigram"] {
            let strict =
                format!("INSERT INTO {index}({index}, rank) VALUES ('integrity-check', 1)");
            db.execute(&strict, []).unwrap();
            let found = format!("SELECT count(*) FROM {index}('wombat')");
            assert_eq!(db.query_row(&found, [], |row| row.get(0)), Ok(1), "{index}");
        }
    }
}

pub fn rows(store: &Path, table: &str) -> Rows {
    let db = Connection::open(store).unwrap();
    let mut query = db.prepare(&format!("SELECT rowid, * FROM {table} NOT INDEXED")).unwrap();
    let width = query.column_count();
    let show = |row: &Row<'_>, index| match row.get_ref(index).unwrap() {
        ValueRef::Text(text) => [text, b"|"].concat(),
        other => format!("{other:?}|").into(),
    };
    let read = |row: &Row<'_>| Ok((row.get(0)?, (1..width).flat_map(|i| show(row, i)).collect()));
    query.query_map([], read).unwrap().map(Result::unwrap).collect()
}

/// The ids in `before` whose rows are not in `after` as they were.
pub fn changed(before: &Rows, after: &Rows) -> BTreeSet<i64> {
    before.iter().filter(|(id, row)| after.get(id) != Some(row)).map(|(id, _)| *id).collect()
}
