//! Records: a header of types, then the values.

use core::cmp::Ordering;

use crate::varint;

/// One stored value. Text is bytes, since nothing makes it UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// NULL.
    Null,
    /// An integer, or a whole number in a REAL column.
    Integer(i64),
    /// A float.
    Real(f64),
    /// Text.
    Text(&'a [u8]),
    /// A blob.
    Blob(&'a [u8]),
}

impl Value<'_> {
    /// SQLite's order under the BINARY collation.
    pub fn compare(&self, other: &Value<'_>) -> Ordering {
        let rank = |value: &Value<'_>| match *value {
            Value::Null => (0, 0.0),
            Value::Integer(number) => (1, number as f64),
            Value::Real(number) => (1, number),
            Value::Text(_) => (2, 0.0),
            Value::Blob(_) => (3, 0.0),
        };
        match (self, other) {
            (Self::Integer(a), Value::Integer(b)) => a.cmp(b),
            (Self::Text(a), Value::Text(b)) | (Self::Blob(a), Value::Blob(b)) => a.cmp(b),
            _ => rank(self).partial_cmp(&rank(other)).unwrap_or(Ordering::Equal),
        }
    }
}

/// One column of a record whose end may be missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field<'a> {
    /// All of it is there.
    Whole(Value<'a>),
    /// Its type is known. Text and blobs hold what is left of them, and numbers read as 0.
    Cut(Value<'a>),
}

impl<'a> Field<'a> {
    /// The value, or what is left of it.
    pub fn value(self) -> Value<'a> {
        let (Self::Whole(value) | Self::Cut(value)) = self;
        value
    }

    /// The value, if all of it is there.
    pub fn whole(self) -> Option<Value<'a>> {
        matches!(self, Self::Whole(_)).then(|| self.value())
    }
}

/// The columns of a record, from as much of its start as there is.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    types: &'a [u8],
    body: &'a [u8],
}

impl<'a> Fields<'a> {
    /// `None` unless `bytes` holds the whole header.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (length, start) = varint::read(bytes)?;
        let (header, body) = bytes.split_at_checked(usize::try_from(length).ok()?)?;
        Some(Self { types: header.get(start..)?, body })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    fn next(&mut self) -> Option<Field<'a>> {
        let serial_type = varint::take(&mut self.types)?;
        let length = stored_length(serial_type)?;
        let (bytes, rest) = self.body.split_at(length.min(self.body.len() as u64) as usize);
        self.body = rest;
        let whole = bytes.len() as u64 == length;
        let integer = || match bytes {
            [first, rest @ ..] if whole => {
                rest.iter().fold(i64::from(*first as i8), |sum, byte| sum << 8 | i64::from(*byte))
            }
            _ => 0,
        };
        let value = match serial_type {
            0 => Value::Null,
            1..=6 | 8 => Value::Integer(integer()),
            7 => Value::Real(f64::from_bits(integer() as u64)),
            9 => Value::Integer(1),
            _ if serial_type % 2 == 0 => Value::Blob(bytes),
            _ => Value::Text(bytes),
        };
        Some(if whole { Field::Whole(value) } else { Field::Cut(value) })
    }
}

/// Whether a record that starts with `start` describes exactly `size` bytes.
///
/// A header too long to be seen in `start` gets the benefit of the doubt.
pub fn adds_up(start: &[u8], size: usize) -> bool {
    let Some(Fields { mut types, body }) = Fields::new(start) else {
        let unseen = |length| length > start.len() as u64 && length <= size as u64;
        return varint::read(start).is_some_and(|(length, _)| unseen(length));
    };
    let mut total = (start.len() - body.len()) as u64;
    while !types.is_empty() {
        let Some(length) = varint::take(&mut types).and_then(stored_length) else { return false };
        total = total.saturating_add(length);
    }
    total == size as u64
}

/// Whether all that is left of a record is true of `other`, which gives a row's value at a position
/// if that is known: each whole value, and the type, length and start of each that is cut.
pub fn agrees<'v>(start: &[u8], other: impl Fn(usize) -> Option<Value<'v>>) -> bool {
    let Some(fields) = Fields::new(start) else { return false };
    let mut types = fields.types;
    let lengths = core::iter::from_fn(|| varint::take(&mut types).and_then(stored_length));
    fields.zip(lengths).enumerate().all(|(at, (field, length))| match (field, other(at)) {
        (_, None) | (Field::Cut(Value::Real(_)), Some(Value::Real(_))) => true,
        (Field::Whole(value), Some(other)) => value.compare(&other).is_eq(),
        (Field::Cut(Value::Text(start)), Some(Value::Text(other)))
        | (Field::Cut(Value::Blob(start)), Some(Value::Blob(other))) => {
            other.len() as u64 == length && other.starts_with(start)
        }
        (Field::Cut(Value::Integer(_)), Some(Value::Integer(other))) => width(other) == length,
        // A REAL column stores a whole number as an integer.
        (Field::Cut(Value::Integer(_)), Some(Value::Real(other))) => {
            other as i64 as f64 == other && width(other as i64) == length
        }
        (Field::Cut(_), Some(_)) => false,
    })
}

/// The bytes in which SQLite stores an integer.
fn width(number: i64) -> u64 {
    let fits = |bytes: &u64| matches!(number >> (8 * bytes - 1), 0 | -1);
    if matches!(number, 0 | 1) { 0 } else { [1, 2, 3, 4, 6].into_iter().find(fits).unwrap_or(8) }
}

/// Whether a record that starts with `start` holds a blob of at least `length` bytes.
pub fn has_blob(start: &[u8], length: usize) -> bool {
    let mut types = Fields::new(start).map(|fields| fields.types).unwrap_or_default();
    let mut types = core::iter::from_fn(|| varint::take(&mut types));
    types.any(|kind| kind % 2 == 0 && stored_length(kind) >= Some(length as u64))
}

#[inline]
fn stored_length(serial_type: u64) -> Option<u64> {
    match serial_type {
        0..=9 => Some([0, 1, 2, 3, 4, 6, 8, 8, 0, 0][serial_type as usize]),
        10 | 11 => None,
        _ => Some((serial_type - 12) / 2),
    }
}
