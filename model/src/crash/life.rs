//! What goes on between a fault and its recovery.
//!
//! Nobody knows yet that something went wrong, so Hermes talks, the agent takes notes, and the
//! nightly backup runs. A seed picks which of these happen.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;

use super::reading::NAME_TAG;
use super::stage::{open, say};
use super::user::User;

/// Is in every row and file that life writes, and in no other.
pub(super) const MARK: &str = "meanwhile";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Life {
    talks: bool,
    edits: bool,
    adds_a_task: bool,
    pub backs_up: bool,
}

impl Life {
    /// For one seed in five, nothing happens.
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        if rng.u8(..5) == 0 {
            return Self::default();
        }
        let mut likely = || rng.u8(..3) != 0;
        Self { talks: likely(), edits: likely(), adds_a_task: likely(), backs_up: rng.bool() }
    }

    /// Writes to the default profile, and to `mybot` under whatever name it has now. Returns how
    /// many messages and tasks were committed: a database that is gone or broken takes none.
    pub(super) fn write(self, user: &User) -> Result<usize> {
        let mut committed = 0;
        for home in [Some(user.root()), mybot(user)].into_iter().flatten() {
            if self.talks {
                let text = format!("said {MARK}");
                let said = open(&home.join("state.db")).and_then(|db| say(user, &db, MARK, &text));
                committed += usize::from(said.is_ok());
            }
            if self.adds_a_task {
                let insert = "INSERT INTO tasks(title) VALUES (?)";
                let added = open(&home.join("kanban.db")).and_then(|db| db.execute(insert, [MARK]));
                committed += usize::from(added.is_ok());
            }
            if self.edits && home.join("memories").is_dir() {
                for file in ["memories/MEMORY.md", "memories/NEW.md", ".env", "config.yaml"] {
                    let file = OpenOptions::new().append(true).create(true).open(home.join(file));
                    writeln!(file?, "# written {MARK}")?;
                }
            }
        }
        Ok(committed)
    }
}

fn mybot(user: &User) -> Option<PathBuf> {
    let folders = fs::read_dir(user.root().join("profiles")).ok()?.flatten();
    let shown = folders.filter(|folder| !folder.file_name().as_encoded_bytes().starts_with(b"."));
    let is_mybot = |home: &PathBuf| fs::read(home.join(NAME_TAG)).is_ok_and(|tag| tag == b"mybot");
    shown.map(|folder| folder.path()).find(is_mybot)
}
