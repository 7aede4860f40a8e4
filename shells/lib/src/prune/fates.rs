//! Looking into snapshots, to learn which may go. [`Prune`] decides; this answers.

use statekeep_core::World;
use statekeep_core::health::Verdict;
use statekeep_core::restore::prune::{Effect, Fate, Holdings, Later, Listed, Prune, Reply};
use statekeep_core::restore::retention::Retention;
use statekeep_core::restore::thin::Thinning;
use statekeep_hermes::files::{STORE, is_within};
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, ErrorKind, Result};

use super::{Judge, MONTH};
use crate::hermes::{self, compare, counts};
use crate::home::Home;
use crate::snapshot::loss::notes::{self, Standing};
use crate::snapshot::{Snapshot, find, holdings};

/// Which snapshots are wanted for their age and number.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Keep(Retention),
    Thin,
    /// The guard's, which also keeps for a month what an update has taken.
    Rotate(Retention),
}

impl Judge<'_> {
    /// The fate of each of these snapshots of `home`.
    pub(super) fn fates(
        &self,
        home: &Home,
        newest_first: &[Snapshot],
        rule: Rule,
    ) -> Result<Vec<Fate>> {
        let needed = (self.needed)(self.layout, home)?.runs;
        let notes = notes::all(home)?;
        let list = |snapshot: &Snapshot| {
            let mut listed = Listed::default();
            listed.age = self.age(snapshot.created);
            listed.pinned = snapshot.pinned;
            listed.needed = snapshot.run().is_some_and(|run| needed.contains(&run));
            for note in notes.iter().filter(|note| note.is_of(snapshot)) {
                listed.has_what_was_taken |=
                    matches!(rule, Rule::Rotate(_)) && listed.age < MONTH.as_secs();
                if note.standing == Standing::Open && note.subject == STORE {
                    listed.lost_messages = note.count;
                }
            }
            listed
        };
        let (listed, now) =
            (newest_first.iter().map(list).collect(), self.now.as_second().unsigned_abs());
        let machine = match rule {
            Rule::Keep(retention) | Rule::Rotate(retention) => Prune::new(retention, listed),
            Rule::Thin => Prune::thinning(Thinning::default(), now, listed),
        };
        let in_home = find::listing(home)?.snapshots;
        let fates = run(machine, &mut Shell { judge: self, home, listed: newest_first, in_home });
        self.progress.check()?;
        Ok(fates)
    }
}

struct Shell<'a> {
    judge: &'a Judge<'a>,
    home: &'a Home,
    listed: &'a [Snapshot],
    /// All that lie in the home, among which are those that undo restores.
    in_home: Vec<Snapshot>,
}

impl World<Prune> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or(Reply::Failed)
    }
}

impl Shell<'_> {
    fn attempt(&self, effect: Effect) -> Result<Reply> {
        self.judge.progress.report("Comparing snapshots", 0, 0)?;
        Ok(match effect {
            Effect::Survey(Later::Snapshot(at)) => {
                Reply::Holds(holdings::of_snapshot(&self.listed[at], self.judge.now)?)
            }
            Effect::Survey(_) => Reply::Holds(holdings::of_home(self.home, self.judge.now)?),
            Effect::Prove(at) => Reply::Holds(self.prove(&self.listed[at])?),
            Effect::CountLacking(at, later) if self.listed[at].held.is_some() => {
                Reply::Lacks(self.may_lack(&self.listed[at], later)?)
            }
            Effect::CountLacking(at, later) => {
                let store = match later {
                    Later::Snapshot(later) => self.listed[later].store(),
                    _ => self.home.store(),
                };
                let own = self.listed[at].store();
                Reply::Lacks(compare::behind(&store, &own)? + compare::blanked(&store, &own)?)
            }
            Effect::Weigh(at) => {
                Reply::Weighed(self.listed[at].shortfall(self.home, &self.in_home))
            }
        })
    }

    /// Fetching two stores each hour would cost more than keeping a snapshot too many.
    fn may_lack(&self, own: &Snapshot, later: Later) -> Result<u64> {
        let later = match later {
            Later::Snapshot(later) => self.listed[later].counts,
            _ => Some(counts::of_live(&self.home.store(), self.judge.progress)?),
        };
        let unknown = || Error::new(ErrorKind::Corrupt, "its messages were not counted");
        let (counts, later) = own.counts.zip(later).ok_or_else(unknown)?;
        Ok(counts.may_lack(later).max(own.has_note(self.home)?.into()))
    }

    fn prove(&self, snapshot: &Snapshot) -> Result<Holdings> {
        let progress = self.judge.progress;
        if let Some(held) = &snapshot.held
            && !held.faults(self.judge.reads_back, progress)?.is_empty()
        {
            return Err(Error::new(ErrorKind::Corrupt, "parts of it are missing or altered"));
        }
        let mut holdings = holdings::of_snapshot(snapshot, self.judge.now)?;
        if snapshot.held.is_some() {
            return Ok(holdings);
        }
        let verification = snapshot.verify(progress)?;
        holdings.history.take_if(|_| !verification.facts.is_good());
        for (name, file) in &mut holdings.files {
            if verification
                .altered
                .iter()
                .any(|altered| is_within(altered, name.trim_end_matches('/')))
            {
                file.entries = None;
            } else if file.is_database && file.entries.is_some() {
                let health = hermes::check_copy(&snapshot.path.join(name), Depth::Pages, progress)?;
                if let Verdict::Busy(_) = health.verdict {
                    return Err(health.refusal());
                }
                file.entries.take_if(|_| !health.verdict.is_fit());
            }
        }
        Ok(holdings)
    }
}
