//! Following a rename inside JSON.

use serde_json::value::RawValue;

use super::Rule;
use crate::edit::Edit;
use crate::json::{Member, members, span, strict, string};
use crate::places::{Field, KEY, Kind};

/// The edits that make the `fields` of `text` follow the rule.
pub(super) fn edits(text: &str, fields: &[Field], rule: &Rule) -> serde_json::Result<Vec<Edit>> {
    let in_text = |text: &str| {
        let mut walk = Walk { text, rule, edits: Vec::new() };
        walk.container(text.trim_start(), fields).map(|()| walk.edits)
    };
    in_text(text).or_else(|_| in_text(&strict(text)))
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
