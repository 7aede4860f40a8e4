//! How the entries of an index, or the rows of a table without rowids, are laid out and sorted.

use rusqlite::Connection;
use statekeep_format::page::TreeKind;
use statekeep_format::salvage::{Affinity, Column, Shape};
use statekeep_format::schema::SchemaObject;

use super::table::Table;
use crate::db::stand_ins;
use crate::error::Result;

/// One value of an entry.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// The table's column; `None` for the rowid or an expression.
    pub(super) column: Option<String>,
    pub(super) collation: String,
    pub(super) descending: bool,
    /// Whether it is of the key by which the table's rows are found.
    pub(super) finds_row: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Index {
    /// The table's name, for its own tree.
    pub(super) name: String,
    /// Empty unless a statement of its own made it.
    pub(super) sql: String,
    /// Where it is in the damaged file, if that is known.
    pub(super) root: Option<u32>,
    pub(super) parts: Vec<Part>,
    pub(super) is_partial: bool,
    /// Whether only the file's own program can compute or sort its entries.
    pub(super) is_opaque: bool,
}

impl Index {
    /// Every index of `table` that can be understood, and then its own tree if it has no rowids.
    pub(super) fn all(table: &Table, objects: &[SchemaObject]) -> Result<Vec<Self>> {
        let (own, mut all) = (table.opaque_sql.as_deref().unwrap_or(&table.sql), Vec::new());
        let db = stand_ins::model(&[own])?;
        let stated = objects.iter().filter(|it| it.kind == "index" && it.table == table.name);
        for index in stated.filter(|index| !index.sql.is_empty()) {
            stand_ins::lend(&db, [index.sql.as_str()])?;
            // One that is garbled is reported when it cannot be made.
            let _ = stand_ins::add(&db, &index.sql);
        }
        let mut list =
            db.prepare("SELECT name, partial, origin = 'pk' FROM pragma_index_list(?) ORDER BY 3")?;
        for listed in list.query_map([&table.name], |row| row.try_into())? {
            let (name, is_partial, is_primary): (String, bool, bool) = listed?;
            let (parts, computes) = parts(&db, table, &name)?;
            let name =
                if is_primary && table.kind == TreeKind::Index { table.name.clone() } else { name };
            let object = objects.iter().find(|it| it.kind != "trigger" && it.name == name);
            let sql =
                object.filter(|it| it.kind == "index").map(|it| it.sql.clone()).unwrap_or_default();
            let statements = Vec::from_iter([own, &sql].into_iter().filter(|sql| !sql.is_empty()));
            let is_opaque =
                parts.iter().any(|part| !stand_ins::is_built_in_collation(&part.collation))
                    || ((computes || is_partial) && stand_ins::lack(&statements).is_some());
            let root = object.map(|it| it.root_page).filter(|root| *root != 0);
            all.push(Self { name, sql, root, parts, is_partial, is_opaque });
        }
        Ok(all)
    }

    pub(super) fn shape(&self, table: &Table) -> Shape {
        let column = |part: &Part| {
            let stored = part.column.as_deref().and_then(|name| table.position(name));
            let affinity = match stored.map(|at| table.shape.0[at].affinity) {
                Some(Affinity::Rowid) => Affinity::Integer,
                None if part.finds_row => Affinity::Integer,
                affinity => affinity.unwrap_or(Affinity::Any),
            };
            Column { affinity, not_null: part.finds_row, has_default: false }
        };
        Shape(self.parts.iter().map(column).collect())
    }
}

/// The parts of an index, and whether any of them is stored nowhere else.
fn parts(db: &Connection, table: &Table, index: &str) -> Result<(Vec<Part>, bool)> {
    let mut query = db.prepare(
        "SELECT x.name, x.coll, x.\"desc\", x.cid, coalesce(c.pk, 0) > 0, c.hidden IS 2
         FROM pragma_index_xinfo(?) AS x LEFT JOIN pragma_table_xinfo(?) AS c USING (cid)
         ORDER BY x.seqno",
    )?;
    let (mut parts, mut computes) = (Vec::new(), false);
    for row in query.query_map([index, &table.name], |row| row.try_into())? {
        let (column, collation, descending, id, in_key, is_virtual): (_, _, _, i32, bool, bool) =
            row?;
        // SQLite numbers the rowid -1, and an expression -2.
        let finds_row = if table.kind == TreeKind::Table { id == -1 } else { in_key };
        computes |= id == -2 || is_virtual;
        parts.push(Part { column, collation, descending, finds_row });
    }
    Ok((parts, computes))
}
