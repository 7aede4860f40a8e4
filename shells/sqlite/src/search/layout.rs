//! The FTS5 indexes of a database, as its own schema declares them.

use rusqlite::Connection;
use statekeep_format::fts::{Content, Declaration};
use statekeep_format::schema::{SchemaObject, quote};

use super::STAGING;
use crate::dialect::{Dialect, KnownIndex};
use crate::error::{Error, ErrorKind, Result};

/// One FTS5 table, or what is left of one.
#[derive(Clone, Debug)]
pub struct SearchIndex {
    pub name: String,
    /// The statement that makes it: the store's own if that is sound.
    pub sql: String,
    /// Whether the store's own statement is missing or does not parse.
    pub(crate) misdeclared: bool,
    pub declaration: Declaration,
    /// What the dialect knows of it.
    pub known: Option<KnownIndex>,
}

/// Every FTS5 index, with those of the dialect's of which only parts remain.
pub fn indexes(schema: &[SchemaObject], dialect: &dyn Dialect) -> Vec<SearchIndex> {
    let mut found: Vec<SearchIndex> = Vec::new();
    for known in dialect.search_indexes(schema) {
        let declared = schema.iter().find(|it| it.kind == "table" && it.name == known.name);
        let own = declared.filter(|object| is_accepted(&object.sql));
        let own = own.and_then(|object| SearchIndex::parse(known.name, &object.sql));
        let misdeclared = own.is_none();
        let index = own.or_else(|| SearchIndex::parse(known.name, &known.sql));
        found.extend(index.map(|index| SearchIndex { misdeclared, known: Some(known), ..index }));
    }
    for object in schema.iter().filter(|object| object.is_virtual_table()) {
        if found.iter().all(|index| index.name != object.name) && !object.name.starts_with(STAGING)
        {
            found.extend(SearchIndex::parse(&object.name, &object.sql));
        }
    }
    found
}

/// The tables whose rows no search index can compute again.
pub fn real_tables<'a>(
    schema: &'a [SchemaObject],
    indexes: &'a [SearchIndex],
) -> impl Iterator<Item = &'a SchemaObject> {
    let is_derived = |name: &str| indexes.iter().any(|index| index.derives(name));
    schema.iter().filter(move |table| table.is_stored_table() && !is_derived(&table.name))
}

impl SearchIndex {
    fn parse(name: &str, sql: &str) -> Option<Self> {
        let declaration = Declaration::parse(sql)?;
        Some(Self {
            name: name.into(),
            sql: sql.into(),
            misdeclared: false,
            declaration,
            known: None,
        })
    }

    /// What it is a copy of, if it keeps its own copy of a table's text.
    pub(crate) fn copied_from(&self) -> Option<&KnownIndex> {
        self.known.as_ref().filter(|_| self.declaration.content == Content::Own)
    }

    /// The name and statement of each view and trigger that it needs and the schema lacks.
    pub(super) fn missing_parts(
        &self,
        schema: &[SchemaObject],
        dialect: &dyn Dialect,
    ) -> Vec<(String, String)> {
        let parts = |_| dialect.missing_parts(schema, &self.name, &self.declaration);
        self.known.as_ref().map(parts).unwrap_or_default()
    }

    /// The names of its own tables that can be computed again.
    pub(crate) fn derived_tables(&self) -> impl Iterator<Item = String> {
        let terms = self.declaration.term_tables().iter();
        let suffixes = terms.chain(self.copied_from().map(|_| &"_content"));
        let has_text = self.declaration.content != Content::Discarded;
        suffixes.filter(move |_| has_text).map(|suffix| format!("{}{suffix}", self.name))
    }

    /// Whether `table` is part of it and can be computed again.
    pub(crate) fn derives(&self, table: &str) -> bool {
        table.strip_prefix(STAGING).is_some_and(|rest| rest.starts_with(&self.name))
            || self.derived_tables().any(|own| own == table)
    }

    /// Why it can be neither checked nor rebuilt on `db`, if that is for want of something that
    /// its program has.
    pub(crate) fn lack(&self, db: &Connection) -> Result<Option<String>> {
        let Declaration { tokenizer, content, columns, .. } = &self.declaration;
        if self.declaration.needs_extension() {
            return Ok(Some(format!("it needs the tokenizer {tokenizer}")));
        }
        let (Content::External { table, key }, None) = (content, &self.known) else {
            return Ok(None);
        };
        let columns =
            Vec::from_iter([key].into_iter().chain(columns).map(|it| format!("it.{}", quote(it))));
        let query = format!("SELECT {} FROM {} AS it", columns.join(", "), quote(table));
        match db.prepare(&query).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Sql => Ok(Some(error.to_string())),
            other => other.map(|_| None),
        }
    }
}

/// Asks SQLite itself, in a database of no consequence, whether a declaration is sound.
fn is_accepted(sql: &str) -> bool {
    sql.starts_with("CREATE VIRTUAL TABLE ")
        && Connection::open_in_memory().is_ok_and(|db| db.execute(sql, []).is_ok())
}
