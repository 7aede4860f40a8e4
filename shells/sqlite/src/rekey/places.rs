//! The columns that hold a name: those that the caller named, and those that refer to them.

use std::sync::Arc;

use rusqlite::Connection;

use super::{NameRule, Rekey};
use crate::db;
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Table {
    pub(super) name: String,
    pub(super) columns: Vec<Column>,
}

/// A column that holds the name.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub(super) rules: Vec<Arc<dyn NameRule>>,
    /// How many of its values do. Outside a preview that is an upper bound, until they are changed.
    pub count: u64,
}

impl Rekey {
    /// Returns whether any of the rules is new to that column.
    pub(super) fn add(&mut self, table: &str, column: &str, rules: &[Arc<dyn NameRule>]) -> bool {
        let table = find_or_push(
            &mut self.tables,
            |it| it.name.eq_ignore_ascii_case(table),
            || Table { name: table.into(), columns: Vec::new() },
        );
        let column = find_or_push(
            &mut table.columns,
            |it| it.name.eq_ignore_ascii_case(column),
            || Column { name: column.into(), rules: Vec::new(), count: 0 },
        );
        let had = column.rules.clone();
        let new = rules.iter().filter(|rule| !had.iter().any(|other| Arc::ptr_eq(rule, other)));
        column.rules.extend(new.cloned());
        column.rules.len() > had.len()
    }

    /// The same, with each column that refers to one of its own, once those are known to exist.
    pub(super) fn completed(&self, db: &Connection) -> Result<Self> {
        let mut whole = self.clone();
        if self.is_foreign {
            return Ok(whole);
        }
        self.refuse_mistakes(db)?;
        let mut query = db.prepare(
            r#"SELECT m.name, k."from", k."table",
                      coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1), '')
               FROM sqlite_master m, pragma_foreign_key_list(m.name) k WHERE m.type = 'table'"#,
        )?;
        let keys: Vec<(String, String, String, String)> =
            query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        while keys.iter().any(|(child, from, parent, to)| {
            whole.rules_of(parent, to).is_some_and(|rules| whole.add(child, from, &rules))
        }) {}
        let has_place =
            |table: &str| whole.tables.iter().any(|it| it.name.eq_ignore_ascii_case(table));
        if let Some((table, _)) = self.conditions.iter().find(|(table, _)| !has_place(table)) {
            let message = format!("there is a condition for {table}, and no column of it is named");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(whole)
    }

    /// Which of its rows are meant, in SQL.
    pub(super) fn rows_of(&self, table: &str) -> String {
        let own = self.conditions.iter().filter(|(name, _)| name.eq_ignore_ascii_case(table));
        own.fold("1".into(), |all, (_, condition)| format!("{all} AND ({condition})"))
    }

    fn rules_of(&self, table: &str, column: &str) -> Option<Vec<Arc<dyn NameRule>>> {
        let table = self.tables.iter().find(|it| it.name.eq_ignore_ascii_case(table))?;
        Some(table.columns.iter().find(|it| it.name.eq_ignore_ascii_case(column))?.rules.clone())
    }

    fn refuse_mistakes(&self, db: &Connection) -> Result<()> {
        for Table { name, columns, .. } in &self.tables {
            let present = db::columns(db, name)?;
            for column in columns {
                let place = format!("{name}.{}", column.name);
                if !present.iter().any(|it| it.eq_ignore_ascii_case(&column.name)) {
                    return Err(Error::new(
                        ErrorKind::NotFound,
                        format!("it has no column {place}"),
                    ));
                }
                if let Some(why) = column.rules.iter().find_map(|rule| rule.objection()) {
                    return Err(Error::new(ErrorKind::Invalid, format!("{place}: {why}")));
                }
            }
        }
        Ok(())
    }
}

impl Column {
    pub(super) fn may_change(&self, text: &[u8]) -> bool {
        self.rules.iter().any(|rule| rule.may_change(text))
    }

    /// A value after all its rules, if that is another.
    pub(super) fn rewrite(&self, text: &[u8]) -> Option<String> {
        let follow = |new: Option<String>, rule: &Arc<dyn NameRule>| {
            rule.rewrite(new.as_ref().map_or(text, String::as_bytes)).or(new)
        };
        self.rules.iter().fold(None, follow).filter(|new| new.as_bytes() != text)
    }
}

fn find_or_push<T>(
    all: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    make: impl FnOnce() -> T,
) -> &mut T {
    match all.iter().position(is_it) {
        Some(at) => &mut all[at],
        None => all.push_mut(make()),
    }
}
