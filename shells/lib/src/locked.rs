//! What an operation has once it may change a root.

use statekeep_sqlite::Progress;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::replace::Tools;

use crate::hermes::Hermes;
use crate::home::Layout;

/// A root whose lock is held, with nothing left half done in it.
#[derive(Clone, Copy)]
pub(crate) struct Locked<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) journal: &'a Journal,
    pub(crate) progress: &'a Progress,
}

impl<'a> Locked<'a> {
    pub(crate) fn tools(self) -> Tools<'a> {
        Tools { journal: self.journal, dialect: &Hermes, progress: self.progress }
    }
}
