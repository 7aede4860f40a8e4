//! The record that a guard's restore still owes the newer messages of the store that it replaced.
//!
//! It lies in the home, beside the set-aside store, so it follows a rename and outlives the token.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::restore::RunId;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::replace::{Fingerprint, set_aside};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{ErrorKind, Result, versioned};

#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    debts: Vec<Debt>,
}

impl Stored for Record {
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Debt {
    /// The stamp of the snapshot that was restored.
    pub(crate) run: RunId,
    /// The bytes of the store that it replaced.
    pub(super) basis: Fingerprint,
}

impl Debt {
    /// Durably records it, unless it is there already.
    pub(super) fn record(self, home: &Path, _locked: &Journal) -> Result<()> {
        let mut debts = all(home)?;
        debts.retain(|debt| *debt != self);
        debts.push(self);
        fs::create_dirs(home, &backups_dir(home))?;
        versioned::write(&file(home), &Record { debts })
    }

    /// Durably forgets it.
    pub(super) fn clear(&self, home: &Path, _locked: &Journal) -> Result<()> {
        let mut debts = all(home)?;
        debts.retain(|debt| debt != self);
        if debts.is_empty() {
            return fs::remove_file(&file(home));
        }
        versioned::write(&file(home), &Record { debts })
    }

    /// Where the replaced store is kept, if the restore came that far.
    pub(super) fn store(&self, home: &Path) -> Result<Option<PathBuf>> {
        let kept = set_aside::list(home)?.into_iter().find(|(_, it)| it.blake3 == self.basis);
        Ok(kept.map(|(dir, receipt)| dir.join(receipt.file)))
    }
}

/// A home's debts, oldest first.
pub(super) fn all(home: &Path) -> Result<Vec<Debt>> {
    match versioned::read::<Record>(&file(home)) {
        Err(error) if error.kind() == ErrorKind::Invalid => {
            Err(error
                .with_hint("salvage and merge the newest set-aside store, then remove this file"))
        }
        record => Ok(record?.unwrap_or_default().debts),
    }
}

/// Those for which a store was set aside, each with that store.
pub(crate) fn outstanding(home: &Path) -> Result<Vec<(Debt, PathBuf)>> {
    let mut found = Vec::new();
    for debt in all(home)? {
        found.extend(debt.store(home)?.map(|store| (debt, store)));
    }
    Ok(found)
}

fn file(home: &Path) -> PathBuf {
    backups_dir(home).join("owed.json")
}
