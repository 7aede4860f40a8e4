//! Changing a name wherever a file keeps it, in one transaction.

mod collide;
mod places;
mod rules;
mod scan;
mod search;
mod update;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, ffi};
use statekeep_format::schema::quote;

pub use self::collide::{Clash, displace};
pub use self::places::Column;
use self::places::Table;
pub use self::rules::NameRule;
pub use self::scan::{FUNCTION_FLAGS, Found};
pub use self::search::{Purpose, Search};
use crate::db::Orphans;
use crate::dialect::Dialect;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;

/// One change of name, and the places that hold that name.
///
/// Only whole names in text values change, so `acme2` stays, and a second run finds nothing. A
/// column that refers to one of these by a foreign key follows without being named.
///
/// ```
/// use statekeep_sqlite::{Progress, Rekey, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let store = Store::open(dir.path().join("notes.db"), |db| {
///     Ok(db.execute_batch(
///         r#"CREATE TABLE notes(tenant, key UNIQUE, meta);
///            INSERT INTO notes VALUES ('acme', 'note/acme/7', '{"shared": ["acme2", "acme"]}')"#,
///     )?)
/// })?;
/// let rekey = Rekey::new("acme", "apex")
///     .column("notes", "tenant")
///     .part("notes", "key", "/", 1)
///     .json("notes", "meta", &["shared", "*"]);
/// assert_eq!(store.rekey(&rekey, &Progress::default())?.values(), 3);
/// assert_eq!(store.rekey(&rekey, &Progress::default())?.values(), 0);
/// # Ok::<(), statekeep_sqlite::Error>(())
/// ```
#[derive(Clone)]
pub struct Rekey {
    old: String,
    new: String,
    tables: Vec<Table>,
    /// Tables, each with a condition in SQL that its rows must meet.
    conditions: Vec<(String, String)>,
    /// Whether the places are those of some release of another program, which the file may lack,
    /// and its foreign keys are that program's business.
    is_foreign: bool,
}

/// What a [`Rekey`] did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rekeyed {
    /// Each column that holds the old name, as `table.column`, with how many of its values do.
    pub places: Vec<(String, u64)>,
    /// In a preview: each key that is taken, with its table.
    pub collisions: Vec<(String, String)>,
    /// Each column with values that mention the old name and are left as they are, since they are
    /// blobs or are not the JSON that they should be, with how many.
    pub unread: Vec<(String, u64)>,
}

impl Rekeyed {
    /// How many values hold the old name, in all places.
    pub fn values(&self) -> u64 {
        self.places.iter().map(|(_, count)| count).sum()
    }
}

impl Rekey {
    /// From `old` to `new`, in no place yet.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self {
            old: old.into(),
            new: new.into(),
            tables: Vec::new(),
            conditions: Vec::new(),
            is_foreign: false,
        }
    }

    /// The name is a column's whole value.
    pub fn column(self, table: &str, column: &str) -> Self {
        let rule = rules::Whole(self.names());
        self.custom(table, column, rule)
    }

    /// The name is the part at `index`, from 0, of a key whose parts have `separator` between them.
    pub fn part(self, table: &str, column: &str, separator: &str, index: usize) -> Self {
        let rule = rules::Part { names: self.names(), separator: separator.into(), index };
        self.custom(table, column, rule)
    }

    /// The name is a string in JSON text, and no other byte of that changes. Each step of `path`
    /// is a member's name, an item's number, or `*` for all.
    pub fn json(self, table: &str, column: &str, path: &[&str]) -> Self {
        let path = path.iter().map(|step| (*step).into()).collect();
        let rule = rules::Json { names: self.names(), path };
        self.custom(table, column, rule)
    }

    /// The name is wherever `rule` finds it.
    pub fn custom(mut self, table: &str, column: &str, rule: impl NameRule + 'static) -> Self {
        self.add(table, column, &[Arc::new(rule)]);
        self
    }

    /// Looks only at the rows of `table` that meet a `condition` in SQL, and any others given for it.
    /// A table that refers to it needs a condition of its own.
    pub fn only_rows(mut self, table: &str, condition: &str) -> Self {
        self.conditions.push((table.into(), condition.into()));
        self
    }

    /// Passes over the places that the file lacks, and leaves its foreign keys alone.
    #[doc(hidden)]
    pub fn in_foreign_file(self) -> Self {
        Self { is_foreign: true, ..self }
    }

    /// What [`Self::apply`] would do now.
    pub fn preview(
        &self,
        path: impl AsRef<Path>,
        dialect: &dyn Dialect,
        progress: &Progress,
    ) -> Result<Rekeyed> {
        let path = path.as_ref();
        let preview = || {
            let search = Search::new(self, path, Purpose::Preview, dialect, progress)?;
            let collisions = search.clashes()?.into_iter().map(|it| (it.table, it.key)).collect();
            let unread = self.unread(search.reader())?;
            Ok::<_, Error>(Rekeyed { places: places(search.found()), collisions, unread })
        };
        preview().at(path)
    }

    /// Changes the name in the file at `path`, which may be in use, in one transaction.
    ///
    /// It changes nothing if a place does not exist, if the file is damaged, if a row would lose
    /// its parent, or if a new key is taken, which is [`Reason::Unique`](crate::Reason::Unique).
    /// Where no key forbids it, the rows of both names end up under the new one.
    pub fn apply(
        &self,
        path: impl AsRef<Path>,
        dialect: &dyn Dialect,
        progress: &Progress,
    ) -> Result<Rekeyed> {
        let path = path.as_ref();
        let search = Search::new(self, path, Purpose::Change, dialect, progress).at(path)?;
        let unread = self.unread(search.reader()).at(path)?;
        let change = search.change(|db, found| {
            self.refuse_clashes(db, found)?;
            let orphans = Orphans::count(db)?;
            found.iter_mut().try_for_each(|found| found.rewrite(db))?;
            if let Some(table) = scan::held_back(db, self)? {
                let message = format!("a trigger kept the old name in {table}; it is unchanged");
                return Err(
                    Error::new(ErrorKind::Refused, message).with_hint("drop that trigger first")
                );
            }
            if Orphans::count(db)?.added_since(&orphans) > 0 {
                let message = "rows would lose the rows that they refer to; it is unchanged";
                return Err(Error::of_code(ffi::SQLITE_CONSTRAINT_FOREIGNKEY, message)
                    .with_hint("name the column that they refer to as well"));
            }
            Ok(())
        });
        change.at(path).map(|found| Rekeyed {
            places: places(&found),
            collisions: Vec::new(),
            unread,
        })
    }

    fn refuse_clashes(&self, db: &Connection, found: &[Found]) -> Result<()> {
        for found in found {
            if let Some(Clash { table, key, .. }) = found.clashes(db)?.first() {
                let message = format!("{table} has the key {key} already; it is unchanged");
                return Err(Error::of_code(ffi::SQLITE_CONSTRAINT_UNIQUE, message)
                    .with_hint("choose another name, or remove one of the two rows"));
            }
        }
        Ok(())
    }

    fn unread(&self, db: &Connection) -> Result<Vec<(String, u64)>> {
        let mut unread = Vec::new();
        for Table { name: table, columns } in &self.tables {
            let rows = self.rows_of(table);
            for column in columns {
                let (name, is_json) =
                    (quote(&column.name), column.rules.iter().any(|it| it.is_json()));
                let sql = format!(
                    "SELECT count(*) FROM {} WHERE ({rows}) AND instr(CAST({name} AS BLOB), CAST(?1 AS BLOB))
                     AND (typeof({name}) = 'blob' OR (?2 AND NOT json_valid({name})))",
                    quote(table)
                );
                let count: i64 = db.query_row(&sql, (&self.old, is_json), |row| row.get(0))?;
                let place = format!("{table}.{}", column.name);
                unread.extend((count > 0).then_some((place, count.unsigned_abs())));
            }
        }
        Ok(unread)
    }

    fn names(&self) -> rules::Names {
        rules::Names { old: self.old.clone(), new: self.new.clone() }
    }
}

/// Each column in which some value holds the name, with how many do.
pub fn places(found: &[Found]) -> Vec<(String, u64)> {
    let columns = found.iter().flat_map(|it| it.columns.iter().map(|column| (&it.table, column)));
    let holding = columns.filter(|(_, column)| column.count > 0);
    holding.map(|(table, column)| (format!("{table}.{}", column.name), column.count)).collect()
}

impl fmt::Debug for Rekey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rekey")
            .field("old", &self.old)
            .field("new", &self.new)
            .finish_non_exhaustive()
    }
}
