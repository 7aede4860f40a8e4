//! Passing a record's values to SQLite unchanged.

use rusqlite::types::{Null, ToSql, ValueRef};
use rusqlite::{Params, Statement, params_from_iter};
use statekeep_format::Encoding;
use statekeep_format::record::Value;

use crate::error::Result;

/// The SQL for each of so many values that [`execute`] passes.
///
/// UTF-16 text goes as a blob, which `||` reads in the file's encoding: by way of UTF-8, a lone
/// surrogate would be lost.
pub(super) fn slots(encoding: Encoding, count: usize) -> Vec<String> {
    let slot = |at| match encoding {
        Encoding::Utf8 => format!("?{at}"),
        _ => format!("iif(?{}, ?{at} || '', ?{at})", count + at),
    };
    (1..=count).map(slot).collect()
}

/// Returns how many rows it changed.
pub(super) fn execute(
    statement: &mut Statement<'_>,
    encoding: Encoding,
    values: &[Value<'_>],
) -> Result<usize> {
    Ok(statement.execute(params(encoding, values))?)
}

/// What fills the [`slots`] of `values`.
pub(super) fn params(encoding: Encoding, values: &[Value<'_>]) -> impl Params {
    let plain = values.iter().map(move |value| match *value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(number),
        Value::Real(number) => ValueRef::Real(number),
        Value::Text(bytes) if encoding == Encoding::Utf8 => ValueRef::Text(bytes),
        Value::Text(bytes) | Value::Blob(bytes) => ValueRef::Blob(bytes),
    });
    let flagged = values.iter().filter(move |_| encoding != Encoding::Utf8);
    let flags = flagged.map(|value| ValueRef::Integer(matches!(value, Value::Text(_)).into()));
    bound(plain.chain(flags))
}

/// These values as a statement's parameters. rusqlite 0.43 and 0.44 have no common way to bind a
/// `ValueRef`.
pub(super) fn bound<'a>(values: impl IntoIterator<Item = ValueRef<'a>>) -> impl Params {
    params_from_iter(values.into_iter().map(|value| -> Box<dyn ToSql + 'a> {
        match value {
            ValueRef::Null => Box::new(Null),
            ValueRef::Integer(number) => Box::new(number),
            ValueRef::Real(number) => Box::new(number),
            // SAFETY: damaged text need not be UTF-8, and nothing reads it as such: both releases
            // give SQLite just its address and length.
            ValueRef::Text(bytes) => Box::new(unsafe { str::from_utf8_unchecked(bytes) }),
            ValueRef::Blob(bytes) => Box::new(bytes),
        }
    }))
}

pub(super) fn from_sql(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(bytes),
        ValueRef::Blob(bytes) => Value::Blob(bytes),
    }
}
