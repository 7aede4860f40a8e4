//! What becomes of one value when a name changes.

mod files;
pub mod hashed;
mod in_json;
mod in_text;

use std::path::is_separator;

use memchr::memmem::Finder;
use statekeep_core::profile::{ProfileName, RoutingKey};

pub use self::files::Clash;
use crate::edit::splice;
use crate::places::{Field, Kind};

/// One rename.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The name that goes.
    pub old: ProfileName,
    /// The name that takes its place.
    pub new: ProfileName,
    old_prefix: String,
    new_prefix: String,
    /// Each spelling of `<root>/profiles/`.
    profiles: Vec<String>,
    finder: Finder<'static>,
}

impl Rule {
    /// `profiles` has each spelling of the root's `profiles` folder, with a separator at its end.
    pub fn new(old: ProfileName, new: ProfileName, profiles: Vec<String>) -> Self {
        Self {
            old_prefix: RoutingKey::prefix(&old),
            new_prefix: RoutingKey::prefix(&new),
            profiles,
            finder: Finder::new(old.as_str()).into_owned(),
            old,
            new,
        }
    }

    /// The new content of a column, or `None` if it stays. What is not UTF-8 or valid JSON stays.
    pub fn column(&self, fields: &[Field], bytes: &[u8]) -> Option<String> {
        if !self.may_change(fields, bytes) {
            return None;
        }
        let text = str::from_utf8(bytes).ok()?;
        if let [([], kind)] = fields {
            return self.value(*kind, text);
        }
        let edits = in_json::edits(text, fields, self).ok()?;
        (!edits.is_empty()).then(|| splice(text, edits))
    }

    /// A test that parses nothing and that nearly every value fails. For a bare name or key it is
    /// exact; anywhere else it asks whether the name occurs, and not just as part of a longer one.
    pub fn may_change(&self, fields: &[Field], bytes: &[u8]) -> bool {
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
    pub fn value(&self, kind: Kind, text: &str) -> Option<String> {
        let (old, new) = (self.old.as_str(), self.new.as_str());
        match kind {
            Kind::Name => (text == old).then(|| new.into()),
            Kind::TypedName => text.trim().eq_ignore_ascii_case(old).then(|| new.into()),
            Kind::TypedNames => {
                let follow = |part: &str| match part.trim() {
                    found if found.eq_ignore_ascii_case(old) => part.replace(found, new),
                    _ => part.into(),
                };
                Some(Vec::from_iter(text.split(',').map(follow)).join(",")).filter(|it| it != text)
            }
            Kind::Prompt => Some(self.prompt(text)).filter(|changed| changed != text),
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
