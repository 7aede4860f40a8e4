//! Telling which table a record belongs to by the types of its values.

use alloc::vec::Vec;

use crate::record::{Field, Fields, Value};

/// What a column turns its values into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    /// Text.
    Text,
    /// Integers.
    Integer,
    /// Floats, stored as integers when whole.
    Real,
    /// Blobs.
    Blob,
    /// Anything.
    Any,
    /// The column is the rowid, and is stored as NULL.
    Rowid,
}

impl Affinity {
    /// SQLite's reading of a declared type.
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["INT"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) => Self::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Any,
        }
    }
}

/// What a table's definition says of one stored column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its type.
    pub affinity: Affinity,
    /// Whether it is declared NOT NULL, or is part of the primary key.
    pub not_null: bool,
    /// Whether it has a default.
    pub has_default: bool,
}

/// A table's stored columns, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape(pub Vec<Column>);

/// How well some records suit a shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    /// Records that the table could hold.
    pub possible: u32,
    /// Records that it could not.
    pub impossible: u32,
    /// Values that are allowed but unusual: of another type, or NULL in spite of a default.
    pub oddities: u32,
    /// The most columns in any record.
    pub width: usize,
}

impl Fit {
    /// Whether the records can be taken for this table's. SQLite lets a stray value into any
    /// column, so a few records may differ.
    pub fn is_plausible(&self) -> bool {
        self.possible > self.impossible.saturating_mul(3)
    }
}

impl Shape {
    /// Tries the starts of some records against this shape.
    pub fn fit<'a>(&self, records: impl IntoIterator<Item = &'a [u8]>) -> Fit {
        let mut fit = Fit::default();
        for fields in records.into_iter().filter_map(Fields::new) {
            fit.width = fit.width.max(fields.clone().count());
            match self.oddities(fields) {
                Some(count) => {
                    fit.possible += 1;
                    fit.oddities = fit.oddities.saturating_add(count);
                }
                None => fit.impossible += 1,
            }
        }
        fit
    }

    /// Whether SQLite would let the table hold a record that starts so, however unusual its types.
    pub fn could_hold(&self, record: &[u8]) -> bool {
        let allows = |(field, column): (Field<'_>, &Column)| match (column.affinity, field.value())
        {
            (Affinity::Rowid, value) => value == Value::Null,
            (affinity, Value::Integer(_) | Value::Real(_)) => affinity != Affinity::Text,
            _ => true,
        };
        Fields::new(record).is_none_or(|fields| {
            fields.clone().count() <= self.0.len() && fields.zip(&self.0).all(allows)
        })
    }

    fn oddities(&self, mut fields: Fields<'_>) -> Option<u32> {
        let mut count = 0;
        for (index, column) in self.0.iter().enumerate() {
            // A record older than its last columns stops short; only optional ones can be added.
            let Some(field) = fields.next() else {
                let optional = |column: &Column| column.has_default || !column.not_null;
                return (index > 0 && self.0[index..].iter().all(optional)).then_some(count);
            };
            count += match (column.affinity, field.value()) {
                (Affinity::Rowid, Value::Null) => 0,
                (Affinity::Rowid, _) => return None,
                (_, Value::Null) if column.not_null => return None,
                (_, Value::Null) => u32::from(column.has_default),
                (Affinity::Any, _)
                | (Affinity::Text, Value::Text(_))
                | (Affinity::Blob, Value::Blob(_))
                | (Affinity::Integer | Affinity::Real, Value::Integer(_))
                | (Affinity::Real, Value::Real(_)) => 0,
                (Affinity::Text, Value::Integer(_) | Value::Real(_)) => return None,
                _ if column.not_null => return None,
                _ => 4,
            };
        }
        fields.next().is_none().then_some(count)
    }
}
