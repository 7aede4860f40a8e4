//! Adding another store's history to a profile's. [`Merge`] decides; this performs.

mod apply;
pub(crate) mod compare;
pub(crate) mod conversation;
pub(crate) mod import;
mod plan;
pub(crate) mod undone;

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::restore::merge::{Effect, Merge, Outcome, Reply, Work};
use statekeep_core::{Holders, Machine, Step, World, advance};

pub use self::compare::{ConversationSurplus, Surplus};
use self::plan::Plan;
use crate::error::{At, LastError};
use crate::health::{self, Depth, Sharing};
use crate::journal::Journal;
use crate::replace::{Assured, Fingerprint, Replacement, Workspace};
use crate::restore::stage;
use crate::snapshot::take::Request;
use crate::sqlite::{self, copy};
use crate::sys::fs;
use crate::sys::holders::{self, Sighting};
use crate::{Error, ErrorKind, Home, Origin, ProfileName, Result, Root, Snapshot, salvage, search};

/// How to merge or import.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// Report what would be added, and change nothing.
    pub dry_run: bool,
}

/// What a merge did, or in a dry run would do.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The history that was added.
    pub added: Surplus,
    /// How many of the store's own messages got new ids, to keep their conversations in order.
    pub renumbered: u64,
    /// The id of the snapshot that undoes it.
    pub set_aside: Option<String>,
    /// Search indexes that need a tokenizer we lack, and were left for Hermes to rebuild.
    pub stale_indexes: Vec<String>,
}

impl Root {
    /// Adds the history in the SQLite file `source`, which is only read, to the store of `home`.
    ///
    /// It snapshots first, writes all or nothing, and adds nothing the second time. If messages
    /// must be renumbered and a process has the store open, it fails as busy.
    pub fn merge(
        &self,
        home: &Home,
        source: impl AsRef<Path>,
        options: MergeOptions,
    ) -> Result<Merged> {
        let source = source.as_ref();
        source.metadata().at(source)?;
        self.run_merge(home, Job::new(source), options)
    }

    /// As [`Self::merge`], from a snapshot, which is verified first.
    pub fn merge_snapshot(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        options: MergeOptions,
    ) -> Result<Merged> {
        let verification = snapshot.verify(self.progress())?;
        if !verification.ok {
            return Err(snapshot.refusal(&verification));
        }
        if !fs::exists(&snapshot.store())? {
            return Ok(Merged::default());
        }
        self.run_merge(home, Job::of_snapshot(&snapshot.store(), snapshot), options)
    }

    /// As [`Self::merge`], from JSON Lines that we or Hermes exported. A bad record stops it before
    /// anything is written, with an error that names the line.
    pub fn import(
        &self,
        home: &Home,
        export: impl AsRef<Path>,
        options: MergeOptions,
    ) -> Result<Merged> {
        let (export, store) = (export.as_ref(), home.store());
        export.metadata().at(export)?;
        let health = health::check(&store, Depth::Probe, self.progress())?;
        if !health.verdict.rows_are_sound() {
            let error = health.refusal();
            // We never make up Hermes's schema.
            return Err(if error.kind() == ErrorKind::NotFound {
                error.with_hint("start Hermes once, so that it makes the store")
            } else {
                error
            });
        }
        let journal = (!options.dry_run).then(|| self.lock_for_change()).transpose()?;
        let scratch = Scratch::new(&store, "import", journal.as_ref())?;
        import::to_store(export, &store, &scratch.file(), self.progress())?;
        Job::new(&scratch.file()).run(self, home, journal.as_ref())
    }

    fn run_merge(&self, home: &Home, job: Job<'_>, options: MergeOptions) -> Result<Merged> {
        let journal = if options.dry_run { None } else { Some(self.lock_for_change()?) };
        job.run(self, &self.home(home.name())?, journal.as_ref())
    }
}

/// Room for one database: beside the store, or in a dry run outside the home.
enum Scratch<'a> {
    Beside(Workspace<'a>),
    Outside(tempfile::TempDir),
}

impl<'a> Scratch<'a> {
    fn new(store: &Path, purpose: &str, journal: Option<&'a Journal>) -> Result<Self> {
        match journal {
            Some(journal) => Workspace::beside(store, purpose, journal).map(Self::Beside),
            None => tempfile::tempdir().map(Self::Outside).at(&std::env::temp_dir()),
        }
    }

    fn file(&self) -> PathBuf {
        match self {
            Self::Beside(workspace) => workspace.file("source.db"),
            Self::Outside(dir) => dir.path().join("source.db"),
        }
    }
}

pub(crate) struct Job<'a> {
    source: &'a Path,
    /// The profile that the source was a store of, if that is known.
    taken_of: Option<&'a ProfileName>,
    /// Only messages with a higher id are taken.
    pub(crate) after: i64,
    /// Whether a snapshot already holds the store as it is.
    pub(crate) already_kept: bool,
    /// The `runtime_epoch` that the store must not end below.
    pub(crate) epoch: Option<i64>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(source: &'a Path) -> Self {
        Self { source, taken_of: None, after: i64::MIN, already_kept: false, epoch: None }
    }

    pub(crate) fn of_snapshot(store: &'a Path, snapshot: &'a Snapshot) -> Self {
        Self { taken_of: snapshot.taken_of(), ..Self::new(store) }
    }

    /// Without the root's lock it is a dry run, which stops before the first effect that writes.
    pub(crate) fn run(
        &self,
        root: &Root,
        home: &Home,
        journal: Option<&Journal>,
    ) -> Result<Merged> {
        let mut shell = Shell {
            job: self,
            root,
            home,
            journal,
            source: self.source.into(),
            scratch: None,
            sighting: Sighting::default(),
            basis: None,
            report: Merged::default(),
            error: LastError::default(),
        };
        let mut machine = Merge::default();
        let outcome = loop {
            if journal.is_none()
                && matches!(machine.step(), Step::Do(Effect::Snapshot | Effect::Adopt))
            {
                shell.plan()?;
                return Ok(shell.report);
            }
            if let Some(outcome) = advance(&mut machine, &mut shell) {
                break outcome;
            }
        };
        match outcome {
            Outcome::Merged => {
                // A note that stays costs only a snapshot too many.
                let _ = crate::snapshot::rollback::forget_mended(home);
                Ok(shell.report)
            }
            Outcome::NothingNew => Ok(shell.report),
            Outcome::MustWait => {
                let message = format!(
                    "messages must be renumbered to stay in order, and it is in use by {}",
                    shell.sighting
                );
                Err(Error::new(ErrorKind::Busy, message)
                    .at(&home.store())
                    .with_hint("stop Hermes, then run this command again"))
            }
            Outcome::BadSource | Outcome::BadTarget | Outcome::Failed(_) => Err(shell.error.take()),
        }
    }
}

struct Shell<'a> {
    job: &'a Job<'a>,
    root: &'a Root,
    home: &'a Home,
    journal: Option<&'a Journal>,
    /// What is read: the job's source, or a mended copy of it in `scratch`.
    source: PathBuf,
    scratch: Option<Scratch<'a>>,
    sighting: Sighting,
    /// The bytes of a store that was found empty.
    basis: Option<Fingerprint>,
    report: Merged,
    error: LastError,
}

impl World<Merge> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(&self.home.store()))))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (store, progress) = (self.home.store(), self.root.progress());
        let journal =
            self.journal.ok_or_else(|| Error::new(ErrorKind::Refused, "a dry run changes nothing"));
        match effect {
            // Both deeply: an index that lacks rows would hide them from the comparison.
            Effect::ExamineSource => {
                let health = health::examine(&self.source, Sharing::Still, Depth::Deep, progress)?;
                let refusal = health.refusal();
                self.error.keep(match health.is_trouble() {
                    true => refusal.with_hint("make a sound copy with `statekeep db salvage FILE --output NEW`, and merge that"),
                    false => refusal,
                });
                let has_history = || {
                    conversation::has_history(&compare::pair(Path::new(""), &self.source)?, "other")
                };
                if health.verdict == crate::Verdict::Ok && !sqlite::checked_reads(has_history)? {
                    return Err(Error::new(
                        ErrorKind::Invalid,
                        "it has no sessions and messages, so it is not a Hermes store",
                    )
                    .at(&self.source));
                }
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::MendSource => {
                let mended =
                    self.scratch.insert(Scratch::new(&store, "mend", self.journal)?).file();
                salvage::salvage(&self.source, &mended, &salvage::Donors::default(), progress)?;
                self.source = mended;
            }
            Effect::ExamineTarget => {
                if journal.is_ok() {
                    crate::repair::recover(&store, progress)?;
                }
                // An empty store is small, so this costs nothing where it matters.
                self.basis = (fs::size(&store)? < 1 << 20)
                    .then(|| Fingerprint::of(&store, progress))
                    .transpose()?;
                let health = health::check(&store, Depth::Deep, progress)?;
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::Plan => {
                let work = self.plan()?;
                self.sighting = holders::of_store(&store);
                return Ok(Reply::Planned(
                    work,
                    self.sighting.holders(self.root.assumes_stopped()),
                ));
            }
            Effect::Snapshot if self.job.already_kept => {}
            Effect::Snapshot => {
                self.report.set_aside =
                    Some(Request::new(Origin::Merge).take(self.root, self.home, journal?)?.id)
            }
            Effect::Apply { may_renumber } => self.apply(may_renumber, journal?)?,
            Effect::Adopt => self.adopt(journal?)?,
        }
        Ok(Reply::Done)
    }

    fn plan(&mut self) -> Result<Work> {
        let plan = sqlite::checked_reads(|| {
            let db = compare::pair(&self.home.store(), &self.source)?;
            Plan::make(&db, self.job.after, self.root.progress())
        })?;
        let work = plan.work();
        (self.report.added, self.report.renumbered) = (plan.added, plan.renumbered);
        Ok(work)
    }

    fn apply(&mut self, may_renumber: bool, journal: &Journal) -> Result<()> {
        let (job, store, progress) = (self.job, self.home.store(), self.root.progress());
        let workspace = Workspace::beside(&store, "merge", journal)?;
        let renamed = workspace.file("source.db");
        let renames = crate::restore::renames::since(self.root, self.home, job.taken_of)?;
        let source = if renames.is_empty() {
            &self.source
        } else {
            copy::consistent(&self.source, &renamed, progress)?;
            renames.apply_to_store(&renamed)?;
            &renamed
        };

        let in_use =
            holders::of_store(&store).holders(self.root.assumes_stopped()) != Holders::None;
        let mut db = sqlite::open_read_write(&store)?;
        if may_renumber {
            // Whoever has opened it since we looked now keeps us out, and we keep out later comers.
            db.execute_batch("PRAGMA main.locking_mode = EXCLUSIVE")?;
        }
        conversation::attach(&db, source)?;
        let report = &mut self.report;
        sqlite::within_patience(&mut db, in_use, progress, |db| {
            let plan = Plan::make(db, job.after, progress)?;
            if plan.work() == Work::Renumbers && !may_renumber {
                return Err(Error::new(
                    ErrorKind::Busy,
                    "it changed while the merge was being planned; nothing was merged",
                ));
            }
            report.stale_indexes = search::detach_foreign(db)?;
            // A live gateway owns its routes, and would write ours out again.
            apply::apply(db, &plan, (!in_use).then_some(self.home.dir()), progress)?;
            if job.epoch > crate::snapshot::counts::epoch(db)? {
                stage::set_epoch(db, job.epoch)?;
            }
            (report.added, report.renumbered) = (plan.added, plan.renumbered);
            Ok(())
        })
    }

    fn adopt(&mut self, journal: &Journal) -> Result<()> {
        self.plan()?;
        let store = self.home.store();
        let basis = self
            .basis
            .take()
            .ok_or_else(|| Error::new(ErrorKind::Busy, "it changed while it was being checked"))?;
        let workspace = Workspace::beside(&store, "merge", journal)?;
        let staged = workspace.file("state.db");
        stage::store(self.root, self.home, &self.source, self.job.taken_of, &staged)?;
        let home = self.home.dir().into();
        let replacement =
            Replacement { store, home, staged: Some(staged), basis, reason: "merge".into() };
        replacement.perform(self.root, journal, Assured::default()).map(drop)
    }
}
