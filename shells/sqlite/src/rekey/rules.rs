//! The ways in which a value can hold a name.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Finds a name in the text of one column, for [`Rekey::custom`](super::Rekey::custom).
pub trait NameRule: Send + Sync {
    /// The new text, or `None` if it does not hold the old name. Its own result must not.
    fn rewrite(&self, text: &[u8]) -> Option<String>;

    /// A quick test. Text that fails it is not given to [`Self::rewrite`].
    fn may_change(&self, _text: &[u8]) -> bool {
        true
    }

    /// Why this rule cannot do its work, whatever the text.
    #[doc(hidden)]
    fn objection(&self) -> Option<String> {
        None
    }

    /// Whether it can read only JSON.
    #[doc(hidden)]
    fn is_json(&self) -> bool {
        false
    }
}

pub(super) struct Names {
    pub(super) old: String,
    pub(super) new: String,
}

pub(super) struct Whole(pub(super) Names);

impl NameRule for Whole {
    fn rewrite(&self, text: &[u8]) -> Option<String> {
        (text == self.0.old.as_bytes()).then(|| self.0.new.clone())
    }
}

pub(super) struct Part {
    pub(super) names: Names,
    pub(super) separator: String,
    pub(super) index: usize,
}

impl NameRule for Part {
    fn rewrite(&self, text: &[u8]) -> Option<String> {
        let parts = str::from_utf8(text).ok()?.split(&self.separator);
        parts.clone().nth(self.index).filter(|part| *part == self.names.old)?;
        let follow = |(at, part)| if at == self.index { self.names.new.as_str() } else { part };
        Some(Vec::from_iter(parts.enumerate().map(follow)).join(&self.separator))
    }

    fn objection(&self) -> Option<String> {
        let Self { names: Names { old, new }, separator, .. } = self;
        let name = [old, new].into_iter().find(|name| name.contains(separator))?;
        Some(format!("the name {name:?} has the separator {separator:?} in it"))
    }
}

pub(super) struct Json {
    pub(super) names: Names,
    pub(super) path: Vec<String>,
}

impl NameRule for Json {
    fn rewrite(&self, text: &[u8]) -> Option<String> {
        let (text, mut found) = (str::from_utf8(text).ok()?, Vec::new());
        self.find(serde_json::from_str(text).ok()?, &self.path, &mut found);
        let new = serde_json::Value::from(self.names.new.as_str()).to_string();
        let mut changed = (!found.is_empty()).then(|| text.to_owned())?;
        // From the end, so that the earlier ones stay where they are.
        found.sort_by_key(|value| std::cmp::Reverse(value.as_ptr()));
        for value in found {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            changed.replace_range(start..start + value.len(), &new);
        }
        Some(changed)
    }

    fn is_json(&self) -> bool {
        true
    }
}

impl Json {
    fn find<'a>(&self, value: &'a RawValue, path: &[String], found: &mut Vec<&'a str>) {
        let raw = value.get();
        let Some((step, rest)) = path.split_first() else {
            let is_old = serde_json::from_str::<String>(raw).is_ok_and(|it| it == self.names.old);
            return found.extend(is_old.then_some(raw));
        };
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(raw).unwrap_or_default();
        let items: Vec<&RawValue> = serde_json::from_str(raw).unwrap_or_default();
        let items = items.into_iter().enumerate().map(|(number, item)| (number.to_string(), item));
        for (_, child) in members.into_iter().chain(items).filter(|it| step == "*" || *step == it.0)
        {
            self.find(child, rest, found);
        }
    }
}
