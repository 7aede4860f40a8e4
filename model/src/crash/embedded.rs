//! The example `notes` under every kill and power cut: a program that embeds the store.
//!
//! Its threads make their calls in another order each time, so only the faults are tried that one
//! recorded run can show. What it had answered by each call is owed after a fault at that call.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::fault::{Fault, Trouble, Twin};
use super::recorder::Recorder;
use super::trace::{self, Action, Call, Fate, Setting};
use super::user::User;

/// The service, in a folder of its own.
pub struct Service {
    binary: PathBuf,
    user: User,
}

/// What the faults of one run did.
#[derive(Debug, Default)]
pub struct Survey {
    /// How many were tried.
    pub faults: usize,
    /// How often the run synced its WAL.
    pub wal_syncs: usize,
    /// Each one after which a note was lost or invented, or the service did not start.
    pub failures: Vec<String>,
}

impl Service {
    /// It has no store yet.
    pub fn new(binary: &Path) -> Result<Self> {
        Ok(Self { binary: binary.into(), user: User::new(binary)? })
    }

    /// Its store.
    pub fn store(&self) -> PathBuf {
        self.user.home.join("notes.db")
    }

    fn command(&self, release: &str, requests: &[String]) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg(self.store()).arg(release).args(requests).env_clear().stdin(Stdio::null());
        command
    }

    /// Runs it undisturbed, and returns the lines of its answers.
    pub fn ask(&self, release: &str, requests: &[String]) -> Result<BTreeSet<String>> {
        let ended = self.command(release, requests).output()?;
        ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        Ok(String::from_utf8(ended.stdout)?
            .lines()
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect())
    }

    fn notes(&self) -> Result<BTreeSet<String>> {
        self.ask("2", &["list".into()])
    }

    /// Runs release 2 with `requests`, and restarts it after each fault.
    ///
    /// It must then have the notes from before or those from after; or if it only adds, any of the
    /// new ones, with all that it had answered.
    pub fn survey(&self, requests: &[String], twin: Option<Twin>) -> Result<Survey> {
        let (home, start) = (&self.user.home, self.user.tree()?);
        let before = self.notes()?;
        start.write(home)?;

        let answers = self.user.scratch().join("answers");
        let (mut recorder, mut answered) = (Recorder::new(home)?, Vec::new());
        let mut watcher = |call: &Call| {
            answered.push(answers.metadata()?.len() as usize);
            if twin.is_some_and(|twin| twin.swallows(call)) {
                recorder.instead_of(call);
                return Ok(Fate::Swallow);
            }
            recorder.before(call).map(|()| Fate::Proceed)
        };
        let mut command = self.command("2", requests);
        command.stdout(File::create(&answers)?).stderr(Stdio::null());
        let setting =
            Setting { home, scratch: self.user.scratch(), date: self.user.date(), seed: 0 };
        ensure!(
            trace::run(command, &setting, Some(&mut watcher))? == 0,
            "the undisturbed run fails"
        );
        let ((calls, disk), answers) = (recorder.finish()?, fs::read_to_string(&answers)?);
        ensure!(disk.after_kill(calls.len()) == self.user.tree()?, "the record misses a change");
        let after = self.notes()?;

        let is_wal_sync =
            |it: &&Call| it.action == Action::Sync && it.path.ends_with("notes.db-wal");
        let mut survey =
            Survey { wal_syncs: calls.iter().filter(is_wal_sync).count(), ..Survey::default() };
        let mut seen = HashMap::new();
        for fault in Fault::all(&calls) {
            let tree = match fault.trouble {
                Trouble::Kill => disk.after_kill(fault.call),
                Trouble::PowerCut(seed) => disk.after_power_cut(fault.call, seed),
                _ => continue,
            };
            survey.faults += 1;
            let notes = seen.entry(tree.hash()).or_insert_with(|| {
                tree.write(home)?;
                self.notes()
            });
            let answered =
                &answers[..answered.get(fault.call).map_or(answers.len(), |length| *length)];
            let wrong = match notes {
                Ok(notes) => misjudged(notes, [&before, &after], answered),
                Err(error) => Some(error.to_string()),
            };
            survey.failures.extend(wrong.map(|wrong| format!("{fault}: {wrong}")));
        }
        Ok(survey)
    }
}

fn misjudged(
    notes: &BTreeSet<String>,
    [before, after]: [&BTreeSet<String>; 2],
    answered: &str,
) -> Option<String> {
    let has = |key: &str| notes.iter().any(|note| note.split(' ').next() == Some(key));
    let is_lost = |line: &&str| match line.split_once(' ') {
        Some(("added", key)) => !has(key),
        Some(("renamed", _)) => notes != after,
        _ => false,
    };
    if let Some(line) = answered.lines().find(is_lost) {
        return Some(format!("lost what it had answered: {line}"));
    }
    let is_between = before.is_subset(notes) && notes.is_subset(after);
    (!is_between && notes != before && notes != after).then(|| format!("it has {notes:?}"))
}
