//! Putting right the other files that an update broke. [`Guard`] decides, as for the store.

use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::health::repair::Repair;
use statekeep_core::health::{Emptiness, Verdict};
use statekeep_core::restore::guard::{Effect, Guard, Outcome, Reply};
use statekeep_core::restore::{InsidePath, SnapshotFacts, Ticket};
use statekeep_core::{Failure, World};
use statekeep_hermes::{files, settings};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, Health, Result};

use crate::health;
use crate::home::Home;
use crate::locked::Locked;
use crate::repair::{self, Filler};
use crate::restore::{self, RestoreOptions};
use crate::snapshot::Snapshot;

/// A database other than the store, or some plain files, that the update broke.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Mended {
    /// Their paths in the home.
    pub files: Vec<String>,
    /// The database as the update left it. Plain files were emptied, or no longer parsed.
    pub found: Option<Health>,
    /// What happened to the disk.
    pub outcome: Outcome,
    /// The file or the folder in which what the update left is kept.
    pub set_aside: Option<PathBuf>,
    /// How many rows a repair took from this run's snapshot, without any later edit.
    pub rows_from_snapshot: u64,
    /// What went wrong on the way, if anything did.
    pub problem: Option<String>,
}

impl Mended {
    /// Whether the guard stays open for these files. It does not for a database that was only
    /// locked, since a plugin may keep one so for as long as it runs.
    pub fn is_worth_retrying(&self) -> bool {
        let is_displaced = self.found.as_ref().is_some_and(|it| it.is_displaced);
        self.outcome.is_worth_retrying_file(self.found.as_ref().map(|it| it.verdict), is_displaced)
    }
}

pub(super) struct Job<'a> {
    pub(super) locked: Locked<'a>,
    pub(super) home: &'a Home,
    pub(super) snapshot: &'a Snapshot,
    pub(super) ticket: Ticket,
}

impl Job<'_> {
    /// Looks at each database and each file of settings. A file that is gone may have been meant to go.
    pub(super) fn run(&self) -> Result<Vec<Mended>> {
        let databases =
            self.snapshot.manifest.statekeep.iter().flat_map(|record| &record.databases);
        let mut all = Vec::new();
        for (file, _) in databases.filter(|(_, before)| before.verdict == Verdict::Ok) {
            all.push(self.mend(vec![file.clone()], true, fs::exists(&self.live(file))?));
        }
        let (mut broken, mut unread) = (Vec::new(), Vec::new());
        for file in self.snapshot.manifest.files.keys() {
            match self.is_broken(file) {
                Ok(false) => {}
                Ok(true) => broken.push(file.clone()),
                Err(_) => unread.push(file.clone()),
            }
        }
        all.extend([broken, unread].map(|files| self.mend(files, false, true)));
        all.retain(|one| one.outcome != Outcome::Untouched);
        Ok(all)
    }

    fn mend(&self, files: Vec<InsidePath>, is_database: bool, had_rows: bool) -> Mended {
        let (found, set_aside, rows_from_snapshot, problem) = Default::default();
        let names = files.iter().map(ToString::to_string).collect();
        let report = Mended {
            files: names,
            outcome: Outcome::Untouched,
            found,
            set_aside,
            rows_from_snapshot,
            problem,
        };
        let mut shell = Shell {
            job: self,
            database: files.first().filter(|_| is_database),
            files: &files,
            report,
        };
        let outcome = run(Guard::new(Ticket { had_rows, sequence: 0, ..self.ticket }), &mut shell);
        Mended { outcome, ..shell.report }
    }

    fn live(&self, file: &InsidePath) -> PathBuf {
        self.home.dir().join(file.as_str())
    }

    fn is_broken(&self, file: &InsidePath) -> Result<bool> {
        let is_watched = files::is_restored(file) && settings::is_meant_to_stay(file.as_str());
        if !is_watched || self.snapshot.manifest.is_database(file) {
            return Ok(false);
        }
        let bytes =
            || Ok(self.snapshot.read_file(file)?.zip(fs::read(&self.live(file), fs::JSON_LIMIT)?));
        match bytes() {
            Ok(Some((before, now))) => {
                Ok(before != now && settings::is_broken(file.as_str(), &before, &now))
            }
            Err(error) if Error::is_obstacle(&error) => Err(error),
            _ => Ok(false),
        }
    }
}

struct Shell<'a> {
    job: &'a Job<'a>,
    files: &'a [InsidePath],
    /// The one file, if that is a database.
    database: Option<&'a InsidePath>,
    report: Mended,
}

impl World<Guard> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            self.report.problem = Some(error.to_string());
            Reply::Failed(error.failure())
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let Job { locked: locked @ Locked { layout, progress, .. }, home, snapshot, .. } =
            *self.job;
        let part = || snapshot.part(|file| self.files.contains(file), layout, progress);
        match (effect, self.database) {
            (Effect::Examine | Effect::Confirm, Some(file)) => {
                let health = health::check(self.job.live(file), Depth::Pages, progress)?;
                let verdict = health.verdict;
                self.report.found.get_or_insert(health);
                return Ok(Reply::Examined(verdict));
            }
            (Effect::Examine | Effect::Confirm, None) => {
                let broken = self.files.iter().map(|file| self.job.is_broken(file));
                let broken = broken.collect::<Result<Vec<_>>>()?;
                // They go back together, so one that is sound by now must not be among them.
                if broken.contains(&true) && broken.contains(&false) {
                    return Ok(Reply::Failed(Failure::Busy));
                }
                return Ok(Reply::Examined(if broken.contains(&true) {
                    Verdict::Empty(Emptiness::Abandoned)
                } else {
                    Verdict::Ok
                }));
            }
            // A plugin may keep its database locked for as long as it runs.
            (Effect::Wait, _) => return Ok(Reply::Failed(Failure::Busy)),
            (Effect::CompareHistory, _) => return Ok(Reply::Uncompared(0)),
            (Effect::VerifySnapshot, _) => {
                // They were sound when these bytes were copied.
                let facts = part()?.verify(progress)?.facts;
                return Ok(Reply::Verified(SnapshotFacts { verdict: Verdict::Ok, ..facts }));
            }
            (Effect::Repair, Some(file)) => {
                let own = part()?.verify(progress)?.ok.then(|| snapshot.file(file));
                match repair::repair(
                    locked,
                    Repair::before_restoring(),
                    &self.job.live(file),
                    Filler::Only(own.as_deref()),
                ) {
                    Ok(repaired) if repaired.set_aside.is_some() => {
                        self.report.rows_from_snapshot =
                            repaired.salvage.map_or(0, |it| it.rows_from_snapshot());
                        self.report.set_aside = repaired.set_aside;
                    }
                    Err(error) if !error.is_about_content() => return Err(error),
                    _ => {}
                }
            }
            (Effect::Restore(_), _) => {
                let restored = restore::restore(
                    locked,
                    home,
                    &part()?,
                    RestoreOptions { old_logins: true },
                    &mut |_| Ok(()),
                )?;
                self.report.set_aside = Some(fs::parent(&snapshot.path).join(restored.set_aside));
            }
            (Effect::Repair | Effect::Merge | Effect::AddNewer, _) => {}
        }
        Ok(Reply::Done)
    }
}
