//! Searching a root for what still points at a profile's old folder or keys, wherever that is.

use std::path::Path;

use rusqlite::types::ValueRef;
use statekeep_format::schema::quote;
use statekeep_hermes::places::{HISTORY, NOT_SEARCHED};
use statekeep_hermes::{files, search};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{ErrorKind, Progress, Result, db};
use walkdir::{DirEntry, WalkDir};

use super::{Reference, Rewrite};

const LARGEST_TEXT: u64 = 4 << 20;
const MOST_FILES: usize = 100_000;

impl Rewrite {
    /// Each such place, and a sentence for each part of the root that could not be searched.
    pub(crate) fn mentions(&self) -> (Vec<Reference>, Vec<String>) {
        let (mut found, mut gaps) = (Vec::new(), Vec::new());
        let is_searched = |entry: &DirEntry| {
            entry.depth() == 0 || !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name)
        };
        let walk = |dir: &Path| {
            WalkDir::new(dir).sort_by_file_name().into_iter().filter_entry(is_searched).flatten()
        };
        let with_linked = |entry: DirEntry| {
            let is_entered = entry.path_is_symlink()
                && entry.file_name().to_str().is_some_and(|name| files::is_followed(name, true));
            let linked = is_entered.then(|| walk(entry.path()).skip(1)).into_iter().flatten();
            [entry].into_iter().chain(linked)
        };
        let mut files =
            walk(&self.root).flat_map(with_linked).filter(|entry| !entry.file_type().is_dir());
        for file in files.by_ref().take(MOST_FILES) {
            match self.in_file(file.path()) {
                Ok(places) => found.extend(places),
                Err(error) if error.kind() == ErrorKind::Cancelled => break,
                Err(error) => {
                    gaps.push(format!("not searched for the old name: {}", error.at(file.path())))
                }
            }
        }
        gaps.extend(files.next().map(|file| {
            format!("the search for the old name stopped at {}", file.path().display())
        }));
        (found, gaps)
    }

    fn in_file(&self, path: &Path) -> Result<Vec<Reference>> {
        self.progress.check()?;
        let name = fs::name(path).unwrap_or_default();
        if let Ok(target) = path.read_link() {
            let link = Reference { path: path.into(), place: "(a link)".into(), count: 1 };
            return Ok(Vec::from_iter(
                self.rule.is_pointed_at_by(&target.to_string_lossy()).then_some(link),
            ));
        }
        // Transcripts are history, and opening a sidecar would cost this process its locks.
        if files::is_sidecar(name)
            || name.ends_with("-shm")
            || (name.ends_with(".jsonl") && fs::parent(path).ends_with("sessions"))
        {
            return Ok(Vec::new());
        }
        let size = fs::size(path)?;
        let is_named_so = [".db", ".sqlite", ".sqlite3"].iter().any(|end| name.ends_with(end));
        if size > 0
            && (is_named_so
                || (size.is_multiple_of(512) && !files::is_old_copy(name) && db::has_header(path)?))
        {
            return db::giving_way(path, &self.progress, |file, progress| {
                self.in_database(path, file, progress)
            });
        }
        let bytes = fs::read_if_ours(path, LARGEST_TEXT)?
            .filter(|bytes| !bytes.contains(&0))
            .unwrap_or_default();
        let count = String::from_utf8_lossy(&bytes)
            .lines()
            .filter(|line| self.rule.is_pointed_at_by(line))
            .count() as u64;
        Ok(Vec::from_iter((count > 0).then(|| Reference {
            path: path.into(),
            place: String::new(),
            count,
        })))
    }

    /// Reads `file`, which is the database at `path` or a copy of it.
    fn in_database(&self, path: &Path, file: &Path, progress: &Progress) -> Result<Vec<Reference>> {
        let (db, mut found) = (db::open_source(file)?, Vec::new());
        let schema = db::schema(&db)?;
        let is_history = |name: &str| path.ends_with(files::STORE) && HISTORY.contains(&name);
        for table in schema
            .iter()
            .filter(|it| it.is_stored_table() && !search::is_part(it) && !is_history(&it.name))
        {
            let columns = db::columns(&db, &table.name)?;
            let list = Vec::from_iter(columns.iter().map(|column| quote(column))).join(", ");
            let mut query = db.prepare(&format!("SELECT {list} FROM {}", quote(&table.name)))?;
            let (mut rows, mut counts) = (query.query([])?, vec![0; columns.len()]);
            while let Some(row) = rows.next()? {
                progress.check()?;
                for (at, count) in counts.iter_mut().enumerate() {
                    if let ValueRef::Text(text) = row.get_ref(at)? {
                        *count +=
                            u64::from(self.rule.is_pointed_at_by(&String::from_utf8_lossy(text)));
                    }
                }
            }
            let places = columns.iter().zip(counts).filter(|(_, count)| *count > 0);
            found.extend(places.map(|(column, count)| Reference {
                path: path.into(),
                place: format!("{}.{column}", table.name),
                count,
            }));
        }
        Ok(found)
    }
}
