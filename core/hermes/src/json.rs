//! Finding values in JSON text without building a tree, so that an edit changes only their bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::edit::Edit;

/// One member of an object, both halves as they are written.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Its name, with the quotes.
    pub key: &'a str,
    /// Its value.
    pub value: &'a str,
}

/// `text` with a number of the same length for each `NaN` and `Infinity`, which Python writes and
/// JSON forbids. An edit that is worked out on the result applies to `text`.
pub fn strict(text: &str) -> Cow<'_, str> {
    let (mut strict, mut quoted, mut bytes) = (Cow::from(text), false, text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => drop(bytes.next()),
            (b'N', false) if text[at..].starts_with("NaN") => {
                strict.to_mut().replace_range(at..at + 3, "0.0");
            }
            (b'I', false) if text[at..].starts_with("Infinity") => {
                strict.to_mut().replace_range(at..at + 8, "0.000000");
            }
            _ => {}
        }
    }
    strict
}

/// The members of the object that `path` leads to; none if there is no such object.
pub fn members_at<'a>(text: &'a str, path: &[&str]) -> serde_json::Result<Vec<Member<'a>>> {
    let mut found = members(text)?;
    for step in path {
        let is_next = |member: &&Member<'_>| string(member.key).is_some_and(|key| key == *step);
        found = match found.iter().find(is_next) {
            Some(member) if member.value.starts_with('{') => members(member.value)?,
            _ => Vec::new(),
        };
    }
    Ok(found)
}

/// The edits that take some members out of an object, each with one of the commas beside it.
pub fn removals(text: &str, all: &[Member<'_>], goes: impl Fn(usize) -> bool) -> Vec<Edit> {
    let first_kept = (0..all.len()).find(|&index| !goes(index)).unwrap_or(all.len());
    let removal = |index: usize| {
        let (start, end) = (span(text, all[index].key).start, span(text, all[index].value).end);
        let range = match all.get(index + 1) {
            _ if index > first_kept => span(text, all[index - 1].value).end..end,
            Some(next) => start..span(text, next.key).start,
            None => start..end,
        };
        (range, String::new())
    };
    (0..all.len()).filter(|&index| goes(index)).map(removal).collect()
}

/// The text of a JSON string; `None` for any other value.
pub fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(raw).ok() } else { Some(inner.into()) }
}

/// Where `part`, which is a slice of `text`, lies in it.
pub fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// The members of an object.
pub fn members(raw: &str) -> serde_json::Result<Vec<Member<'_>>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<Member<'a>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::with_capacity(32);
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.push(Member { key: key.get(), value: value.get() });
            }
            Ok(members)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(raw);
    let members = reader.deserialize_map(Members)?;
    reader.end()?;
    Ok(members)
}
