//! What a check has seen so far.

use std::fmt::Display;

use statekeep_core::health::{Damage, DamageSet, FileState, Obstacle};
use statekeep_format::wal::Stranded;

use super::Topic;
use crate::search::Condition;

/// Enough to tell what happened, and few enough to read.
pub(super) const MOST_DETAILS: usize = 20;

#[derive(Debug)]
pub(super) struct Findings {
    pub(super) file: FileState,
    pub(super) obstacle: Option<Obstacle>,
    /// Each kind of damage, with the object that has it.
    pub(super) objects: Vec<(Damage, String)>,
    pub(super) details: Vec<String>,
    pub(super) warnings: Vec<(Topic, String)>,
    pub(super) not_checked: Vec<String>,
    /// The search indexes that a repair should rebuild.
    pub(super) stale_search: Vec<String>,
    /// Whether any page is malformed, which rules out repairs in place.
    pub(super) bad_pages: bool,
    pub(super) cleared: super::Proof,
    pub(super) stranded: Stranded,
}

impl Default for Findings {
    fn default() -> Self {
        Self {
            file: FileState::Present,
            obstacle: None,
            objects: Vec::new(),
            details: Vec::new(),
            warnings: Vec::new(),
            not_checked: Vec::new(),
            stale_search: Vec::new(),
            bad_pages: false,
            cleared: Default::default(),
            stranded: Stranded::default(),
        }
    }
}

impl Findings {
    pub(super) fn damaged(&mut self, damage: Damage, object: &str, detail: impl Display) {
        let entry = (damage, object.to_owned());
        let is_new = !self.objects.contains(&entry);
        // One line says enough of a broken tree, but each row of bad text is worth naming.
        if (is_new || damage == Damage::Text) && self.details.len() < MOST_DETAILS {
            self.details.push(format!("{object}: {detail}"));
        }
        self.objects.extend(is_new.then_some(entry));
    }

    pub(super) fn warn(&mut self, topic: Topic, warning: impl Display) {
        self.warnings.push((topic, warning.to_string()));
    }

    pub(super) fn unchecked(&mut self, object: &str, why: &str) {
        self.not_checked.push(object.into());
        self.warn(Topic::NotChecked, format!("{object}: not checked: {why}"));
    }

    /// Notes a virtual table's condition, or returns why it is broken.
    pub(super) fn unless_broken(&mut self, table: &str, condition: Condition) -> Option<String> {
        match condition {
            Condition::Sound => {}
            Condition::Noted(note) => self.warn(Topic::SearchDrift, format!("{table}: {note}")),
            Condition::Unchecked(why) => self.unchecked(table, &why),
            Condition::Broken(why) => return Some(why),
        }
        None
    }

    pub(super) fn search_damaged(&mut self, index: &str, detail: impl Display) {
        self.damaged(Damage::SearchIndex, index, detail);
        self.search_stale(index);
    }

    /// A virtual table that only its program can mend. Like bad text, it leaves the rest of the
    /// store usable, and an older copy is no cure that anyone asked for.
    pub(super) fn beyond_repair(&mut self, table: &str, detail: impl Display) {
        self.damaged(Damage::Text, table, format!("only its program can rebuild it: {detail}"));
    }

    pub(super) fn search_stale(&mut self, index: &str) {
        if self.stale_search.iter().all(|name| name != index) {
            self.stale_search.push(index.into());
        }
    }

    /// What was seen before an obstacle proves nothing, so it is not reported either.
    pub(super) fn obstructed(&mut self, obstacle: Obstacle, detail: impl Display) {
        *self =
            Self { obstacle: Some(obstacle), details: vec![detail.to_string()], ..Self::default() };
    }

    pub(super) fn damage(&self) -> DamageSet {
        self.objects.iter().map(|(damage, _)| *damage).collect()
    }

    pub(super) fn is_structural(&self) -> bool {
        self.damage().worst().is_some_and(Damage::is_structural)
    }
}
