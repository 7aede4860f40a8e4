//! Restoring a snapshot because a person asked. [`Restore`] decides; this performs.

mod diff;
mod files;
mod install;
pub(crate) mod renames;
pub(crate) mod stage;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::files::InstallFiles;
use statekeep_core::restore::manual::{Effect, Outcome, Reply, Restore};
use statekeep_core::{World, run};

pub use self::diff::Diff;
pub(crate) use self::install::Intent;
use crate::error::LastError;
use crate::health::{self, Depth};
use crate::journal::Journal;
use crate::replace::{self, Fingerprint};
use crate::snapshot::contents;
use crate::snapshot::take::Request;
use crate::sys::fs;
use crate::{Error, ErrorKind, Health, Home, Origin, Result, Root, Snapshot};

/// The name of our record in the journal.
pub(crate) const ENTRY: &str = "restore";

/// What a restore did.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// What it lost and brought back.
    #[serde(flatten)]
    pub diff: Diff,
    /// The id of the snapshot that undoes it.
    pub set_aside: String,
    /// The old store in that snapshot, if it was damaged. It cannot be restored, only salvaged.
    pub damaged_store: Option<PathBuf>,
    /// Whether the restored store passed a check. The restore has happened either way.
    pub verified: bool,
    /// That check, if it could run.
    pub store: Option<Health>,
    /// Files that were left out, and why.
    pub warnings: Vec<String>,
}

impl Root {
    /// Puts `home` back as `snapshot` has it, after keeping the present state as a snapshot.
    ///
    /// If anything would be lost, `confirm` is called first, and its error calls the restore off.
    /// [`Self::merge_snapshot`] brings history back without losing any.
    pub fn restore(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        mut confirm: impl FnMut(&Diff) -> Result<()>,
    ) -> Result<Restored> {
        let journal = self.lock_for_change()?;
        let mut shell = Shell::new(self, self.home(home.name())?, &journal);
        shell.asked = Some((snapshot, &mut confirm));
        let outcome = run(Restore::default(), &mut shell);
        shell.conclude(outcome)
    }
}

/// Goes on with a restore that was cut short, and says in a sentence what became of it.
pub(crate) fn resume(root: &Root, journal: &Journal, intent: Intent) -> (Outcome, Result<String>) {
    let what = format!("the restore of {} from {}", intent.profile, intent.snapshot.display());
    let home = root.place_of(&intent.profile);
    let mut shell = Shell { intent: Some(intent), ..Shell::new(root, home, journal) };
    let outcome = run(Restore::resume_from_journal(), &mut shell);
    if outcome == Outcome::Abandoned {
        let why = "the store has changed or is in use, and is left as it is";
        return (outcome, Ok(format!("dropped {what}: {why}")));
    }
    let sentence = |restored: Restored| {
        [vec![format!("finished {what}")], restored.warnings].concat().join("; ")
    };
    (outcome, shell.conclude(outcome).map(sentence))
}

type Confirm<'a> = &'a mut dyn FnMut(&Diff) -> Result<()>;

struct Shell<'a> {
    root: &'a Root,
    home: Home,
    journal: &'a Journal,
    /// What only a first run has.
    asked: Option<(&'a Snapshot, Confirm<'a>)>,
    basis: Option<Fingerprint>,
    /// The bytes of the other databases.
    present: BTreeMap<InsidePath, Fingerprint>,
    undo: PathBuf,
    intent: Option<Intent>,
    report: Restored,
    error: LastError,
}

impl World<Restore> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let failure = self.error.keep(error);
            let is_moving = self.journal.may_hold(replace::ENTRY);
            if is_moving { Reply::Unfinished(failure) } else { Reply::Failed(failure) }
        })
    }
}

impl<'a> Shell<'a> {
    fn new(root: &'a Root, home: Home, journal: &'a Journal) -> Self {
        let (report, error) = Default::default();
        Self {
            root,
            home,
            journal,
            asked: None,
            basis: None,
            present: BTreeMap::new(),
            undo: PathBuf::new(),
            intent: None,
            report,
            error,
        }
    }

    fn conclude(mut self, outcome: Outcome) -> Result<Restored> {
        match outcome {
            Outcome::Restored { verified } => Ok(Restored { verified, ..self.report }),
            Outcome::Unfinished(_) => Err(self.error.take().with_hint(
                "the restore is unfinished; put that right, then run `statekeep doctor --fix`",
            )),
            _ => Err(self.error.take()),
        }
    }

    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (root, home, journal, progress) =
            (self.root, &self.home, self.journal, self.root.progress());
        let out_of_turn = || Error::new(ErrorKind::Refused, "the restore lost its place");
        let (asked, intent) = (
            self.asked.as_mut().ok_or_else(out_of_turn),
            self.intent.as_ref().ok_or_else(out_of_turn),
        );
        match effect {
            Effect::VerifySnapshot => {
                let snapshot = asked?.0;
                let verification = snapshot.verify(progress)?;
                self.error.keep(snapshot.refusal(&verification));
                return Ok(Reply::Verified(verification.facts));
            }
            Effect::Examine => {
                crate::repair::recover(&home.store(), progress)?;
                self.basis = Some(Fingerprint::of(&home.store(), progress)?);
                let health = health::check(home.store(), Depth::Probe, progress)?;
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::Preview => {
                self.report.diff = root.diff(home, asked?.0)?;
                return Ok(if self.report.diff.loses_anything() {
                    Reply::WouldLose
                } else {
                    Reply::Done
                });
            }
            Effect::Ask => (asked?.1)(&self.report.diff)?,
            Effect::KeepPresent => {
                let snapshot = asked?.0;
                let (covering, store) = (&diff::touched(snapshot), snapshot.store());
                for file in covering.iter().filter(|file| contents::is_database(file)) {
                    if file.as_str() != contents::STORE {
                        let live = home.dir().join(file.as_str());
                        crate::repair::recover(&live, progress)?;
                        self.present.insert(file.clone(), Fingerprint::of(&live, progress)?);
                    }
                }
                let undo =
                    Request { covering, successor: Some(&store), ..Request::new(Origin::Restore) }
                        .take(root, home, journal)?;
                self.report.damaged_store = undo.is_damaged().then(|| undo.store());
                (self.report.set_aside, self.undo) = (undo.id, undo.path);
                return undo.verdict.map(Reply::Examined).ok_or_else(out_of_turn);
            }
            Effect::Stage => {
                let snapshot = asked?.0;
                let (written, warnings) = install::stage_files(root, home, snapshot)?;
                self.report.warnings = warnings;
                self.intent = Some(Intent {
                    profile: home.name().clone(),
                    snapshot: snapshot.path.clone(),
                    undo: self.undo.clone(),
                    basis: self.basis.take().ok_or_else(out_of_turn)?,
                    written,
                    removed: snapshot.manifest.absent().to_vec(),
                    present: std::mem::take(&mut self.present),
                });
            }
            Effect::Record => journal.record(ENTRY, intent?)?,
            Effect::Review => return intent?.review(root, home).map(Reply::Reviewed),
            Effect::InstallStore { already_kept } => {
                intent?.install_store(root, home, journal, already_kept)?
            }
            Effect::InstallFiles => {
                let start = match asked {
                    Ok(_) => InstallFiles::new,
                    Err(_) => InstallFiles::resume_from_journal,
                };
                self.report.warnings.extend(files::install(start, intent?, root, home, journal)?);
            }
            Effect::Clear => {
                // The record first: staged files without it are only litter.
                journal.clear(ENTRY)?;
                let staging = install::staging(home);
                fs::remove_tree(&staging)?;
                let _ = std::fs::remove_dir(fs::parent(&staging));
            }
            Effect::Confirm => {
                let health =
                    self.report.store.insert(health::check(home.store(), Depth::Pages, progress)?);
                return Ok(Reply::Examined(health.verdict));
            }
        }
        Ok(Reply::Done)
    }
}
