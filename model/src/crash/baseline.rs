//! The undisturbed run of a scene, which every disturbed one is measured against.
//!
//! It is not taken on trust. The oracle judges it first, by what the scene's user was owed and
//! asked for.

use std::collections::BTreeSet;

use anyhow::Result;

use super::disk::Disk;
use super::fault::Twin;
use super::job::Job;
use super::reading::{Fact, Item, LITTER, PENDING, Reader, Reading};
use super::recorder::Recorder;
use super::scenes::Scene;
use super::stage::{Mode, Stage};
use super::trace::{Call, Fate};
use super::tree::Tree;
use super::user::{LOSS, Said, User};
use super::verdict::{Kind, Violation, at, require};
use crate::oracle::{Breach, Oracle, Wrong};

pub(super) struct Baseline {
    pub user: User,
    pub reader: Reader,
    pub job: Job,
    pub twin: Option<Twin>,
    /// Whether there is any damage for a command to report.
    pub has_damage: bool,
    /// The home, and the pretend time, when the command is given.
    pub tree: Tree,
    pub minute: u64,
    pub start: Reading,
    pub end: Reading,
    pub said: Said,
    pub calls: Vec<Call>,
    pub disk: Disk,
    /// What is owed if the command is never given.
    pub unasked: Oracle<Item>,
    /// What is owed once it is.
    pub asked: Oracle<Item>,
    /// What the accident has cost even undisturbed.
    pub lost: Vec<Item>,
}

impl Baseline {
    pub(super) fn record(
        user: User,
        scene: &Scene,
        mode: Mode,
        twin: Option<Twin>,
    ) -> Result<Self> {
        let reader = Reader::new(user.scratch());
        let mut stage = Stage::new(&user, &reader, mode)?;
        let job = (scene.set)(&mut stage)?;
        let (unasked, has_damage) = (stage.owed()?, stage.had_accident() || job.does_harm());
        let (tree, minute) = (user.tree()?, user.minute.get());

        // The order in which a folder lists its entries must be that of the later runs.
        tree.write(&user.home)?;
        let mut recorder = Recorder::new(&user.home)?;
        let mut watcher = |call: &Call| {
            if twin.is_some_and(|twin| twin.swallows(call)) {
                recorder.instead_of(call);
                return Ok(Fate::Swallow);
            }
            recorder.before(call).map(|()| Fate::Proceed)
        };
        let said = user.run_with(&job.words, Some(&mut watcher))?;
        let (calls, disk) = recorder.finish()?;
        let after = user.tree()?;
        anyhow::ensure!(disk.after_kill(calls.len()) == after, "the record misses a change");

        let (start, end) = (reader.read(&tree)?, reader.read(&after)?);
        let mut asked = unasked.clone();
        job.ask(&mut asked, &start, [&start, &end]);
        Ok(Self {
            user,
            reader,
            job,
            twin,
            has_damage,
            tree,
            minute,
            start,
            end,
            said,
            calls,
            disk,
            unasked,
            asked,
            lost: Vec::new(),
        })
    }

    /// Judges the undisturbed run. A loss that it reports is then no longer held against others.
    pub(super) fn judge(&mut self) -> Result<(), Violation> {
        let end = &self.end.holdings;
        require(
            self.end.torn_snapshots.is_empty(),
            Kind::TornSnapshot,
            &self.end.torn_snapshots.join("; "),
        )?;
        let is_told = self.job.is_lossy && self.said.status == LOSS;
        while is_told && let Err(Breach { wrong, item }) = self.asked.check_ok(end) {
            match wrong {
                Wrong::Missing | Wrong::Unwanted => self.lost.push(item.clone()),
                Wrong::Invented if is_labelled_remnant(&item, &self.asked) => {}
                _ => break,
            }
            self.asked.allow(&item);
        }
        at("undisturbed", self.asked.check_ok(end))?;
        require(is_told || self.said.status == 0, Kind::BadExit, "the undisturbed run fails")?;
        let is_bad = |line: &&String| {
            ["broken", "disagrees", PENDING, LITTER].iter().any(|it| line.contains(it))
        };
        let is_new = |line: &&String| self.has_damage || !self.start.shape.contains(*line);
        match self.end.shape.iter().filter(is_new).find(is_bad) {
            Some(line) => Err(Violation::new(Kind::Unfinished, format!("{line}, undisturbed"))),
            None => Ok(()),
        }
    }

    /// What must hold as soon as the command reports success. Tidying up may still be to do.
    pub(super) fn check_success(&self, now: &Reading) -> Result<(), Violation> {
        at("after it reported success", self.asked.check_ok(&now.holdings))?;
        let mut tidied = now.clone();
        tidied.shape.retain(|line| line != PENDING && line != LITTER);
        self.check_shape(&tidied)
    }

    /// Whether all that is no data has ended as it does undisturbed.
    pub(super) fn check_shape(&self, now: &Reading) -> Result<(), Violation> {
        // Snapshots that were taken since have other ids in every run.
        let shape = |reading: &Reading| -> BTreeSet<String> {
            let old = reading.snapshots.intersection(&self.start.snapshots);
            let old = old.map(|_| "a snapshot from before").zip(1..);
            reading.shape.iter().cloned().chain(old.map(|(it, n)| format!("{it} ({n})"))).collect()
        };
        let (found, wanted) = (shape(now), shape(&self.end));
        let extra = found.difference(&wanted).map(|line| format!("unlike undisturbed: {line}"));
        let lacking = wanted.difference(&found).map(|line| format!("only undisturbed: {line}"));
        extra.chain(lacking).next().map_or(Ok(()), |it| Err(Violation::new(Kind::Unfinished, it)))
    }
}

/// Whether a salvage made this row of what was left of a real one, and says so in the row.
fn is_labelled_remnant(item: &Fact, oracle: &Oracle<Item>) -> bool {
    let Some((start, _)) = item.text.split_once("[statekeep: the rest") else { return false };
    oracle.items().any(|real| real.is_beside(item) && real.text.starts_with(start.trim_end()))
}
