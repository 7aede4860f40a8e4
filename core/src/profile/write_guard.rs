//! The rule that keeps a late write from bringing back a deleted or renamed home.
//!
//! It looks at the home, and writes only if that is there and has no tombstone. The write may make
//! folders below the home and never the home itself, so one that goes in between makes it fail.

use super::{Folder, Reply};
use crate::{Failure, Machine, Step};

/// How many leading `components` of a path make up the named profile's home that it lies in.
///
/// `is_root(n)` says whether the first `n` components are a Hermes root. The nearest
/// `profiles/<name>` under a root wins; hidden names, such as staging folders, are not homes.
///
/// ```
/// use statekeep_core::profile::enclosing_home;
///
/// assert_eq!(enclosing_home(&[".hermes", "profiles", "coder", "cache"], |_| false), Some(3));
/// assert_eq!(enclosing_home(&["project", "profiles", "coder", "cache"], |_| false), None);
/// ```
pub fn enclosing_home(components: &[&str], is_root: impl Fn(usize) -> bool) -> Option<usize> {
    let mut path = components;
    loop {
        match path {
            [] | [.., ".hermes"] => return None,
            [above @ .., "profiles", name]
                if !name.starts_with('.')
                    && (above.last() == Some(&".hermes") || is_root(above.len())) =>
            {
                return Some(path.len());
            }
            [parent @ .., _] => path = parent,
        }
    }
}

/// What [`GuardedWrite`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WriteEffect {
    /// Look at the home. Answered by [`Reply::Seen`].
    Look,
    /// Make the missing folders below the home, one at a time and never the home itself, then
    /// write. If the home went since the look, this fails instead of making it again.
    WriteBelowHome,
}

/// How a guarded write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WriteOutcome {
    /// The file is written.
    Written,
    /// The home is deleted, being renamed, or was never made.
    HomeGone,
    /// An I/O error.
    Failed(Failure),
}

/// A write inside a named profile's home.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GuardedWrite(Step<WriteEffect, WriteOutcome>);

impl Default for GuardedWrite {
    fn default() -> Self {
        Self(Step::Do(WriteEffect::Look))
    }
}

impl Machine for GuardedWrite {
    type Effect = WriteEffect;
    type Reply = Reply;
    type Outcome = WriteOutcome;

    fn step(&self) -> Step<WriteEffect, WriteOutcome> {
        self.0.clone()
    }

    fn resume(&mut self, reply: Reply) {
        let Step::Do(effect) = self.0 else { return };
        self.0 = match (effect, reply) {
            (WriteEffect::Look, Reply::Seen(home))
                if home.tombstone || home.folder == Folder::Absent =>
            {
                Step::Finish(WriteOutcome::HomeGone)
            }
            (WriteEffect::Look, Reply::Seen(_)) => Step::Do(WriteEffect::WriteBelowHome),
            (WriteEffect::WriteBelowHome, Reply::Done) => Step::Finish(WriteOutcome::Written),
            _ => Step::Finish(WriteOutcome::Failed(reply.failure())),
        };
    }
}
