//! Restoring a snapshot because a person asked. [`Restore`] decides; this performs.

pub(crate) mod beside;
pub(crate) mod diff;
mod files;
mod install;
mod logins;
mod moved;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::World;
use statekeep_core::health::{Emptiness, Verdict};
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::files::InstallFiles;
use statekeep_core::restore::manual::{Effect, Outcome, Reply, Restore};
use statekeep_hermes::files::STORE;
use statekeep_hermes::manifest::{Origin, Scope};
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::replace::{self, Fingerprint};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Action, Depth, Error, ErrorKind, Health, Result, db};

pub use self::diff::Diff;
pub(crate) use self::install::RestoreRecord;
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::snapshot::Snapshot;
use crate::snapshot::loss;
use crate::snapshot::take::Request;
use crate::{health, repair};

/// The name of our record in the journal.
pub(crate) const ENTRY: &str = "restore";

/// How to restore.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// Put the snapshot's logins in the place of the live ones, although they may be spent.
    pub old_logins: bool,
}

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
    /// Whether a check found the restored rows sound; an index may still need a repair. The restore
    /// has happened either way.
    pub verified: bool,
    /// That check, if it could run.
    pub store: Option<Health>,
    /// The processes that have the store open, and remember what is gone until they are restarted.
    pub restart: Option<String>,
    /// Files that were left out, and why.
    pub warnings: Vec<String>,
}

pub(crate) fn restore<'a>(
    locked: Locked<'a>,
    home: &Home,
    snapshot: &'a Snapshot,
    options: RestoreOptions,
    confirm: Confirm<'a>,
) -> Result<Restored> {
    let mut shell = Shell::new(locked, locked.layout.home(home.name())?);
    (shell.asked, shell.options) = (Some((snapshot, confirm)), options);
    let outcome = run(Restore::default(), &mut shell);
    shell.conclude(outcome)
}

/// Fails as busy if a running Hermes stands in the way.
pub(crate) fn admit(layout: &Layout, home: &Home, snapshot: &Snapshot) -> Result<()> {
    for file in diff::covered(snapshot) {
        let (live, older) = (home.dir().join(file.as_str()), snapshot.file(file));
        if file.as_str() == STORE {
            beside::admit(layout, &live, &older, beside::NewerChats::Go)?;
        } else if snapshot.has_good_database(file) {
            beside::admit_database(layout, &home.store(), &live, &older)?;
        }
    }
    Ok(())
}

/// Goes on with a restore that was cut short, and says in a sentence what became of it.
pub(crate) fn resume(locked: Locked<'_>, record: RestoreRecord) -> (Outcome, Result<String>) {
    let what = format!("the restore of {} from {}", record.profile, record.snapshot.display());
    let home = locked.layout.place_of(&record.profile);
    let mut shell = Shell { record: Some(record), ..Shell::new(locked, home) };
    let outcome = run(Restore::resume_from_journal(), &mut shell);
    if outcome == Outcome::Abandoned {
        let why = "the store has changed or is in use, and is left as it is";
        return (outcome, Ok(format!("dropped {what}: {why}")));
    }
    let sentence = |restored: Restored| {
        let restart = Vec::from_iter(restored.restart.map(|who| format!("restart {who}")));
        [vec![format!("finished {what}")], restart, restored.warnings].concat().join("; ")
    };
    (outcome, shell.conclude(outcome).map(sentence))
}

type Confirm<'a> = &'a mut dyn FnMut(&Diff) -> Result<()>;

struct Shell<'a> {
    locked: Locked<'a>,
    home: Home,
    /// What only a first run has.
    asked: Option<(&'a Snapshot, Confirm<'a>)>,
    options: RestoreOptions,
    basis: Option<Fingerprint>,
    /// The bytes of the other databases.
    present: BTreeMap<InsidePath, Fingerprint>,
    undo: PathBuf,
    record: Option<RestoreRecord>,
    report: Restored,
    error: LastError,
}

impl World<Restore> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let failure = self.error.keep(error);
            let is_moving = self.locked.journal.may_hold(replace::ENTRY);
            if is_moving { Reply::Unfinished(failure) } else { Reply::Failed(failure) }
        })
    }
}

impl<'a> Shell<'a> {
    fn new(locked: Locked<'a>, home: Home) -> Self {
        let (report, error) = Default::default();
        Self {
            locked,
            home,
            asked: None,
            options: RestoreOptions::default(),
            basis: None,
            present: BTreeMap::new(),
            undo: PathBuf::new(),
            record: None,
            report,
            error,
        }
    }

    fn conclude(mut self, outcome: Outcome) -> Result<Restored> {
        match outcome {
            Outcome::Restored { verified } => {
                // A note that stays is put right by the next look.
                let _ = loss::forget_mended(self.locked.layout, &self.home);
                Ok(Restored { verified, ..self.report })
            }
            Outcome::Unfinished(_) => Err(self.error.take().with_remedy(
                "the restore is unfinished; put that right, then run `{}`",
                Action::Fix,
            )),
            _ => Err(self.error.take()),
        }
    }

    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (home, locked @ Locked { journal, progress, .. }) = (&self.home, self.locked);
        let out_of_turn = || Error::new(ErrorKind::Refused, "the restore lost its place");
        let (asked, record) = (
            self.asked.as_mut().ok_or_else(out_of_turn),
            self.record.as_ref().ok_or_else(out_of_turn),
        );
        let is_beside_store = asked.as_ref().is_ok_and(|(snapshot, _)| {
            snapshot.scope == Scope::Part
                && diff::covered(snapshot).all(|file| file.as_str() != STORE)
        });
        match effect {
            Effect::VerifySnapshot => {
                let snapshot = asked?.0;
                let verification = snapshot.verify(progress)?;
                self.error.keep(snapshot.refusal(&verification));
                return Ok(Reply::Verified(verification.facts));
            }
            // The state of the store is of no concern to a restore that leaves it alone.
            Effect::Examine | Effect::Confirm if is_beside_store => {
                self.basis = Some(Fingerprint::default());
                return Ok(Reply::Examined(Verdict::Empty(Emptiness::Absent)));
            }
            Effect::Examine => {
                repair::recover(&home.store(), progress)?;
                self.basis = Some(Fingerprint::of(&home.store(), progress)?);
                let health = health::check(home.store(), Depth::Probe, progress)?;
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::Preview => {
                let snapshot = asked?.0;
                admit(locked.layout, home, snapshot)?;
                self.report.diff = diff::of(home, snapshot, self.options, progress)?;
                return Ok(if self.report.diff.loses_anything() {
                    Reply::WouldLose
                } else {
                    Reply::Done
                });
            }
            Effect::Ask => (asked?.1)(&self.report.diff)?,
            Effect::KeepPresent => {
                let snapshot = asked?.0;
                let (covering, store) = (&self.report.diff.touched, snapshot.store());
                for file in covering.iter().filter(|file| file.as_str() != STORE) {
                    let live = home.dir().join(file.as_str());
                    let goes = !snapshot.manifest.files.contains_key(file) && live.is_file();
                    if snapshot.manifest.is_database(file) || (goes && db::has_header(&live)?) {
                        repair::recover(&live, progress)?;
                        self.present.insert(file.clone(), Fingerprint::of(&live, progress)?);
                    }
                }
                let restored_ms = Some(snapshot.age_key().0);
                let mut request =
                    Request { covering, restored_ms, ..Request::new(Origin::Restore) };
                if is_beside_store {
                    request.scope = Scope::Part;
                } else {
                    request.successor = Some(&store);
                }
                let undo = request.take(locked, home)?;
                self.report.damaged_store = undo.is_damaged().then(|| undo.store());
                (self.report.set_aside, self.undo) = (undo.id, undo.path);
                return undo.verdict.map(Reply::Examined).ok_or_else(out_of_turn);
            }
            Effect::Stage => {
                let snapshot = asked?.0;
                let touched = &self.report.diff.touched;
                let (written, mut warnings) =
                    install::stage_files(locked, home, snapshot, touched)?;
                let moved = moved::of(locked.layout, home, snapshot);
                let missing = tree::Missing::of(home, snapshot, moved.as_ref(), &mut warnings)?;
                let removed =
                    snapshot.manifest.absent().iter().filter(|file| touched.contains(file));
                self.report.warnings = warnings;
                self.record = Some(RestoreRecord {
                    profile: home.name().clone(),
                    snapshot: snapshot.path.clone(),
                    undo: self.undo.clone(),
                    basis: self.basis.take().ok_or_else(out_of_turn)?,
                    written,
                    removed: removed.cloned().collect(),
                    databases: Some(self.present.keys().cloned().collect()),
                    missing,
                    present: std::mem::take(&mut self.present),
                    old_logins: self.options.old_logins,
                });
            }
            Effect::Record => journal.record(ENTRY, record?)?,
            Effect::Review => return record?.review(home, progress).map(Reply::Reviewed),
            Effect::InstallStore { already_kept } => {
                self.report.restart = record?.install_store(locked, home, already_kept)?
            }
            Effect::InstallFiles => {
                let start = match asked {
                    Ok(_) => InstallFiles::new,
                    Err(_) => InstallFiles::resume_from_journal,
                };
                self.report.warnings.extend(files::install(start, record?, locked, home)?);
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
