//! The objects of a schema.

use alloc::format;
use alloc::string::String;

use crate::page::TreeKind;

/// One row of `sqlite_master`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaObject {
    /// `table`, `index`, `view` or `trigger`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The table or view that it belongs to.
    pub table: String,
    /// 0 for what has no pages: views, triggers and virtual tables.
    pub root_page: u32,
    /// Empty for an automatic index.
    pub sql: String,
}

impl SchemaObject {
    /// Whether it is a table with pages of its own.
    pub fn is_stored_table(&self) -> bool {
        self.kind == "table" && self.root_page != 0
    }

    /// Whether it is a table that a module keeps.
    pub fn is_virtual_table(&self) -> bool {
        self.kind == "table" && self.root_page == 0
    }

    /// Whether it is an index with an entry for every row of its table.
    pub fn is_full_index(&self) -> bool {
        self.kind == "index" && !self.says(")", "WHERE")
    }

    /// Whether its statement has these two words, outside all brackets.
    fn says(&self, first: &str, second: &str) -> bool {
        let tokens = crate::sql::tokens(&self.sql);
        tokens.windows(2).any(|pair| pair[1].depth == 0 && pair[0].is(first) && pair[1].is(second))
    }

    /// The kind of tree that its statement suggests.
    pub fn tree_kind(&self) -> TreeKind {
        let is_keyed = self.kind == "index" || self.says("WITHOUT", "ROWID");
        if is_keyed { TreeKind::Index } else { TreeKind::Table }
    }
}

/// Any name, as an SQL identifier.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
