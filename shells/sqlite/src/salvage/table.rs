//! A table's definition, as SQLite understands it.

use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Affinity, Beginning, Column, Shape};
use statekeep_format::schema::quote;
use statekeep_format::sql;

use super::Definition;
use crate::db::{self, stand_ins};
use crate::dialect::{Guide, MainTable, Outline};

/// SQLite owns the table of this name, so its rows wait in a temporary one.
pub(super) const SEQUENCES: &str = "sqlite_sequence";
pub(super) const KEPT_SEQUENCES: &str = "temp.statekeep_sequence";

pub(super) const ROWID_NAMES: [&str; 3] = ["_rowid_", "rowid", "oid"];

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) name: String,
    /// The statement under which its rows are written.
    pub(super) sql: String,
    /// Its own statement, if that needs a function or a collation that we lack.
    pub(super) opaque_sql: Option<String>,
    /// A name of the rowid that none of its columns has.
    pub(super) rowid: &'static str,
    pub(super) definition: Definition,
    pub(super) kind: TreeKind,
    /// The stored columns' names in stored order; `None` for a generated one.
    pub(super) columns: Vec<Option<String>>,
    pub(super) shape: Shape,
}

impl Table {
    /// Has SQLite read `sql` in a database of its own. `None` unless it makes the table `name`.
    pub(super) fn define(name: &str, sql: &str, definition: Definition) -> Option<Self> {
        let (made, sql) = match name {
            SEQUENCES => (
                "kept_sequence",
                "CREATE TABLE kept_sequence(name TEXT NOT NULL, seq INT NOT NULL)",
            ),
            _ => (name, sql),
        };
        let opaque_sql = stand_ins::lack(&[sql]).map(|_| sql.to_owned());
        let sql = opaque_sql.as_deref().map_or(sql.into(), sql::without_generation);
        let db = stand_ins::model(&[&sql]).ok()?;
        let ask = |query| db.query_row(query, [made], |row| row.get::<_, bool>(0)).ok();
        let without_rowid = ask("SELECT wr FROM pragma_table_list(?)")?;
        let key_is_indexed = ask("SELECT count(*) FROM pragma_index_list(?) WHERE origin = 'pk'")?;

        // A table without rowids stores its key's columns first.
        let order = if without_rowid { "pk = 0, pk, cid" } else { "cid" };
        let query = format!(
            "SELECT name, type, \"notnull\", dflt_value NOT NULL, pk > 0, hidden > 0
             FROM pragma_table_xinfo(?) WHERE hidden <> 2 ORDER BY {order}"
        );
        let mut query = db.prepare(&query).ok()?;
        let rows = query.query_map([made], |row| {
            let (in_key, generated): (bool, bool) = (row.get(4)?, row.get(5)?);
            let declared = Affinity::of(&row.get::<_, String>(1)?);
            let column = Column {
                affinity: if in_key && !key_is_indexed { Affinity::Rowid } else { declared },
                not_null: in_key || row.get(2)?,
                has_default: row.get(3)?,
            };
            Ok((row.get::<_, Option<String>>(0)?.filter(|_| !generated), column))
        });
        let (columns, shape) = rows.ok()?.collect::<Result<(Vec<_>, Vec<_>), _>>().ok()?;
        let kind = if without_rowid { TreeKind::Index } else { TreeKind::Table };
        let taken = db::columns(&db, made).ok()?;
        let is_free = |name: &&str| !taken.iter().any(|column| column.eq_ignore_ascii_case(name));
        Some(Self {
            rowid: ROWID_NAMES.into_iter().find(is_free)?,
            opaque_sql,
            name: name.into(),
            sql,
            definition,
            kind,
            columns,
            shape: Shape(shape),
        })
    }

    /// Whether it is one of SQLite's own, whose loss is no loss of rows.
    pub(super) fn is_internal(&self) -> bool {
        self.name == SEQUENCES || self.name.starts_with("sqlite_stat")
    }

    /// Where its rows go, as SQL.
    pub(super) fn target(&self) -> String {
        if self.name == SEQUENCES { KEPT_SEQUENCES.into() } else { quote(&self.name) }
    }

    pub(super) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name.as_deref() == Some(column))
    }

    /// Whether one of its columns is the rowid.
    pub(super) fn names_rowid(&self) -> bool {
        self.shape.0.iter().any(|column| column.affinity == Affinity::Rowid)
    }

    /// The stored columns that take a value of their own, with their positions.
    pub(super) fn plain_columns(&self) -> impl Iterator<Item = (usize, &str)> {
        let columns = self.columns.iter().zip(&self.shape.0).enumerate();
        columns.filter_map(|(index, (name, column))| {
            Some((index, name.as_deref().filter(|_| column.affinity != Affinity::Rowid)?))
        })
    }

    /// Whether `record` begins as this table's do.
    pub(super) fn beginning(&self, record: &[u8], guide: &dyn Guide) -> Beginning {
        let first = Fields::new(record).and_then(|mut fields| fields.next()).map(Field::value);
        let Some(Value::Text(first)) = first else { return Beginning::Unknown };
        match guide.may_begin_with(&self.name, first) {
            Some(true) => Beginning::Alike,
            Some(false) => Beginning::Unlike,
            None => Beginning::Unknown,
        }
    }

    /// What the outline says of it, if it is the main table.
    pub(super) fn as_main(&self, outline: Outline) -> Option<MainTable> {
        outline.main.filter(|main| main.name == self.name)
    }
}
