//! Looking into snapshots, to learn which may go. [`Prune`] decides; this answers.

use jiff::Timestamp;
use statekeep_core::World;
use statekeep_core::health::Verdict;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::prune::{
    Effect, Fate, File, History, Holdings, Later, Listed, Prune, Reply,
};
use statekeep_core::restore::retention::Retention;
use statekeep_hermes::files::{self, STORE};
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, ErrorKind, Result};

use super::{Judge, entries};
use crate::hermes::{self, compare};
use crate::home::Home;
use crate::snapshot::{Snapshot, contents, find};

impl Judge<'_> {
    /// The fate of each of these snapshots of `home`.
    pub(super) fn fates(
        &self,
        home: &Home,
        newest_first: &[Snapshot],
        retention: Retention,
    ) -> Result<Vec<Fate>> {
        let needed = (self.needed)(self.layout, home)?.runs;
        let list = |snapshot: &Snapshot| {
            let mut listed = Listed::default();
            listed.age = self.age(snapshot.created);
            listed.pinned = snapshot.pinned;
            listed.needed = snapshot.run().is_some_and(|run| needed.contains(&run));
            listed
        };
        let machine = Prune::new(retention, newest_first.iter().map(list).collect());
        let in_home = find::listing(home, None)?.snapshots;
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
                Reply::Holds(survey(&self.listed[at], self.judge.now)?)
            }
            Effect::Survey(_) => Reply::Holds(self.survey_home()?),
            Effect::Prove(at) => Reply::Holds(self.prove(&self.listed[at])?),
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

    /// Its plain files. A live database is no copy of anything.
    fn survey_home(&self) -> Result<Holdings> {
        let mut holdings = Holdings::default();
        let files = contents::present(self.home.dir())?.0;
        for file in files.iter().filter(|file| !files::is_database(file)) {
            holdings
                .files
                .insert(file.to_string(), describe(self.home.dir(), file, self.judge.now)?);
        }
        Ok(holdings)
    }

    fn prove(&self, snapshot: &Snapshot) -> Result<Holdings> {
        let progress = self.judge.progress;
        let (mut holdings, verification) =
            (survey(snapshot, self.judge.now)?, snapshot.verify(progress)?);
        holdings.history.take_if(|_| !verification.facts.is_good());
        for (name, file) in &mut holdings.files {
            if verification.altered.contains(name) {
                file.entries = None;
            } else if file.is_database {
                let path = snapshot.path.join(name);
                let health = hermes::check_copy(&path, Depth::Pages, progress)?;
                if let Verdict::Busy(_) = health.verdict {
                    return Err(health.refusal());
                }
                file.entries.take_if(|_| !health.verdict.is_fit());
            }
        }
        Ok(holdings)
    }
}

fn survey(snapshot: &Snapshot, now: Timestamp) -> Result<Holdings> {
    let mut holdings = Holdings::default();
    if snapshot.looks_good() {
        let history = holdings.history.insert(History::default());
        history.messages = snapshot.counts.map_or(0, |counts| counts.messages);
        history.has_rows = snapshot.has_rows();
    }
    let files = snapshot.manifest.files.keys().filter(|file| file.as_str() != STORE);
    for file in files.filter(|file| files::is_restored(file)) {
        holdings.files.insert(file.to_string(), describe(&snapshot.path, file, now)?);
    }
    Ok(holdings)
}

fn describe(dir: &std::path::Path, path: &InsidePath, now: Timestamp) -> Result<File> {
    let mut file = File::default();
    file.is_database = files::is_database(path);
    file.entries = match entries::of(dir, path, now) {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => None,
        // It is sound as far as anyone knows, with rows that we cannot count.
        Err(error) if error.kind() == ErrorKind::Sql => Some(Default::default()),
        entries => Some(entries?),
    };
    Ok(file)
}
