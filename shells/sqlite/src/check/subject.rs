//! What a check knows of a file before it looks at a table.

use rusqlite::Connection;
use statekeep_format::schema::SchemaObject;

use crate::db::stand_ins;
use crate::error::Result;
use crate::search::{self, SearchIndex};

pub(super) struct Subject {
    pub(super) schema: Vec<SchemaObject>,
    pub(super) indexes: Vec<SearchIndex>,
    /// The tables that need a function or a collation that we lack, each with what that is. Only
    /// their pages can be checked.
    pub(super) opaque: Vec<(String, String)>,
}

impl Subject {
    pub(super) fn find_opaque_tables(&mut self) {
        for table in self.schema.iter().filter(|object| object.is_stored_table()) {
            let parts =
                self.schema.iter().filter(|it| it.kind == "index" && it.table == table.name);
            let statements = [table].into_iter().chain(parts).map(|object| object.sql.as_str());
            let lack = stand_ins::lack(&Vec::from_iter(statements.filter(|sql| !sql.is_empty())));
            self.opaque.extend(lack.map(|lack| (table.name.clone(), lack)));
        }
    }

    pub(super) fn is_opaque(&self, table: &str) -> bool {
        self.opaque.iter().any(|(name, _)| name == table)
    }

    /// Lets `db` read the opaque tables.
    pub(super) fn with_stand_ins(&self, db: Connection) -> Result<Connection> {
        let parts = self.schema.iter().filter(|object| self.is_opaque(&object.table));
        stand_ins::lend(&db, parts.map(|object| object.sql.as_str()))?;
        Ok(db)
    }

    /// The tables whose rows no search index can compute again.
    pub(super) fn real_tables(&self) -> impl Iterator<Item = &SchemaObject> {
        search::real_tables(&self.schema, &self.indexes)
    }
}
