//! Finding values in JSON text without building a tree, so that an edit changes only their bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::places::{Field, KEY, Kind};
use super::rule::Rule;

pub(super) type Edit = (Range<usize>, String);

/// One member of an object, both halves as they are written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member<'a> {
    pub(super) key: &'a str,
    pub(super) value: &'a str,
}

/// The edits that make the `fields` of `text` follow the rule.
pub(super) fn edits(text: &str, fields: &[Field], rule: &Rule) -> serde_json::Result<Vec<Edit>> {
    let in_text = |text: &str| {
        let mut walk = Walk { text, rule, edits: Vec::new() };
        walk.container(text.trim_start(), fields).map(|()| walk.edits)
    };
    in_text(text).or_else(|_| in_text(&strict(text)))
}

/// `text` with a number of the same length for each `NaN` and `Infinity`, which Python writes and
/// JSON forbids. An edit that is worked out on the result applies to `text`.
pub(super) fn strict(text: &str) -> Cow<'_, str> {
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

struct Walk<'a> {
    text: &'a str,
    rule: &'a Rule,
    edits: Vec<Edit>,
}

impl Walk<'_> {
    fn container(&mut self, raw: &str, fields: &[Field]) -> serde_json::Result<()> {
        if raw.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(raw)?;
            return items.iter().try_for_each(|item| self.child("*", item.get(), fields));
        }
        for Member { key, value } in members(raw)? {
            for (_, kind) in fields.iter().filter(|(path, _)| *path == [KEY]) {
                if self.scalar(key, *kind) && *kind == Kind::HonchoHost {
                    self.pin_peer(value)?;
                }
            }
            self.child(&string(key).unwrap_or_default(), value, fields)?;
        }
        Ok(())
    }

    fn child(&mut self, name: &str, raw: &str, fields: &[Field]) -> serde_json::Result<()> {
        let mut deeper = Vec::new();
        for (path, kind) in fields {
            match path.split_first() {
                Some((step, _)) if *step == KEY || (*step != name && *step != "*") => {}
                Some((_, [])) => drop(self.scalar(raw, *kind)),
                Some((_, rest)) => deeper.push((rest, *kind)),
                None => {}
            }
        }
        if !deeper.is_empty() && raw.starts_with(['{', '[']) {
            self.container(raw, &deeper)?;
        }
        Ok(())
    }

    /// Returns whether the value changes.
    fn scalar(&mut self, raw: &str, kind: Kind) -> bool {
        let Some(new) = string(raw).and_then(|old| self.rule.value(kind, &old)) else {
            return false;
        };
        self.edits.push((span(self.text, raw), serde_json::Value::from(new).to_string()));
        true
    }

    /// Honcho files its memories under `aiPeer`, which defaults to the host's name. Without this,
    /// the renamed profile would lose them.
    fn pin_peer(&mut self, host: &str) -> serde_json::Result<()> {
        if host.starts_with('{') {
            let members = members(host)?;
            if !members.iter().any(|member| member.key == "\"aiPeer\"") {
                let at = span(self.text, host).start + 1;
                let comma = if members.is_empty() { "" } else { "," };
                self.edits.push((at..at, format!("\"aiPeer\": \"{}\"{comma}", self.rule.old)));
            }
        }
        Ok(())
    }
}

/// The members of the object that `path` leads to; none if there is no such object.
pub(super) fn members_at<'a>(text: &'a str, path: &[&str]) -> serde_json::Result<Vec<Member<'a>>> {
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
pub(super) fn removals(text: &str, all: &[Member<'_>], goes: impl Fn(usize) -> bool) -> Vec<Edit> {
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
pub(super) fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(raw).ok() } else { Some(inner.into()) }
}

/// Where `part`, which is a slice of `text`, lies in it.
pub(super) fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

fn members(raw: &str) -> serde_json::Result<Vec<Member<'_>>> {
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
