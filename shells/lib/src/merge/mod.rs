//! Adding another store's history to a profile's. [`Merge`] decides; this performs.

mod archive;
mod columns;
mod dependants;
mod import;
mod messages;
mod plan;
mod sessions;
pub(crate) mod sources;
pub(crate) mod transcripts;
pub(crate) mod undone;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::health::Verdict;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::join::{Rewrites, Source};
use statekeep_core::restore::merge::{Effect, Merge, Outcome, Reply, Work};
use statekeep_core::{Holders, Machine, Step, World};
use statekeep_hermes::manifest::Origin;
use statekeep_sqlite::db::{self, copy};
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::replace::{Assured, Fingerprint, Replacement, Workspace};
use statekeep_sqlite::search::nul;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::holders::{self, HolderScan};
use statekeep_sqlite::traced::advance;
use statekeep_sqlite::{Action, Advice, Depth, Error, ErrorKind, Progress, Result, salvage};

use self::plan::MergePlan;
use self::sources::Scratch;
use crate::hermes::chats::{self, Release};
use crate::hermes::compare::{self, Surplus};
use crate::hermes::{self, Hermes, conversation, counts};
use crate::home::{Home, Layout};
use crate::identity::renames;
use crate::locked::Locked;
use crate::snapshot::take::Request;
use crate::snapshot::{Snapshot, loss, rollback, stage};
use crate::{health, repair};

/// How to merge or import.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// Report what would be added, and change nothing.
    pub dry_run: bool,
    /// Merge what can be salvaged of a damaged file.
    pub salvage: bool,
}

/// What a merge did, or in a dry run would do.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The history that was added.
    pub added: Surplus,
    /// How many of the store's own messages got new ids, to keep their conversations in order.
    pub renumbered: u64,
    /// How many of its own sessions changed: they gained messages, or follow the other's edits, pins or ends.
    pub updated: u64,
    /// How many of its own messages the model is no longer given, since the other had compacted,
    /// undone or retried them.
    pub hidden: u64,
    /// How many of the other's messages were not added: they have been retried or compressed away
    /// here since, or are hidden there and this store's release cannot hide one.
    pub left_out: u64,
    /// The sessions that follow a rewrite.
    #[serde(skip)]
    pub(crate) rewritten: Vec<String>,
    /// The processes that have the store open, if a conversation that they may remember has changed.
    pub restart: Option<String>,
    /// The id of the snapshot that undoes it.
    pub set_aside: Option<String>,
    /// Search indexes that only Hermes's own SQLite can get right, and are left for it to rebuild.
    pub stale_indexes: Vec<String>,
    /// If Hermes would delete some of it again for its age: the command that stops that.
    pub stop_pruning: Option<String>,
    /// The other profiles that a zip has stores of.
    pub other_profiles: Vec<ProfileName>,
    /// Whether the salvage of a damaged source lacked any of its rows.
    pub source_was_partial: bool,
}

impl Merged {
    fn count(&mut self, plan: MergePlan) {
        let MergePlan { added, renumbered, updated, hidden, left_out, rewritten, .. } = plan;
        (self.added, self.renumbered, self.updated) = (added, renumbered, updated);
        (self.hidden, self.left_out, self.rewritten) = (hidden, left_out, rewritten);
    }
}

pub(crate) struct Job<'a> {
    source: &'a Path,
    /// What its user knows the source as.
    named: &'a Path,
    pub(crate) rewrites: Rewrites,
    /// The profile that the source was a store of, if that is known.
    taken_of: Option<&'a ProfileName>,
    pub(crate) origin: Source,
    /// When the source was current, in Unix seconds, if more than its messages shows that.
    pub(crate) current_at: Option<f64>,
    /// Only messages with a higher id are taken.
    pub(crate) after: i64,
    /// Whether a snapshot already holds the store as it is.
    pub(crate) already_kept: bool,
    /// If there are any, only these sessions are taken.
    pub(crate) sessions: &'a [String],
    /// The `runtime_epoch` that the store must not end below.
    pub(crate) epoch: Option<i64>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(source: &'a Path) -> Self {
        Self {
            source,
            named: source,
            rewrites: Rewrites::Followed,
            taken_of: None,
            origin: Source::Unknown,
            current_at: None,
            after: i64::MIN,
            already_kept: false,
            epoch: None,
            sessions: &[],
        }
    }

    pub(crate) fn of_snapshot(store: &'a Path, snapshot: &'a Snapshot, home: &Home) -> Self {
        let is_of_this_root =
            |it: &statekeep_hermes::manifest::Source| home.dir().starts_with(&it.root);
        let is_own = match snapshot.destination {
            None => snapshot.path.starts_with(home.dir()),
            Some(_) => {
                snapshot.source.as_ref().is_some_and(is_of_this_root)
                    && snapshot.taken_of() == Some(home.name())
            }
        };
        let origin = if is_own { Source::Snapshot } else { Source::Unknown };
        let current_at = Some(snapshot.age_key().0 as f64 / 1000.0);
        Self { taken_of: snapshot.taken_of(), origin, current_at, ..Self::new(store) }
    }

    /// Without the root's lock it is a dry run, which stops before the first effect that writes.
    pub(crate) fn run(
        &self,
        layout: &Layout,
        home: &Home,
        journal: Option<&Journal>,
        progress: &Progress,
    ) -> Result<Merged> {
        let mut shell = Shell {
            job: self,
            layout,
            home,
            journal,
            progress,
            source: self.source.into(),
            scratch: None,
            scan: HolderScan::default(),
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
                let _ = rollback::forget_mended(layout, home);
                let _ = loss::forget_mended(layout, home);
                Ok(shell.report)
            }
            Outcome::NothingNew => Ok(shell.report),
            Outcome::MustWait => {
                let message = format!(
                    "messages must be renumbered to stay in order, and it is in use by {}",
                    shell.scan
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
    layout: &'a Layout,
    home: &'a Home,
    journal: Option<&'a Journal>,
    progress: &'a Progress,
    /// What is read: the job's source, or a mended copy of it in `scratch`.
    source: PathBuf,
    scratch: Option<Scratch<'a>>,
    scan: HolderScan,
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
        let (store, progress) = (self.home.store(), self.progress);
        let locked = self.journal.map(|journal| Locked { layout: self.layout, journal, progress });
        let locked =
            locked.ok_or_else(|| Error::new(ErrorKind::Refused, "a dry run changes nothing"));
        match effect {
            // Both deeply: an index that lacks rows would hide them from the comparison.
            Effect::ExamineSource => {
                let health = hermes::check_copy(&self.source, Depth::Deep, progress)?;
                let refusal = health.refusal();
                self.error.keep(if health.is_trouble() {
                    let salvage = Action::MergeSalvaged(self.job.named.display().to_string());
                    refusal.with_advice(
                        Advice::new("`{}` takes what is left of it", salvage)
                            .aimed_at(Some(self.home.name()), None),
                    )
                } else {
                    refusal
                });
                let has_history = || {
                    conversation::has_history(
                        &compare::pair(Path::new(""), &self.source, progress)?,
                        "other",
                    )
                };
                if health.verdict == Verdict::Ok && !checked_reads(has_history)? {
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
                salvage::salvage(&self.source, &mended, &Hermes, progress)?;
                self.source = mended;
            }
            Effect::ExamineTarget => {
                if locked.is_ok() {
                    repair::recover(&store, progress)?;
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
                self.scan = holders::of_store(&store);
                return Ok(Reply::Planned(
                    work,
                    self.scan.holders_assuming(self.layout.assume_stopped),
                ));
            }
            Effect::Snapshot if self.job.already_kept => {}
            Effect::Snapshot => {
                self.report.set_aside =
                    Some(Request::new(Origin::Merge).take(locked?, self.home)?.id)
            }
            Effect::Apply { may_renumber } => self.apply(may_renumber, locked?)?,
            Effect::Adopt => self.adopt(locked?)?,
        }
        Ok(Reply::Done)
    }

    fn plan(&mut self) -> Result<Work> {
        let plan = db::giving_way(&self.home.store(), self.progress, |store, progress| {
            checked_reads(|| {
                MergePlan::make(&compare::pair(store, &self.source, progress)?, self.job, progress)
            })
        })?;
        let work = plan.work();
        let cutoff = chats::pruning(self.home, Release::Present)
            .map(|it| it.cutoff(Timestamp::now().as_second()));
        let is_old =
            cutoff.zip(plan.added.first_at).is_some_and(|(cutoff, time)| time < cutoff as f64);
        self.report.stop_pruning = is_old.then(|| chats::keep_command(self.home));
        self.report.count(plan);
        Ok(work)
    }

    fn apply(&mut self, may_renumber: bool, locked: Locked<'_>) -> Result<()> {
        let (job, store, progress) = (self.job, self.home.store(), self.progress);
        let workspace = Workspace::beside(&store, "merge", locked.journal)?;
        let renamed = workspace.file("source.db");
        let renames = renames::since(self.layout, self.home, job.taken_of, progress)?;
        let source = if renames.is_empty() {
            &self.source
        } else {
            copy::consistent(&self.source, &renamed, progress)?;
            renames.apply_to_store(&renamed)?;
            &renamed
        };

        let scan = holders::of_store(&store);
        let in_use = scan.holders_assuming(self.layout.assume_stopped) != Holders::None;
        let mut db = db::open_read_write(&store)?;
        if may_renumber {
            // Whoever has opened it since we looked now keeps us out, and we keep out later comers.
            db.execute_batch("PRAGMA main.locking_mode = EXCLUSIVE")?;
        }
        let mut rule = nul::of_rows(&db, &Hermes, progress)?;
        // An older or a newer state of this very store was written by the same SQLite.
        if rule.is_none() && job.origin != Source::Unknown {
            rule = nul::of_rows(&db::open_source(source)?, &Hermes, progress)?;
        }
        conversation::attach(&db, source)?;
        let report = &mut self.report;
        db::within_patience(&mut db, in_use, progress, |db| {
            let plan = MergePlan::make(db, job, progress)?;
            if plan.work() == Work::Renumbers && !may_renumber {
                return Err(Error::new(
                    ErrorKind::Busy,
                    "it changed while the merge was being planned; nothing was merged",
                ));
            }
            report.stale_indexes = hermes::search::detach_foreign(db)?;
            // Sessions first: the search triggers ask a message's session whether to index it.
            sessions::add_new(db)?;
            let write = || messages::write(db, &plan, progress);
            report.stale_indexes.extend(nul::write_rows(
                db,
                &Hermes,
                rule,
                messages::WRITTEN,
                write,
            )?);
            sessions::follow(db)?;
            dependants::add(db)?;
            // A live gateway owns its routes, and would write ours out again.
            if !in_use {
                dependants::add_routes(db, self.home.dir())?;
            }
            if job.epoch > counts::epoch(db)? {
                stage::set_epoch(db, job.epoch)?;
            }
            report.restart = (in_use && plan.updated > 0).then(|| scan.to_string());
            report.count(plan);
            Ok(())
        })
    }

    fn adopt(&mut self, locked: Locked<'_>) -> Result<()> {
        self.plan()?;
        let store = self.home.store();
        if !self.job.sessions.is_empty() {
            let error =
                Error::new(ErrorKind::Refused, "there is no store to add a conversation to");
            return Err(error.with_hint("start Hermes once, or restore the whole snapshot"));
        }
        let basis = self
            .basis
            .take()
            .ok_or_else(|| Error::new(ErrorKind::Busy, "it changed while it was being checked"))?;
        let workspace = Workspace::beside(&store, "merge", locked.journal)?;
        let staged = workspace.file("state.db");
        stage::store(locked, self.home, &self.source, self.job.taken_of, &staged)?;
        dependants::drop_queued(&staged)?;
        let home = self.home.dir().into();
        let replacement =
            Replacement { store, home, staged: Some(staged), basis, reason: "merge".into() };
        replacement.perform(locked.tools(), Assured::default()).map(drop)
    }
}
