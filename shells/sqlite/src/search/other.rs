//! The virtual tables that are not FTS5's.

use rusqlite::Connection;
use statekeep_format::schema::{SchemaObject, quote};
use statekeep_format::sql;

use super::{Condition, Reach};
use crate::db;
use crate::error::{ErrorKind, Result};

/// A virtual table of any other module.
pub(crate) struct OtherTable<'a> {
    pub(crate) name: &'a str,
    module: String,
    text: Text,
}

/// Where a search index has its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Plain,
    /// In another table, or compressed.
    Elsewhere,
    Discarded,
}

pub(crate) fn other_tables(schema: &[SchemaObject]) -> impl Iterator<Item = OtherTable<'_>> {
    schema.iter().filter(|object| object.is_virtual_table()).filter_map(|object| {
        let (module, arguments) = sql::module(&object.sql).filter(|it| it.0 != "fts5")?;
        let options = arguments.iter().filter(|_| module == "fts4");
        let text = options.filter_map(|it| it.split_once('=')).find_map(|(option, value)| {
            match (&*option.trim().to_ascii_lowercase(), value.trim()) {
                ("content", "" | "''" | "\"\"") => Some(Text::Discarded),
                ("content" | "compress", _) => Some(Text::Elsewhere),
                _ => None,
            }
        });
        Some(OtherTable { name: &object.name, text: text.unwrap_or(Text::Plain), module })
    })
}

impl OtherTable<'_> {
    /// Whether it is a search index that can be made again from its own text.
    pub(crate) fn can_be_rebuilt(&self) -> bool {
        ["fts3", "fts4"].contains(&&*self.module) && self.text == Text::Plain
    }

    /// The names of the tables that [`Self::rebuild`] fills.
    pub(crate) fn derived_tables(&self) -> Vec<String> {
        let suffixes = ["_segments", "_segdir", "_stat", "_docsize"];
        let count = if self.module == "fts4" { 4 } else { 2 };
        suffixes[..count].iter().map(|suffix| format!("{}{suffix}", self.name)).collect()
    }

    pub(crate) fn rebuild(&self, db: &Connection) -> Result<()> {
        Ok(db
            .execute_batch(&format!("INSERT INTO {0}({0}) VALUES ('rebuild')", quote(self.name)))?)
    }

    /// SQLite's own check. Its pages are checked with every other table's.
    pub(crate) fn check(&self, db: &Connection, reach: Reach) -> Result<Condition> {
        if !db.prepare("SELECT 1 FROM pragma_module_list WHERE name = ?")?.exists([&self.module])? {
            return Ok(Condition::Unchecked(format!("it needs the module {}", self.module)));
        }
        if reach == Reach::Blocks {
            return Ok(Condition::Sound);
        }
        let check = || -> Result<_> {
            db.prepare(&format!("SELECT * FROM {}", quote(self.name)))?;
            let pragma = format!("PRAGMA main.integrity_check({})", quote(self.name));
            Ok(db.query_row(&pragma, [], |row| db::lossy_text(row, 0))?.filter(|it| it != "ok"))
        };
        Ok(match check() {
            Ok(None) => Condition::Sound,
            Ok(Some(_)) if self.text == Text::Elsewhere => Condition::Unchecked(
                "it cannot be compared with its text, or leaves some out".into(),
            ),
            Ok(Some(finding)) => Condition::Broken(finding.replace('\n', " ")),
            Err(error) if error.kind() == ErrorKind::Sql => Condition::Unchecked(error.to_string()),
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                Condition::Broken(error.to_string())
            }
            Err(error) => return Err(error),
        })
    }
}
