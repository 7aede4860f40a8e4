//! The quick way to "sound": our own readers, on every core.
//!
//! They clear parts of the store. Whatever they doubt, for any reason, is left to SQLite's checks.
//! Their only findings are those that SQLite may overlook: see [`Walked`].
//! A read that fails is no doubt, and ends the check.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::Connection;

use super::subject::Subject;
use super::walk::{Walked, walk};
use super::{Depth, pages, text};
use crate::db;
use crate::error::Result;
use crate::error::failed_reads::checked_reads;
use crate::progress::Progress;
use crate::search::{self, Inspection, SearchIndex};
use crate::sys::parallel::on_every_core;

/// What needs no second look.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Proof {
    pub(super) pages: Walked,
    /// Every index agrees with its table.
    indexes: bool,
    /// All text is UTF-8.
    pub(super) text: bool,
    pub(super) search: HashMap<String, Inspection>,
}

impl Proof {
    /// Whether SQLite's own check of the whole file has nothing to add.
    pub(super) fn clears_pages(&self, depth: Depth) -> bool {
        self.pages == Walked::Sound && (self.indexes || depth < Depth::Deep)
    }

    /// Takes as read the blocks of the search indexes that can be rebuilt from their rows.
    pub(super) fn waive(&mut self, indexes: &[SearchIndex]) {
        let known = indexes.iter().filter(|index| index.known.is_some());
        self.search.extend(known.map(|it| (it.name.clone(), Inspection::WellFormed)));
    }

    /// What still holds once these search indexes have been rebuilt.
    pub(crate) fn after_rebuilding(mut self, names: &[&str]) -> Self {
        self.search.retain(|name, _| !names.contains(&name.as_str()));
        Self { pages: Walked::Doubtful, ..self }
    }

    fn covers(&self, task: &Task<'_>) -> bool {
        use Inspection::{Faithful, Mixed, WellFormed};
        match task {
            Task::Search(index) => {
                matches!(self.search.get(&index.name), Some(WellFormed | Faithful | Mixed))
            }
            Task::Walk => self.pages == Walked::Sound,
            Task::IndexesAgainstTables => self.indexes,
            Task::Text => self.text,
        }
    }
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Search(&'a SearchIndex),
    Walk,
    IndexesAgainstTables,
    Text,
}

enum Answer<'a> {
    Search(&'a str, Inspection),
    Pages(Walked),
    Indexes(bool),
    Text(bool),
}

/// Adds to `proof`, which is of the same depth. `open` makes a connection that has begun a transaction.
pub(super) fn seek(
    path: &Path,
    open: impl Fn() -> Result<Connection> + Sync,
    subject: &Subject,
    depth: Depth,
    mut proof: Proof,
    progress: &Progress,
) -> Result<Proof> {
    let deep = depth == Depth::Deep;
    let mut tasks: Vec<_> = subject.indexes.iter().map(Task::Search).collect();
    tasks.extend(deep.then_some([Task::IndexesAgainstTables, Task::Text]).into_iter().flatten());
    // Last, since it alone can use the cores that are left idle.
    tasks.push(Task::Walk);
    tasks.retain(|task| !proof.covers(task));

    let perform = |task| {
        let db = || open().and_then(|db| db::copy::settle(&db).map(|()| db));
        let lenient = || subject.with_stand_ins(db()?);
        let holds = |outcome: Result<bool>| outcome.unwrap_or(false);
        match task {
            Task::Search(index) => {
                let inspection =
                    db().and_then(|db| search::inspect(&db, index, depth.reach(), progress));
                Answer::Search(&index.name, inspection.unwrap_or_default())
            }
            Task::Walk => {
                Answer::Pages(db().and_then(|_reader| walk(path, progress)).unwrap_or_default())
            }
            Task::IndexesAgainstTables => Answer::Indexes(holds(
                lenient().and_then(|db| pages::tables_are_sound(&db, subject)),
            )),
            Task::Text => Answer::Text(holds(
                lenient().and_then(|db| Ok(text::find(&db, subject, progress)?.is_empty())),
            )),
        }
    };
    let next = AtomicUsize::new(0);
    let findings = on_every_core(|| {
        let take = || {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let task = *tasks.get(number)?;
            progress.report("Checking", number as u64, tasks.len() as u64).ok().map(|()| task)
        };
        checked_reads(|| Ok(std::iter::from_fn(take).map(perform).collect::<Vec<_>>()))
    });
    progress.check()?;
    let findings = findings.into_iter().collect::<Result<Vec<_>>>()?;

    for finding in findings.into_iter().flatten() {
        match finding {
            Answer::Search(name, inspection) => drop(proof.search.insert(name.into(), inspection)),
            Answer::Pages(walked) => proof.pages = walked,
            Answer::Indexes(sound) => proof.indexes = sound,
            Answer::Text(sound) => proof.text = sound,
        }
    }
    Ok(proof)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::{Dialect, KnownIndex, SchemaObject};

    struct Notes;

    impl Dialect for Notes {
        fn search_indexes(&self, _: &[SchemaObject]) -> Vec<KnownIndex> {
            let known = |name| KnownIndex {
                name,
                sql: String::new(),
                table: "notes",
                view: "seen".into(),
                text: "@.text",
                short_text: "NULL",
            };
            ["inline", "external"].map(known).into()
        }
    }

    /// Otherwise every check would be right, and quietly as slow as SQLite's.
    #[test]
    fn a_sound_store_with_commits_in_its_wal_is_cleared_without_sqlite() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("notes.db");
        let writer = Connection::open(&path).unwrap();
        let sql = "PRAGMA journal_mode = WAL;
            CREATE TABLE notes(id INTEGER PRIMARY KEY, text UNIQUE);
            CREATE VIEW seen AS SELECT * FROM notes;
            CREATE VIRTUAL TABLE inline USING fts5(text, tokenize='trigram');
            CREATE VIRTUAL TABLE external USING fts5(text, content=seen, content_rowid=id);
            INSERT INTO notes(text) SELECT name || ' ' || random() FROM pragma_function_list;
            DELETE FROM notes WHERE id % 3 = 0;
            INSERT INTO inline(rowid, text) SELECT * FROM notes;
            INSERT INTO external(external) VALUES ('rebuild')";
        writer.execute_batch(sql).unwrap();
        let schema = db::schema(&writer).unwrap();
        let (open, indexes) = (|| db::open_read_only(&path), search::indexes(&schema, &Notes));
        let proof = seek(
            &path,
            open,
            &Subject { schema, indexes, opaque: Vec::new() },
            Depth::Deep,
            Proof::default(),
            &Progress::default(),
        )
        .unwrap();
        assert!(proof.clears_pages(Depth::Deep) && proof.text);
        assert_eq!(Vec::from_iter(proof.search.into_values()), [Inspection::Faithful; 2]);
    }
}
