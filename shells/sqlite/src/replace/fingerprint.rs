//! Tying a decision to the bytes that it was about.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use statekeep_core::health::replace::Likeness;

use crate::db::{self, copy};
use crate::error::Result;
use crate::progress::Progress;
use crate::sys::{fs, paths};

/// The hashes of a store and of its logs that are not empty, by suffix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    /// It needs no lock: what is read during a write matches nothing later.
    pub fn of(store: &Path, progress: &Progress) -> Result<Self> {
        db::refuse_odd_files(store)?;
        let store = paths::real_path(store);
        let mut hashes = BTreeMap::new();
        for suffix in [""].into_iter().chain(copy::LOGS) {
            let file = fs::suffixed(&store, suffix);
            if fs::metadata(&file)?.is_some_and(|found| suffix.is_empty() || found.len() > 0) {
                hashes.insert(suffix.into(), copy::hash(&file, progress)?);
            }
        }
        Ok(Self(hashes))
    }

    pub fn compared_with(&self, earlier: &Self) -> Likeness {
        let is_subset = self.0.iter().all(|(suffix, hash)| earlier.0.get(suffix) == Some(hash));
        match (self == earlier, is_subset && self.0.get("") == earlier.0.get("")) {
            (true, _) => Likeness::Same,
            (false, true) => Likeness::LessSidecars,
            (false, false) => Likeness::Changed,
        }
    }

    /// Whether there was one file, with this hash.
    pub fn is_of(&self, hash: &str) -> bool {
        self.0.len() == 1 && self.0.get("").is_some_and(|own| own == hash)
    }

    /// Whether there were no files at all.
    pub fn is_of_nothing(&self) -> bool {
        self.0.is_empty()
    }
}
