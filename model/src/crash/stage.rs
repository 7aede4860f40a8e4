//! Setting a scene: a small home, and the means to give it a past.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};
use statekeep_sample::{Layout, Spec};

use super::reading::{Item, NAME_TAG, Part, Reader, Reading};
use super::repository::REPOSITORY;
use super::user::{Said, User};
use crate::oracle::Oracle;

/// How the databases of a home commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// With a write-ahead log.
    Wal,
    /// With a rollback journal.
    Rollback,
}

impl Mode {
    /// Both modes.
    pub const ALL: [Self; 2] = [Self::Wal, Self::Rollback];

    /// `wal` or `rollback`.
    pub fn name(self) -> &'static str {
        if self == Self::Wal { "wal" } else { "rollback" }
    }
}

pub(super) struct Stage<'a> {
    pub user: &'a User,
    reader: &'a Reader,
    pub mode: Mode,
    /// The home just before its accident, if it has had one.
    unharmed: Option<Reading>,
}

impl<'a> Stage<'a> {
    /// A root with only the default profile.
    pub(super) fn new(user: &'a User, reader: &'a Reader, mode: Mode) -> Result<Self> {
        let stage = Self { user, reader, mode, unharmed: None };
        stage.write_profile("", &["default"])?;
        Ok(stage)
    }

    /// Makes the default store anew, with sessions and routes of another profile too.
    pub(super) fn add_routes(&self, name: &str) -> Result<()> {
        fs::remove_file(self.store())?;
        self.write_profile("", &["default", name])
    }

    pub(super) fn add_profile(&self, name: &str) -> Result<()> {
        self.write_profile(&format!("profiles/{name}/"), &[name])
    }

    fn write_profile(&self, folder: &str, profiles: &[&str]) -> Result<()> {
        self.write(&format!("{folder}{NAME_TAG}"), profiles[0])?;
        self.write(&format!("{folder}memories/MEMORY.md"), "Prefers short answers.\n")?;
        self.write(&format!("{folder}config.yaml"), "model:\n  default: sample-model\n")?;
        self.write(&format!("{folder}.env"), "SAMPLE_KEY=first\n")?;
        let spec = Spec {
            sessions: 3,
            // The third would be pages long, and each page is more calls to fail.
            messages: 2,
            routes: 2,
            profiles: profiles.iter().map(|name| (*name).into()).collect(),
            seed: folder.len() as u64,
            ..Spec::new(Layout::External)
        };
        let store = format!("{folder}state.db");
        spec.write(&self.path(&store))?;
        self.set_mode(&store)
    }

    /// Gives the default profile a second database.
    pub(super) fn add_kanban(&self) -> Result<()> {
        Connection::open(self.path("kanban.db"))?.execute_batch(
            "CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT NOT NULL, assignee TEXT);
             INSERT INTO tasks(title, assignee) VALUES ('water the plants', 'mybot');",
        )?;
        self.set_mode("kanban.db")
    }

    fn set_mode(&self, file: &str) -> Result<()> {
        let mode = if self.mode == Mode::Wal { "WAL" } else { "DELETE" };
        self.sql(file, &format!("PRAGMA journal_mode = {mode}"))
    }

    /// A path below the root.
    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.user.root().join(file)
    }

    pub(super) fn store(&self) -> PathBuf {
        self.path("state.db")
    }

    pub(super) fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, text)?)
    }

    pub(super) fn sql(&self, file: &str, statements: &str) -> Result<()> {
        Ok(open(&self.path(file))?.execute_batch(statements)?)
    }

    /// Adds a message to a conversation of the default profile.
    pub(super) fn say(&self, session: &str, text: &str) -> Result<()> {
        Ok(say(self.user, &open(&self.store())?, session, text)?)
    }

    /// Runs a command that must succeed.
    pub(super) fn run(&self, line: &str) -> Result<Said> {
        let said = self.user.run(&line.split(' ').collect::<Vec<_>>())?;
        ensure!(said.status == 0, "`{line}` failed while the scene was set: {said:?}");
        Ok(said)
    }

    /// Takes a snapshot, and returns its id.
    pub(super) fn backup(&self) -> Result<String> {
        let said = self.run("-p default backup")?;
        Ok(said.json["snapshots"][0]["id"].as_str().context("no id")?.into())
    }

    /// Sends every profile to the repository, which is made if need be. Returns the first's id.
    pub(super) fn send(&self) -> Result<String> {
        if !self.user.home.join(REPOSITORY).exists() {
            self.run(&format!("repo init {REPOSITORY}"))?;
        }
        let said = self.run(&format!("backup --to {REPOSITORY}"))?;
        Ok(said.json["snapshots"][0]["id"].as_str().context("no id")?.into())
    }

    /// Begins a guard, and returns its token.
    pub(super) fn begin(&self) -> Result<String> {
        Ok(self.run("guard begin")?.json["token"].as_str().context("no token")?.into())
    }

    pub(super) fn wait_days(&self, days: u64) {
        self.user.minute.update(|minute| minute + days * 24 * 60);
    }

    fn read(&self) -> Result<Reading> {
        self.reader.read(&self.user.tree()?)
    }

    /// What the live home holds now.
    pub(super) fn live(&self) -> Result<BTreeSet<Item>> {
        Ok(self.read()?.holdings.live)
    }

    /// Lets something happen to the default profile's store. It is the last step of a scene.
    pub(super) fn accident(&mut self, happen: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.unharmed = Some(self.read()?);
        happen(&self.store())
    }

    pub(super) fn had_accident(&self) -> bool {
        self.unharmed.is_some()
    }

    /// What the user is owed before the command is given.
    pub(super) fn owed(&self) -> Result<Oracle<Item>> {
        let now = self.read()?;
        let before = &self.unharmed.as_ref().unwrap_or(&now).holdings;
        let mut oracle = Oracle::new(before);
        for item in &before.live {
            if !now.holdings.live.contains(item) || now.is_in_damaged_file(item) {
                oracle.damaged(item, &now.holdings);
            }
        }
        for item in now.holdings.live.difference(&before.live) {
            oracle.wrote(item);
            if item.part == Part::Damaged {
                oracle.to_replace(item);
            }
        }
        Ok(oracle)
    }
}

/// Opens a database that exists.
pub(super) fn open(file: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)
}

/// Commits a message at the pretend time, as Hermes would, and starts its session if need be.
pub(super) fn say(user: &User, db: &Connection, session: &str, text: &str) -> rusqlite::Result<()> {
    user.minute.update(|minute| minute + 1);
    let (now, uid) = (user.date().as_secs_f64(), format!("{:032x}", user.minute.get()));
    let transaction = db.unchecked_transaction()?;
    transaction.execute(
        "INSERT INTO sessions(id, source, started_at, message_count) VALUES (?, 'cli', ?, 1)
         ON CONFLICT(id) DO UPDATE SET message_count = message_count + 1",
        (session, now),
    )?;
    transaction.execute(
        "INSERT INTO messages(session_id, role, content, timestamp, message_uid)
         VALUES (?, 'user', ?, ?, ?)",
        (session, text, now, uid),
    )?;
    transaction.commit()
}
