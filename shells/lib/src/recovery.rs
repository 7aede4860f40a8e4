//! Taking the root's lock, and first finishing what a killed run left.

use crate::journal::Journal;
use crate::replace::{self, Workspace};
use crate::{Result, Root, restore};

impl Root {
    /// Takes the root's lock, with no store half replaced and no restore half done.
    pub(crate) fn lock_for_change(&self) -> Result<Journal> {
        let journal = Journal::lock(self)?;
        finish_store_work(self, &journal)?;
        Ok(journal)
    }
}

/// Returns a sentence for each thing that it finished.
pub(crate) fn finish_store_work(root: &Root, journal: &Journal) -> Result<Vec<String>> {
    let replaced = replace::finish_pending(root, journal)?;
    let restored = restore::finish_pending(root, journal)?;
    for home in root.homes()? {
        // Only litter is left there now, and one unreadable home must not stop work on another.
        let _ = Workspace::sweep(&home.store());
    }
    Ok(replaced.into_iter().chain(restored).collect())
}
