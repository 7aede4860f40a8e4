//! What earlier trials of a scene have shown, so that nothing is done twice.
//!
//! A run depends only on the disk, the command and the pretend time. Many faults leave the same
//! disk, and many more do once `doctor --fix` has swept it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::tree::Tree;
use super::user::{Said, User};

/// Faults are tried in the order of their calls, so what repeats does so soon.
const MOST_RUNS: usize = 64;

#[derive(Default)]
pub(super) struct Memory {
    /// The disks that faults have left, each with what the user had been told.
    pub disks: HashSet<(blake3::Hash, [bool; 3])>,
    runs: HashMap<(blake3::Hash, Vec<String>, u64), (Said, Tree)>,
}

impl Memory {
    /// What a command says and leaves, if it is run undisturbed on `tree`.
    pub(super) fn run(
        &mut self,
        user: &User,
        tree: &Tree,
        words: &[String],
    ) -> Result<(Said, Tree)> {
        let minute = user.minute.get();
        let key = (tree.hash(), words.to_vec(), minute);
        if let Some(result) = self.runs.get(&key) {
            user.minute.set(minute + 1);
            return Ok(result.clone());
        }
        tree.write(&user.home)?;
        let result = (user.run(words)?, user.tree()?);
        if self.runs.len() == MOST_RUNS {
            self.runs.clear();
        }
        self.runs.insert(key, result.clone());
        Ok(result)
    }
}
