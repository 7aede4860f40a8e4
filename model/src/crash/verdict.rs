//! The ways in which a run can fail its user.

use std::fmt;

use super::reading::Item;
use crate::oracle::{Breach, Wrong};

/// What kind of failure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A row or a file is not where it is owed.
    Owed(Wrong),
    /// The schema, the indexes, the folders or the journal do not end as they do undisturbed.
    Unfinished,
    /// A snapshot shows as one, and lacks some of its bytes.
    TornSnapshot,
    /// Rows are gone for good, and no command said so.
    SilentLoss,
    /// A command finished another's work, and did not say so.
    SilentRecovery,
    /// A sound home was called damaged.
    FalseAlarm,
    /// A command panicked, hung, or failed with nothing in its way.
    BadExit,
}

/// A failure. It passes through the harness as an error, and is told from others by its type.
#[derive(Clone, Debug)]
pub(super) struct Violation {
    pub kind: Kind,
    /// What failures of one cause have in common.
    pub summary: String,
    pub detail: String,
}

impl Violation {
    pub(super) fn new(kind: Kind, summary: impl Into<String>) -> Self {
        Self { kind, summary: summary.into(), detail: String::new() }
    }

    pub(super) fn of(breach: &Breach<Item>, moment: &str) -> Self {
        let summary = format!("{}, {moment}", breach.item.place());
        Self { kind: Kind::Owed(breach.wrong), summary, detail: breach.item.to_string() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Owed(wrong) => write!(f, "{wrong:?}: {}", self.summary),
            kind => write!(f, "{kind:?}: {}", self.summary),
        }
    }
}

impl std::error::Error for Violation {}

/// Names the moment at which the oracle was asked.
pub(super) fn at(moment: &str, checked: Result<(), Breach<Item>>) -> Result<(), Violation> {
    checked.map_err(|breach| Violation::of(&breach, moment))
}

pub(super) fn require(holds: bool, kind: Kind, otherwise: &str) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation::new(kind, otherwise)) }
}
