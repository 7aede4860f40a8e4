//! The things that go wrong, each at one numbered call of a run.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use nix::errno::Errno;

use super::trace::{Action, Call, Fate};

/// How many calls of one kind fail in a row.
const BURSTS: [usize; 3] = [1, 2, 4];
/// How many seeded subsets of the unsynced changes are tried at each power cut, beside none.
const SUBSETS: u64 = 2;

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trouble {
    /// The program and its children are killed.
    Kill,
    /// The power goes. The seed picks what survives of the unsynced changes; with 0, none does.
    PowerCut(u64),
    /// The disk is full from here on.
    DiskFull,
    /// This many calls of the same kind fail with `EIO`.
    Errors(usize),
    /// Every call fails with `EIO` from here on.
    DiskGone,
}

/// A trouble, and the number of the call that it comes before. It reads as `eio2@117`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    /// What goes wrong.
    pub trouble: Trouble,
    /// Counts, from 0, the calls that touch the home.
    pub call: usize,
}

impl Fault {
    /// Every fault of a run that makes these calls.
    pub(super) fn all(calls: &[Call]) -> Vec<Self> {
        let cuts = || (0..=SUBSETS).map(Trouble::PowerCut);
        let mut faults = Vec::new();
        for (call, Call { action, .. }) in calls.iter().enumerate() {
            let mut troubles = Vec::from(BURSTS.map(Trouble::Errors));
            troubles.push(Trouble::DiskGone);
            // Before any other call, these do what they do before the next such one.
            troubles.extend(action.is_change().then_some(Trouble::Kill));
            troubles.extend(action.needs_space().then_some(Trouble::DiskFull));
            if *action == Action::Sync {
                troubles.extend(cuts());
            }
            faults.extend(troubles.into_iter().map(|trouble| Self { trouble, call }));
        }
        let last = cuts().chain([Trouble::Kill]);
        faults.extend(last.map(|trouble| Self { trouble, call: calls.len() }));

        faults
    }

    /// Decides each call of a run in which this fault is a failing call.
    pub(super) fn injector(self) -> impl FnMut(&Call) -> Fate {
        let (mut seen, mut failed, mut kind) = (0, 0, None);
        move |call| {
            seen += 1;
            if seen <= self.call {
                return Fate::Proceed;
            }
            let is_same_kind = *kind.get_or_insert(call.action) == call.action;
            match self.trouble {
                Trouble::DiskFull if call.action.needs_space() => Fate::Fail(Errno::ENOSPC),
                Trouble::DiskGone => Fate::Fail(Errno::EIO),
                Trouble::Errors(length) if is_same_kind && failed < length => {
                    failed += 1;
                    Fate::Fail(Errno::EIO)
                }
                _ => Fate::Proceed,
            }
        }
    }
}

impl Trouble {
    pub(super) const FAMILIES: [&str; 4] = ["Kill", "Power cut", "ENOSPC", "EIO"];

    /// Its place in [`Self::FAMILIES`].
    pub(super) fn family(self) -> usize {
        match self {
            Self::Kill => 0,
            Self::PowerCut(_) => 1,
            Self::DiskFull => 2,
            Self::Errors(_) | Self::DiskGone => 3,
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill => write!(f, "kill"),
            Self::PowerCut(seed) => write!(f, "cut{seed}"),
            Self::DiskFull => write!(f, "enospc"),
            Self::Errors(length) => write!(f, "eio{length}"),
            Self::DiskGone => write!(f, "gone"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.trouble, self.call)
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((name, call)) = text.split_once('@') else { bail!("{text:?} is not like kill@7") };
        let trouble = match name {
            "kill" => Trouble::Kill,
            "enospc" => Trouble::DiskFull,
            "gone" => Trouble::DiskGone,
            _ if let Some(seed) = name.strip_prefix("cut") => Trouble::PowerCut(seed.parse()?),
            _ if let Some(length) = name.strip_prefix("eio") => Trouble::Errors(length.parse()?),
            _ => bail!("there is no fault called {name:?}"),
        };
        Ok(Self { trouble, call: call.parse()? })
    }
}

/// Takes a protection out of the binary: some of its calls are not made, and report success.
#[derive(Clone, Copy, Debug)]
pub struct Twin {
    /// The calls that do this ...
    pub action: Action,
    /// ... to a path with this in it.
    pub path: &'static str,
}

impl Twin {
    pub(super) fn swallows(&self, call: &Call) -> bool {
        call.action == self.action && call.path.to_string_lossy().contains(self.path)
    }
}
