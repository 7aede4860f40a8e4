//! Proving that a snapshot would restore.

use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::health::{Emptiness, Verdict};
use statekeep_core::restore::SnapshotFacts;
use statekeep_hermes::files::STORE;
use statekeep_hermes::manifest::Scope;
use statekeep_sqlite::db::copy;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, Depth, Error, ErrorKind, Health, Progress, Result};

use super::Snapshot;
use crate::hermes;

/// What a fresh look at a snapshot found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether it would restore.
    pub ok: bool,
    /// Why not: files that are missing or altered, and damage to the store.
    pub problems: Vec<String>,
    /// The state of its store.
    pub store: Health,
    #[serde(skip)]
    pub(crate) facts: SnapshotFacts,
    /// The files that are missing or altered.
    #[serde(skip)]
    pub(crate) altered: Vec<String>,
}

impl Snapshot {
    /// Compares every file with the manifest, and checks every page of the store.
    ///
    /// Of one in a repository, it reads back every part. Those that are as they were written hold the
    /// bytes that were checked then.
    pub fn verify(&self, progress: &Progress) -> Result<Verification> {
        if let (Some(held), Some(verdict)) = (&self.held, self.verdict) {
            return Ok(self.conclude(
                held.faults(true, progress)?,
                Vec::new(),
                Health::recorded(&self.store(), verdict),
            ));
        }
        let record = self.manifest.statekeep.as_ref();
        let folder = fs::resolve(&self.path)?;
        let (mut problems, mut altered) = (Vec::new(), Vec::new());
        for (file, size) in &self.manifest.files {
            let path = self.file(file);
            let is_altered = || -> Result<bool> {
                let Some(record) = record else { return Ok(false) };
                Ok(record.blake3.get(file) != Some(&copy::hash(&path, progress)?))
            };
            let problem = match fs::metadata(&path)?.filter(|found| found.is_file()) {
                None => Some(format!("{file} is missing")),
                Some(_) if !fs::resolve(&path)?.starts_with(&folder) => {
                    Some(format!("{file} is a link out of the snapshot"))
                }
                Some(found) if found.len() != *size => {
                    Some(format!("{file} has {} bytes, not {size}", found.len()))
                }
                Some(_) => is_altered()?.then(|| format!("{file} has changed since it was taken")),
            };
            altered.extend(problem.is_some().then(|| file.to_string()));
            problems.extend(problem);
        }
        let is_listed = self.manifest.files.keys().any(|file| file.as_str() == STORE);
        if !is_listed && self.scope == Scope::Part {
            let none = Health::recorded(&self.store(), Verdict::Empty(Emptiness::Absent));
            return Ok(self.conclude(problems, altered, none));
        }
        if !is_listed && fs::exists(&self.store())? {
            problems.push(format!("{STORE} is not in the manifest"));
        }
        // Every snapshot of a sound store is one file, so a log with content is someone's later write.
        if self.looks_good() && copy::footprint(&self.store())? > fs::size(&self.store())? {
            problems.push(format!("{STORE} has been written to since it was taken"));
        }

        let store = hermes::check_copy(&self.store(), Depth::Pages, progress)?;
        if let Verdict::Busy(_) = store.verdict {
            return Err(store.refusal());
        }
        Ok(self.conclude(problems, altered, store))
    }

    fn conclude(
        &self,
        mut problems: Vec<String>,
        altered: Vec<String>,
        store: Health,
    ) -> Verification {
        let facts =
            SnapshotFacts { run: self.run(), intact: problems.is_empty(), verdict: store.verdict };
        if !store.verdict.is_fit() {
            problems.push(format!("{STORE} is {}", store.verdict));
        }
        Verification { ok: facts.is_restorable(), problems, store, facts, altered }
    }

    /// The path of its store, if a fresh look finds the snapshot good.
    pub(crate) fn store_if_good(&self, progress: &Progress) -> Result<Option<PathBuf>> {
        Ok(self.verify(progress)?.facts.is_good().then(|| self.store()))
    }

    /// The path of its store, if it has one. It fails unless the snapshot would restore.
    pub(crate) fn verified_store(&self, progress: &Progress) -> Result<Option<PathBuf>> {
        let verification = self.verify(progress)?;
        if !verification.ok {
            return Err(self.refusal(&verification));
        }
        Ok(fs::exists(&self.store())?.then(|| self.store()))
    }

    /// The error of an operation that a failed verification rules out.
    pub(crate) fn refusal(&self, verification: &Verification) -> Error {
        let message = format!("this snapshot cannot be used: {}", verification.problems.join("; "));
        let salvage = Action::Salvage("found.db".into());
        Error::new(ErrorKind::Corrupt, message).at(&self.path).with_advice(
            Advice::new("use another snapshot, or run `{}`", salvage)
                .aimed_at(None, Some(&self.store())),
        )
    }
}
