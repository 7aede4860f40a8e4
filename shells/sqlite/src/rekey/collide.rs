//! Rows whose new key is taken.

use std::collections::HashMap;

use rusqlite::types::{self, ValueRef};
use rusqlite::{Connection, OptionalExtension, params_from_iter};
use serde_json::{Map, Value, json};
use statekeep_format::schema::quote;

use super::{Column, Found};
use crate::error::Result;

/// Two rows that would end with one key.
#[derive(Debug)]
pub struct Clash {
    pub table: String,
    pub key: String,
    pub renamed: Row,
    pub existing: Row,
}

/// One row: what tells it from the others in SQL, and its value of that.
#[derive(Clone, Debug, PartialEq)]
pub struct Row(String, types::Value);

impl Found {
    /// Its clashes in each unique key of plain columns. SQLite finds any others, at the update.
    pub fn clashes(&self, db: &Connection) -> Result<Vec<Clash>> {
        let mut indexes =
            db.prepare(r#"SELECT name FROM pragma_index_list(?) WHERE "unique" AND NOT partial"#)?;
        let mut parts = db.prepare("SELECT name FROM pragma_index_info(?) ORDER BY seqno")?;
        let mut clashes = Vec::new();
        for index in indexes.query_map([&self.table], |row| row.get::<_, String>(0))? {
            let key: Option<Vec<String>> = parts
                .query_map([index?], |row| row.get::<_, Option<String>>(0))?
                .collect::<Result<_, _>>()?;
            clashes.extend(self.clashes_in(db, &key.unwrap_or_default())?);
        }
        Ok(clashes)
    }

    fn clashes_in(&self, db: &Connection, key: &[String]) -> Result<Vec<Clash>> {
        let changing = |name: &String| {
            self.columns.iter().find(|it| it.name.eq_ignore_ascii_case(name) && it.count > 0)
        };
        let columns: Vec<_> = key.iter().map(changing).collect();
        let changing_parts = columns.iter().flatten().count();
        if changing_parts == 0 {
            return Ok(Vec::new());
        }
        let (name, identity) = (quote(&self.table), &self.identity);
        let key: Vec<_> = key.iter().map(|name| quote(name)).collect();
        let mut movers = db.prepare(&format!(
            "SELECT {}, {identity} FROM {name} WHERE {}",
            key.join(", "),
            self.among()
        ))?;
        let mut owner = db.prepare(&format!(
            "SELECT {identity} FROM {name} WHERE {} = ?",
            key.join(" = ? AND ")
        ))?;
        let (mut clashes, mut claimed) = (Vec::new(), HashMap::new());
        let mut rows = movers.query([self.row_list()])?;
        while let Some(row) = rows.next()? {
            let renamed: types::Value = row.get(key.len())?;
            let old =
                (0..key.len()).map(|index| row.get_ref(index)).collect::<Result<Vec<_>, _>>()?;
            let follow = |(column, old): (&Option<&Column>, &ValueRef<'_>)| match old {
                ValueRef::Text(text) => (*column)?.rewrite(text),
                _ => None,
            };
            let new: Vec<_> = columns.iter().zip(&old).map(follow).collect();
            let parts =
                new.iter().zip(old).map(|(new, old)| new.as_deref().map_or(old, ValueRef::from));
            let parts: Vec<_> = parts.collect();
            let mut existing = owner
                .query_row(params_from_iter(parts.iter().map(owned)), |row| row.get(0))
                .optional()?;
            // Another tool's half-done rename leaves two rows that each have one part right.
            if existing.is_none() && changing_parts > 1 && !parts.contains(&ValueRef::Null) {
                existing = Some(claimed.entry(describe(&parts)).or_insert(renamed.clone()).clone());
            }
            if let Some(existing) = existing.filter(|existing| *existing != renamed) {
                let [renamed, existing] = [renamed, existing].map(|it| Row(identity.clone(), it));
                clashes.push(Clash {
                    table: self.table.clone(),
                    key: describe(&parts),
                    renamed,
                    existing,
                });
            }
        }
        Ok(clashes)
    }
}

/// Text that is not UTF-8 then matches no row, and is left for SQLite to find.
fn owned(value: &ValueRef<'_>) -> types::Value {
    match *value {
        ValueRef::Null => types::Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into_owned().into(),
        ValueRef::Blob(bytes) => bytes.to_vec().into(),
    }
}

fn describe(parts: &[ValueRef<'_>]) -> String {
    let shown = parts.iter().map(|part| to_json(*part).to_string());
    format!("({})", shown.collect::<Vec<_>>().join(", "))
}

/// Deletes a row, and returns all of it for a receipt; `None` if it has gone already.
pub fn displace(db: &Connection, table: &str, Row(identity, row): &Row) -> Result<Option<Value>> {
    let sql = format!("DELETE FROM {} WHERE {identity} = ? RETURNING *", quote(table));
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
