//! Following a rename in a whole JSON or YAML file. Each edit returns the new text, and how many
//! values it changed.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use statekeep_core::profile::Prefer;

use super::{Rule, in_json};
use crate::edit::splice;
use crate::json::{self, Member};
use crate::places::{KEY, Kind, TextFile};
use crate::yaml::{self, Document};

/// Two members of an object that would end with one name.
#[derive(Clone, Debug)]
pub struct Clash {
    /// That name.
    pub key: String,
    renamed: usize,
    existing: usize,
}

impl Rule {
    /// Whether the old name occurs at all: in any case, and also in UTF-16.
    pub fn is_mentioned_in(&self, bytes: &[u8]) -> bool {
        let folded: Vec<_> =
            bytes.iter().filter(|byte| **byte != 0).map(u8::to_ascii_lowercase).collect();
        self.finder.find(&folded).is_some()
    }

    /// Takes the old name's routes out of their mirror.
    pub fn purge_routes(&self, text: &str) -> serde_json::Result<(String, u64)> {
        let strict = json::strict(text);
        let routes = json::members(&strict)?;
        let is_dead = |index: usize| {
            json::string(routes[index].key).and_then(|key| self.value(Kind::Key, &key)).is_some()
        };
        let edits = json::removals(&strict, &routes, is_dead);
        let count = edits.len() as u64;
        Ok((splice(text, edits), count))
    }

    /// Rewrites a YAML file.
    pub fn yaml_file(&self, text: &str, file: &TextFile) -> yaml::Result<(String, u64)> {
        let (mut text, mut count) = (text.to_owned(), 0);
        for (path, kind) in file.fields {
            let follow = |old: &str| self.value(*kind, old).inspect(|_| count += 1);
            text = Document::parse(&text)?.rewrite(path, follow)?;
        }
        Ok((text, count))
    }

    /// Rewrites a JSON file that has no [clashes](Self::clashes).
    pub fn json_file(&self, text: &str, file: &TextFile) -> serde_json::Result<(String, u64)> {
        let edits = in_json::edits(text, file.fields, self)?;
        let count = edits.len() as u64;
        Ok((splice(text, edits), count))
    }

    /// The members of a JSON file whose new names are taken.
    pub fn clashes(&self, text: &str, file: &TextFile) -> serde_json::Result<Vec<Clash>> {
        let Some((object, kind)) = keyed_object(file) else { return Ok(Vec::new()) };
        let names = Vec::from_iter(json::members_at(&json::strict(text), object)?.iter().map(name));
        let mut taken: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        let clash = |(renamed, name): (usize, &String)| {
            let key = self.value(kind, name)?;
            let existing = *taken.entry(key.clone()).or_insert(renamed);
            (existing != renamed).then_some(Clash { key, renamed, existing })
        };
        Ok(names.iter().enumerate().filter_map(clash).collect())
    }

    /// Takes out the losing side of each clash. Returns the text, and those members for a receipt.
    pub fn settle(
        &self,
        text: &str,
        file: &TextFile,
        prefer: Prefer,
    ) -> serde_json::Result<(String, Vec<Value>)> {
        let loser = |clash: &Clash| prefer.loser(clash.renamed, clash.existing);
        let losers: BTreeSet<usize> = self.clashes(text, file)?.iter().map(loser).collect();
        let strict = json::strict(text);
        let members = json::members_at(&strict, keyed_object(file).map_or(&[], |it| it.0))?;
        let displaced = losers.iter().map(|&index| members[index]).map(|member| {
            json!({ "key": name(&member), "json": &text[json::span(&strict, member.value)] })
        });
        let removals = json::removals(&strict, &members, |index| losers.contains(&index));
        Ok((splice(text, removals), displaced.collect()))
    }
}

/// The path of the object whose members are named after profiles, and how.
fn keyed_object(file: &TextFile) -> Option<(&'static [&'static str], Kind)> {
    file.fields.iter().find_map(|(path, kind)| Some((path.strip_suffix(&[KEY])?, *kind)))
}

fn name(member: &Member<'_>) -> String {
    json::string(member.key).unwrap_or_default().into()
}
