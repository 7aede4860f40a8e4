//! Which snapshots a home is compared with, and for which files.
//!
//! Each snapshot of ours was compared with the one before it in the same place, so for what it
//! holds the older ones have nothing to add. Hermes compares none of its own.

use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Origin, Scope};

use crate::home::Home;
use crate::snapshot::Snapshot;

/// No more than so many in one place are compared.
const MOST: usize = 8;

pub(super) struct Baseline<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// The newer ones of ours in its place.
    newer: Vec<&'a Snapshot>,
    /// Those that undo a restore which went back past it.
    undos: Vec<&'a Snapshot>,
}

impl<'a> Baseline<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, all: &'a [Snapshot]) -> Self {
        let time = snapshot.age_key().0;
        let went_past = |undo: &&Snapshot| {
            let restored = undo.manifest.statekeep.as_ref().and_then(|record| record.restored_ms);
            undo.origin == Origin::Restore
                && undo.age_key().0 >= time
                && restored.is_none_or(|restored| restored < time)
        };
        Self { snapshot, newer: Vec::new(), undos: all.iter().filter(went_past).collect() }
    }

    /// Those of the snapshots in one place that have anything to say.
    pub(super) fn each(
        home: &Home,
        newest_first: impl Iterator<Item = &'a Snapshot>,
        all: &'a [Snapshot],
    ) -> Vec<Self> {
        let is_backup = |it: &&Snapshot| {
            matches!(it.origin, Origin::Backup | Origin::Guard | Origin::Hermes)
                && !it.is_of_a_former(home)
        };
        let (mut baselines, mut newer) = (Vec::new(), Vec::new());
        for snapshot in newest_first.filter(is_backup).take(MOST) {
            let baseline = Self { newer: newer.clone(), ..Self::new(snapshot, all) };
            let is_last = baseline.undos.is_empty()
                && snapshot.scope != Scope::Quick
                && snapshot.is_good()
                && snapshot.unread.is_empty();
            baselines.push(baseline);
            if snapshot.origin != Origin::Hermes {
                newer.push(snapshot);
                if is_last {
                    break;
                }
            }
        }
        baselines
            .iter_mut()
            .for_each(|it| it.newer.retain(|newer| Self::new(newer, all).undos.is_empty()));
        baselines
    }

    /// Whether what it has of this file or folder should still be in the home.
    pub(super) fn speaks_for(&self, subject: &str) -> bool {
        let place = subject.trim_end_matches('/');
        let holds = |it: &&Snapshot| {
            let is_sound = if subject == STORE {
                it.looks_good()
            } else {
                !it.damaged.iter().any(|file| file == subject)
            };
            is_sound
                && (it.scope != Scope::Quick || files::is_quick(place))
                && !it.unread.keys().any(|file| files::is_within(file, place))
        };
        let undoes = |it: &&Snapshot| {
            it.manifest
                .files
                .keys()
                .chain(it.manifest.absent())
                .any(|file| files::is_within(file.as_str(), place))
        };
        !self.newer.iter().any(holds) && !self.undos.iter().any(undoes)
    }
}
