//! What a check knows of a file before it looks at a table.

use rusqlite::Connection;
use statekeep_format::schema::SchemaObject;

use crate::db::stand_ins;
use crate::dialect::{Dialect, Plain, prepared};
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
    pub(super) fn find_opaque_tables(&mut self, dialect: &dyn Dialect) {
        // Stand-ins would take the place of the hook's functions, so it counts only if none is needed.
        if dialect.on_connect().is_none() || !self.lacking_with(dialect).is_empty() {
            self.opaque = self.lacking_with(&Plain);
        }
    }

    fn lacking_with(&self, dialect: &dyn Dialect) -> Vec<(String, String)> {
        let lack = |table: &SchemaObject| {
            let parts =
                self.schema.iter().filter(|it| it.kind == "index" && it.table == table.name);
            let statements = [table].into_iter().chain(parts).map(|object| object.sql.as_str());
            let statements = Vec::from_iter(statements.filter(|sql| !sql.is_empty()));
            let lack = match prepared(Connection::open_in_memory().ok()?, dialect) {
                Ok(empty) => stand_ins::lack_on(empty, &statements),
                Err(_) => stand_ins::lack(&statements),
            };
            Some((table.name.clone(), lack?))
        };
        self.schema.iter().filter(|object| object.is_stored_table()).filter_map(lack).collect()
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
