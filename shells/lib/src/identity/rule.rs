//! What becomes of one value when a name changes.

use std::path::{MAIN_SEPARATOR, is_separator};

use memchr::memmem::Finder;
use statekeep_core::profile::RoutingKey;

use super::json;
use super::places::{Field, Kind};
use crate::{ProfileName, Root};

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub(super) old: ProfileName,
    pub(super) new: ProfileName,
    old_prefix: String,
    new_prefix: String,
    /// Each spelling of `<root>/profiles/`.
    profiles: Vec<String>,
    finder: Finder<'static>,
}

impl Rule {
    pub(super) fn new(root: &Root, old: &ProfileName, new: &ProfileName) -> Self {
        let through_link = root.usual_dir().filter(|_| root.is_usual());
        let spell = |dir: &std::path::Path| {
            Some(format!("{}{MAIN_SEPARATOR}", dir.join("profiles").to_str()?))
        };
        let mut profiles: Vec<_> = [Some(root.dir()), through_link.as_deref()]
            .into_iter()
            .flatten()
            .flat_map(spell)
            .collect();
        profiles.extend(through_link.map(|_| "~/.hermes/profiles/".into()));
        profiles.dedup();
        Self {
            old: old.clone(),
            new: new.clone(),
            old_prefix: RoutingKey::prefix(old),
            new_prefix: RoutingKey::prefix(new),
            profiles,
            finder: Finder::new(old.as_str()).into_owned(),
        }
    }

    /// The new content of a column, or `None` if it stays. What is not UTF-8 or valid JSON stays.
    pub(super) fn column(&self, fields: &[Field], bytes: &[u8]) -> Option<String> {
        if !self.may_change(fields, bytes) {
            return None;
        }
        let text = str::from_utf8(bytes).ok()?;
        if let [([], kind)] = fields {
            return self.value(*kind, text);
        }
        let edits = json::edits(text, fields, self).ok()?;
        (!edits.is_empty()).then(|| super::splice(text, edits))
    }

    /// A test that parses nothing and that nearly every value fails. For a bare name or key it is
    /// exact; anywhere else it asks whether the name occurs, and not just as part of a longer one.
    pub(super) fn may_change(&self, fields: &[Field], bytes: &[u8]) -> bool {
        let old = self.old.as_str().as_bytes();
        match fields {
            [([], Kind::Name)] => bytes == old,
            [([], Kind::Key)] => bytes.starts_with(self.old_prefix.as_bytes()),
            _ => self.finder.find_iter(bytes).any(|at| {
                let neighbours = [bytes[..at].last(), bytes.get(at + old.len())];
                !neighbours
                    .iter()
                    .flatten()
                    .any(|it| it.is_ascii_alphanumeric() || b"_-".contains(it))
            }),
        }
    }

    /// The new form of one value, or `None` if it does not hold the old name.
    pub(super) fn value(&self, kind: Kind, text: &str) -> Option<String> {
        let (old, new) = (self.old.as_str(), self.new.as_str());
        match kind {
            Kind::Name => (text == old).then(|| new.into()),
            Kind::TypedName => text.trim().eq_ignore_ascii_case(old).then(|| new.into()),
            Kind::Key => Some([&self.new_prefix, text.strip_prefix(&self.old_prefix)?].concat()),
            Kind::Path => self.profiles.iter().find_map(|profiles| {
                let below = text.strip_prefix(profiles)?.strip_prefix(old)?;
                (below.is_empty() || below.starts_with(is_separator))
                    .then(|| [profiles, new, below].concat())
            }),
            Kind::OwnFolder => ["", "/sessions", "\\sessions"].into_iter().find_map(|below| {
                let above = text.strip_suffix(below)?.strip_suffix(old)?;
                (above.ends_with("/profiles/") || above.ends_with("\\profiles\\"))
                    .then(|| [above, new, below].concat())
            }),
            Kind::Destinations => {
                let ours = format!("bot-chat:{old}");
                let follow = |part: &str| match part.trim() {
                    found if found.eq_ignore_ascii_case(&ours) => {
                        part.replace(found, &format!("bot-chat:{new}"))
                    }
                    _ => part.into(),
                };
                let changed = text.split(',').map(follow).collect::<Vec<_>>().join(",");
                (changed != text).then_some(changed)
            }
            Kind::Chat => {
                // The default profile's keys lack a name, and a profile may be called `telegram`.
                let rest = text.strip_prefix(old)?.strip_prefix(':')?;
                let (platform, _) = rest.split_once(':')?;
                platform
                    .starts_with(|c: char| c.is_ascii_lowercase())
                    .then(|| format!("{new}:{rest}"))
            }
            Kind::HonchoHost => (text.strip_prefix("hermes")?.strip_prefix(['_', '.'])? == old)
                .then(|| format!("hermes_{new}")),
        }
    }
}
