//! The command that a scene puts to the test, and what its user means by it.
//!
//! A job says only what the user asked for. Whatever it does not name is owed where it is.

use std::collections::BTreeSet;

use super::reading::{Fact, Item, Part, Reading};
use super::tree::Tree;
use super::user::ROOT;
use crate::oracle::Oracle;

enum Aim {
    Keep,
    Copy,
    Restore(BTreeSet<Item>),
    Mend(BTreeSet<Item>),
    Add(BTreeSet<Item>),
    Rewrite,
    Delete(&'static str),
    Prune,
    GuardHarm(&'static str),
}

pub(super) struct Job {
    pub words: Vec<String>,
    aim: Aim,
    /// Whether the accident has taken something for good, so that an undisturbed run reports it.
    pub is_lossy: bool,
    /// Whether the long run tries every burst of errors at every call.
    pub is_tried_in_full: bool,
}

impl Job {
    /// A command that leaves every row and file in the live home, and undoes the scene's accident.
    pub(super) fn new(line: &str) -> Self {
        Self {
            words: line.split(' ').map(String::from).collect(),
            aim: Aim::Keep,
            is_lossy: false,
            is_tried_in_full: false,
        }
    }

    /// It copies all that the profiles hold.
    pub(super) fn copies(self) -> Self {
        Self { aim: Aim::Copy, ..self }
    }

    /// It puts the files of an earlier home in the place of the present ones.
    pub(super) fn restores(self, earlier: BTreeSet<Item>) -> Self {
        Self { aim: Aim::Restore(earlier), ..self }
    }

    /// As [`Self::restores`], but a file that has been put back and written to since stays.
    pub(super) fn mends(self, earlier: BTreeSet<Item>) -> Self {
        Self { aim: Aim::Mend(earlier), ..self }
    }

    /// It brings back the rows of an earlier home, and takes none away.
    pub(super) fn adds(self, earlier: BTreeSet<Item>) -> Self {
        Self { aim: Aim::Add(earlier), ..self }
    }

    /// It writes files and rows of its own, as it does undisturbed. It changes no message.
    pub(super) fn rewrites(self) -> Self {
        Self { aim: Aim::Rewrite, ..self }
    }

    /// As [`Self::rewrites`], and it destroys a profile with its copies.
    pub(super) fn deletes(self, profile: &'static str) -> Self {
        Self { aim: Aim::Delete(profile), ..self }
    }

    /// It destroys the copies that it destroys undisturbed.
    pub(super) fn prunes(self) -> Self {
        Self { aim: Aim::Prune, ..self }
    }

    /// It guards a shell script that ruins this file of the default profile.
    pub(super) fn guards(mut self, script: &str, file: &'static str) -> Self {
        self.words.extend(["--", "/bin/sh", "-c", script].map(String::from));
        Self { aim: Aim::GuardHarm(file), ..self }
    }

    pub(super) fn with_loss(self) -> Self {
        Self { is_lossy: true, ..self }
    }

    pub(super) fn tried_in_full(self) -> Self {
        Self { is_tried_in_full: true, ..self }
    }

    /// Whether it may succeed with a part left undone, if it says so. One that saves data may not.
    pub(super) fn may_skip_a_part(&self) -> bool {
        matches!(self.aim, Aim::Rewrite | Aim::Delete(_) | Aim::Prune)
    }

    pub(super) fn does_harm(&self) -> bool {
        matches!(self.aim, Aim::GuardHarm(_))
    }

    /// What the user runs to try again. Nobody repeats an update that did harm.
    pub(super) fn again(&self, tree: &Tree) -> Option<Vec<String>> {
        if !self.does_harm() {
            return Some(self.words.clone());
        }
        let guards = format!("{ROOT}/.statekeep/guards/");
        let token = tree.files().find_map(|it| it.0.strip_prefix(&guards)?.strip_suffix(".json"));
        Some(["guard", "finish", token?].map(String::from).into())
    }

    /// Tells the oracle that the command is given in the home `now`.
    /// Undisturbed, it turns `start` into `end`.
    pub(super) fn ask(
        &self,
        oracle: &mut Oracle<Item>,
        now: &Reading,
        [start, end]: [&Reading; 2],
    ) {
        let live = &now.holdings.live;
        match &self.aim {
            Aim::Keep => {}
            Aim::Copy => {
                live.iter().filter(|it| !it.profile.is_empty()).for_each(|it| oracle.to_copy(it));
            }
            Aim::Restore(earlier) => restore(oracle, live, earlier),
            Aim::Mend(earlier) => {
                let mut broken = earlier.clone();
                broken.retain(|old| {
                    !live.iter().any(|it| old.is_beside(it) && it.text.starts_with(&old.text))
                });
                restore(oracle, live, &broken);
            }
            Aim::Add(earlier) => {
                earlier.iter().filter(|it| it.part != Part::File).for_each(|it| oracle.to_add(it));
            }
            Aim::Rewrite => rewrite(oracle, start, end),
            Aim::Delete(profile) => {
                rewrite(oracle, start, end);
                let all = live.iter().chain(&now.holdings.copies);
                all.filter(|item| item.profile == *profile).for_each(|item| oracle.erased(item));
            }
            Aim::Prune => oracle.pruned(&end.holdings),
            Aim::GuardHarm(file) => {
                let is_hit = |item: &&Item| item.profile == "default" && item.file == *file;
                let hit = start.holdings.live.iter().filter(is_hit);
                hit.for_each(|item| oracle.damaged(item, &start.holdings));
            }
        }
    }

    /// Tells the oracle of something that was written while the command was interrupted.
    pub(super) fn overtaken_by(&self, oracle: &mut Oracle<Item>, item: &Item) {
        match self.aim {
            // A restore that goes on may set a newer file aside. A newer message stops it.
            Aim::Restore(_) | Aim::Mend(_) if item.file != "state.db" => oracle.allow(item),
            Aim::Delete(profile) if item.profile == profile => {
                oracle.erased(item);
                oracle.allow(item);
            }
            _ => {}
        }
    }
}

fn restore(oracle: &mut Oracle<Item>, live: &BTreeSet<Item>, earlier: &BTreeSet<Item>) {
    let is_replaced = |item: &&Item| earlier.iter().any(|old| old.is_beside(item));
    live.difference(earlier).filter(is_replaced).for_each(|it| oracle.to_replace(it));
    earlier.iter().for_each(|item| oracle.to_add(item));
}

fn rewrite(oracle: &mut Oracle<Item>, start: &Reading, end: &Reading) {
    let (before, after) = (&start.holdings.live, &end.holdings.live);
    let is_message = |item: &Item| item.is_row_of("messages");
    let was_said = |item: &Item| before.iter().any(|old| old.text == item.text);
    before.difference(after).filter(|it| !is_message(it)).for_each(|it| oracle.erased(it));
    let new = after.difference(before).filter(|item| !is_message(item) || was_said(item));
    for item in new {
        oracle.to_add(item);
        // On its way, a file may have its new name and still its old text.
        let files = before.difference(after).filter(|old| {
            old.text != item.text && [old, item].iter().all(|it| it.part == Part::File)
        });
        files.for_each(|old| {
            oracle.erased(&Item::new(Fact { text: old.text.clone(), ..Fact::clone(item) }))
        });
    }
}
