//! What a user is owed, for the simulation and the crash harness alike.
//!
//! The oracle knows nothing of SQLite, disks or commands. An *item* is one row or one version of a
//! file, together with its place, in whatever type the caller likes. The caller tells the oracle
//! what happened to the home: what the user wrote or erased, what an accident hit, and what a
//! command was asked to do. It then shows the oracle the [`Holdings`] of a disk, at three kinds of
//! moment, each stricter than the last:
//!
//! - [`Oracle::check_always`], at any instant: nothing is destroyed and nothing is invented;
//! - [`Oracle::check_at_rest`], when no work is half done: nothing was pushed out of the live home;
//! - [`Oracle::check_ok`], when the user is told that all is well: the job is done, and whatever
//!   an accident took is back.
//!
//! So a report of trouble excuses unfinished work, but never harm.

use std::collections::{BTreeMap, BTreeSet};

/// What can be read from a disk. A damaged file holds only what can still be read from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holdings<I> {
    /// What Hermes would find in the home.
    pub live: BTreeSet<I>,
    /// What a user can get from snapshots and files set aside. Half-made copies do not count.
    pub copies: BTreeSet<I>,
}

impl<I> Default for Holdings<I> {
    fn default() -> Self {
        Self { live: BTreeSet::new(), copies: BTreeSet::new() }
    }
}

impl<I: Ord> Holdings<I> {
    /// Whether the item is in the live home or in a copy.
    pub fn has(&self, item: &I) -> bool {
        self.live.contains(item) || self.copies.contains(item)
    }
}

/// How an item is not where it is owed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Wrong {
    /// It is neither in the live home nor in a usable copy.
    Destroyed,
    /// It is in the live home, and never existed.
    Invented,
    /// It was sound in the live home, nobody asked for it to go, and it is not there.
    Displaced,
    /// All is said to be well, and it is not in the live home.
    Missing,
    /// All is said to be well, and it is in the live home although it was erased or replaced.
    Unwanted,
    /// All is said to be well, and it is in no copy although one was asked for.
    NotCopied,
}

/// A broken promise, with the first item that shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach<I> {
    /// What is wrong.
    pub wrong: Wrong,
    /// With what.
    pub item: I,
}

/// Where an item must be, whatever the user is told. Later variants ask for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Keep {
    Nowhere,
    Somewhere,
    Live,
}

/// Where an item must be when the user is told that all is well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Goal {
    Live,
    Gone,
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Claim {
    keep: Keep,
    goal: Goal,
    needs_copy: bool,
}

impl Claim {
    const fn new(keep: Keep, goal: Goal) -> Self {
        Self { keep, goal, needs_copy: false }
    }
}

/// Every item that ever existed, and what the user may expect of each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Oracle<I> {
    claims: BTreeMap<I, Claim>,
}

impl<I> Default for Oracle<I> {
    fn default() -> Self {
        Self { claims: BTreeMap::new() }
    }
}

impl<I: Ord + Clone> Oracle<I> {
    /// Owes everything in a sound home, where it is now.
    pub fn new(start: &Holdings<I>) -> Self {
        let old = start.copies.iter().map(|item| (item, Claim::new(Keep::Somewhere, Goal::Gone)));
        let live = start.live.iter().map(|item| (item, Claim::new(Keep::Live, Goal::Live)));
        Self { claims: old.chain(live).map(|(item, claim)| (item.clone(), claim)).collect() }
    }

    /// Every item that ever existed.
    pub fn items(&self) -> impl Iterator<Item = &I> {
        self.claims.keys()
    }

    fn claim(&mut self, item: &I) -> &mut Claim {
        self.claims.entry(item.clone()).or_insert(Claim::new(Keep::Nowhere, Goal::Either))
    }

    /// The user or the agent wrote this, or a command has put it in the live home for good.
    pub fn wrote(&mut self, item: &I) {
        *self.claim(item) = Claim::new(Keep::Live, Goal::Live);
    }

    /// This was deleted or overwritten on purpose, or a command is asked to destroy it.
    pub fn erased(&mut self, item: &I) {
        *self.claim(item) = Claim::new(Keep::Nowhere, Goal::Gone);
    }

    /// The user or the agent turned the live home from `before` into `after`.
    pub fn edited(&mut self, before: &BTreeSet<I>, after: &BTreeSet<I>) {
        before.difference(after).for_each(|item| self.erased(item));
        after.difference(before).for_each(|item| self.wrote(item));
    }

    /// This is in a damaged file, or an accident took it. It may leave the live home while that is
    /// mended, and must be back before all is called well. If `now` has it, it must survive.
    pub fn damaged(&mut self, item: &I, now: &Holdings<I>) {
        let most = if now.has(item) { Keep::Somewhere } else { Keep::Nowhere };
        let claim = self.claim(item);
        claim.keep = claim.keep.min(most);
    }

    /// A command is asked to take this out of the live home, which it may do once it has a copy.
    pub fn to_replace(&mut self, item: &I) {
        let claim = self.claim(item);
        claim.keep = claim.keep.min(Keep::Somewhere);
        claim.goal = Goal::Gone;
    }

    /// A command is asked to put this in the live home.
    pub fn to_add(&mut self, item: &I) {
        self.claim(item).goal = Goal::Live;
    }

    /// A command is asked to make a copy of this.
    pub fn to_copy(&mut self, item: &I) {
        self.claim(item).needs_copy = true;
    }

    /// This may be in the live home or not. If it had to survive, it still must.
    pub fn allow(&mut self, item: &I) {
        let claim = self.claim(item);
        claim.keep = claim.keep.min(Keep::Somewhere);
        claim.goal = Goal::Either;
    }

    /// Accepts what a command that may destroy copies, such as a prune, has destroyed.
    /// What is owed in the live home stays owed.
    pub fn pruned(&mut self, now: &Holdings<I>) {
        for (item, claim) in &mut self.claims {
            if claim.keep == Keep::Somewhere && claim.goal != Goal::Live && !now.has(item) {
                claim.keep = Keep::Nowhere;
            }
        }
    }

    /// The user has been told how things stand, so `now` is what a later "ok" is measured by.
    /// Check first: this forgives whatever is missing from the live home.
    pub fn told(&mut self, now: &Holdings<I>) {
        for (item, claim) in &mut self.claims {
            *claim = if now.live.contains(item) {
                Claim::new(Keep::Live, Goal::Live)
            } else {
                Claim::new(claim.keep.min(Keep::Somewhere), Goal::Gone)
            };
        }
    }

    /// What holds at any instant, even in the middle of a command.
    pub fn check_always(&self, now: &Holdings<I>) -> Result<(), Breach<I>> {
        if let Some(item) = now.live.iter().find(|item| !self.claims.contains_key(item)) {
            return Err(Breach { wrong: Wrong::Invented, item: item.clone() });
        }
        self.forbid(Wrong::Destroyed, |item, claim| claim.keep != Keep::Nowhere && !now.has(item))
    }

    /// What holds once no work is half done, whatever the user was told.
    pub fn check_at_rest(&self, now: &Holdings<I>) -> Result<(), Breach<I>> {
        self.check_always(now)?;
        self.forbid(Wrong::Displaced, |item, claim| {
            claim.keep == Keep::Live && !now.live.contains(item)
        })
    }

    /// What holds when the user is told that all is well.
    pub fn check_ok(&self, now: &Holdings<I>) -> Result<(), Breach<I>> {
        self.check_at_rest(now)?;
        let is_live = |item: &I| now.live.contains(item);
        self.forbid(Wrong::Missing, |item, claim| claim.goal == Goal::Live && !is_live(item))?;
        self.forbid(Wrong::Unwanted, |item, claim| claim.goal == Goal::Gone && is_live(item))?;
        self.forbid(Wrong::NotCopied, |item, claim| claim.needs_copy && !now.copies.contains(item))
    }

    fn forbid(&self, wrong: Wrong, is_so: impl Fn(&I, &Claim) -> bool) -> Result<(), Breach<I>> {
        match self.claims.iter().find(|(item, claim)| is_so(item, claim)) {
            Some((item, _)) => Err(Breach { wrong, item: item.clone() }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holdings(live: &str, copies: &str) -> Holdings<char> {
        Holdings { live: live.chars().collect(), copies: copies.chars().collect() }
    }

    fn breach(wrong: Wrong, item: char) -> Result<(), Breach<char>> {
        Err(Breach { wrong, item })
    }

    #[test]
    fn a_copy_is_no_excuse_for_pushing_a_sound_item_out() {
        let oracle = Oracle::new(&holdings("ab", ""));
        assert_eq!(oracle.check_always(&holdings("a", "b")), Ok(()));
        assert_eq!(oracle.check_at_rest(&holdings("a", "b")), breach(Wrong::Displaced, 'b'));
        assert_eq!(oracle.check_always(&holdings("abc", "")), breach(Wrong::Invented, 'c'));
    }

    #[test]
    fn what_is_replaced_is_kept_and_what_is_written_meanwhile_stays() {
        let mut oracle = Oracle::new(&holdings("b", "a"));
        oracle.to_replace(&'b');
        oracle.to_add(&'a');
        assert_eq!(oracle.check_ok(&holdings("a", "b")), Ok(()));
        assert_eq!(oracle.check_ok(&holdings("ab", "")), breach(Wrong::Unwanted, 'b'));
        assert_eq!(oracle.check_always(&holdings("a", "")), breach(Wrong::Destroyed, 'b'));
        oracle.wrote(&'c');
        assert_eq!(oracle.check_always(&holdings("a", "b")), breach(Wrong::Destroyed, 'c'));
    }

    #[test]
    fn what_an_accident_took_comes_back_or_the_user_is_told() {
        let mut oracle = Oracle::new(&holdings("ab", "a"));
        "ab".chars().for_each(|item| oracle.damaged(&item, &holdings("", "a")));
        let restored = holdings("a", "a");
        assert_eq!(oracle.check_at_rest(&restored), Ok(()));
        assert_eq!(oracle.check_ok(&restored), breach(Wrong::Missing, 'b'));
        oracle.told(&restored);
        assert_eq!(oracle.check_ok(&restored), Ok(()));
    }

    #[test]
    fn a_prune_may_take_old_versions_but_not_the_last_copy_of_a_lost_item() {
        let mut oracle = Oracle::new(&holdings("a", "ab"));
        oracle.damaged(&'a', &holdings("", "ab"));
        oracle.pruned(&holdings("", "a"));
        assert_eq!(oracle.check_always(&holdings("", "a")), Ok(()));
        oracle.pruned(&holdings("", ""));
        assert_eq!(oracle.check_always(&holdings("", "")), breach(Wrong::Destroyed, 'a'));
    }

    #[test]
    fn a_backup_that_says_ok_has_made_its_copy() {
        let mut oracle = Oracle::new(&holdings("a", ""));
        oracle.to_copy(&'a');
        assert_eq!(oracle.check_ok(&holdings("a", "")), breach(Wrong::NotCopied, 'a'));
        assert_eq!(oracle.check_ok(&holdings("a", "a")), Ok(()));
    }
}
