//! Rows whose new primary key is taken.

use std::collections::HashMap;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params_from_iter};
use serde_json::{Map, Value, json};
use statekeep_format::schema::quote;
use statekeep_hermes::places::Field;
use statekeep_hermes::rekey::Rule;
use statekeep_sqlite::Result;

use super::scan::{AMONG, Found};

/// Two rows that would end with one key.
#[derive(Debug)]
pub(super) struct Clash {
    pub(super) table: &'static str,
    pub(super) key: String,
    pub(super) renamed: i64,
    pub(super) existing: i64,
}

pub(super) fn clashes(db: &Connection, rule: &Rule, found: &Found) -> Result<Vec<Clash>> {
    let table = found.table.name;
    let mut query = db.prepare("SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk")?;
    let key: Vec<String> = query.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let changing = |name: &String| {
        let column = found.columns.iter().find(|(column, _, count)| column == name && *count > 0);
        column.map(|(_, fields, _)| *fields)
    };
    let fields: Vec<_> = key.iter().map(changing).collect();
    let changing_parts = fields.iter().flatten().count();
    if changing_parts == 0 {
        return Ok(Vec::new());
    }
    let (name, key) = (quote(table), key.iter().map(|name| quote(name)));
    let key: Vec<_> = key.collect();
    let mut movers =
        db.prepare(&format!("SELECT {}, rowid FROM {name} WHERE {AMONG}", key.join(", ")))?;
    let mut owner =
        db.prepare(&format!("SELECT rowid FROM {name} WHERE {} = ?", key.join(" = ? AND ")))?;
    let (mut clashes, mut claimed) = (Vec::new(), HashMap::new());
    let mut rows = movers.query([found.row_list()])?;
    while let Some(row) = rows.next()? {
        let renamed = row.get(key.len())?;
        let old = (0..key.len()).map(|index| row.get_ref(index)).collect::<Result<Vec<_>, _>>()?;
        let follow = |(fields, old): (&Option<&[Field]>, &ValueRef<'_>)| {
            rule.column((*fields)?, old.as_bytes().ok()?)
        };
        let new: Vec<_> = fields.iter().zip(&old).map(follow).collect();
        let parts =
            new.iter().zip(old).map(|(new, old)| new.as_deref().map_or(old, ValueRef::from));
        let parts: Vec<_> = parts.collect();
        let mut existing =
            owner.query_row(params_from_iter(&parts), |row| row.get(0)).optional()?;
        // Another tool's half-done rename leaves two rows that each have one part right.
        if existing.is_none() && changing_parts > 1 {
            existing = Some(*claimed.entry(describe(&parts)).or_insert(renamed));
        }
        if let Some(existing) = existing.filter(|existing| *existing != renamed) {
            clashes.push(Clash { table, key: describe(&parts), renamed, existing });
        }
    }
    Ok(clashes)
}

fn describe(parts: &[ValueRef<'_>]) -> String {
    let shown = parts.iter().map(|part| to_json(*part).to_string());
    format!("({})", shown.collect::<Vec<_>>().join(", "))
}

/// Deletes a row, and returns all of it for a receipt; `None` if it has gone already.
pub(super) fn displace(db: &Connection, table: &str, row: i64) -> Result<Option<Value>> {
    let sql = format!("DELETE FROM {} WHERE rowid = ? RETURNING *", quote(table));
    let mut delete = db.prepare(&sql)?;
    let names: Vec<String> = delete.column_names().map(String::from).collect();
    let whole = |row: &rusqlite::Row<'_>| {
        let cell =
            |(index, name): (usize, &String)| Ok((name.clone(), to_json(row.get_ref(index)?)));
        names.iter().enumerate().map(cell).collect::<rusqlite::Result<Map<_, _>>>()
    };
    Ok(delete.query_row([row], whole).optional()?.map(|row| json!({ "table": table, "row": row })))
}

fn to_json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from),
        ValueRef::Blob(bytes) => bytes.into(),
    }
}
