//! Two ways of looking for a violation: random histories, and every order of two commands.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};

use statekeep_core::profile::Outcome;

use super::event::{Accident, Event, history};
use super::guarantees::{Guarantee, Violation};
use super::scene::{Scene, Twin};
use crate::disk::Fault;
use crate::profile::AnyEffect;
use crate::stores::Mark;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reached {
    Store(Mark),
    Profile(AnyEffect),
    ProfileEnded(Outcome),
    Fault(Fault),
    Accident(Accident),
    PowerCut,
    Lock,
    ClockJump,
}

/// How often each effect, outcome and fault was reached.
#[derive(Debug, Default)]
pub struct Coverage(HashMap<Reached, u64>);

impl Coverage {
    pub(super) fn note(&mut self, reached: Reached) {
        *self.0.entry(reached).or_default() += 1;
    }

    /// The counts, under names such as `Guard Restore` and `Guard ends Merged`.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for (reached, count) in &self.0 {
            let words = |value: &dyn fmt::Debug, joint: &str| {
                let debug = format!("{value:?}");
                debug
                    .split(|c: char| !c.is_ascii_alphanumeric())
                    .take(2)
                    .collect::<Vec<_>>()
                    .join(joint)
            };
            let name = match reached {
                Reached::Store(Mark::Ended(ended)) => words(ended, " ends "),
                Reached::Store(mark) => words(mark, " "),
                Reached::Profile(effect) => words(effect, " "),
                Reached::ProfileEnded(outcome) => {
                    words(&format_args!("Profile {outcome:?}"), " ends ")
                }
                other => format!("{other:?}"),
            };
            *counts.entry(name).or_default() += count;
        }
        counts
    }
}

/// A history that breaks a guarantee, cut down to the events that it needs.
#[derive(Debug)]
pub struct Failure {
    /// The seed of the history that it was cut from, if it was a random one.
    pub seed: Option<u64>,
    /// What was broken.
    pub violation: Violation,
    /// The events. After the last, every process is ended and all advice is followed.
    pub trace: Vec<Event>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}: {}", self.violation.0, self.violation.1)?;
        self.trace.iter().try_for_each(|event| writeln!(f, "  {event:?}"))?;
        self.seed.map_or(Ok(()), |seed| {
            write!(f, "replay: STATEKEEP_SEED={seed} cargo test -p statekeep-model whole_homes")
        })
    }
}

fn outcome(start: &Scene, events: &[Event], coverage: &mut Coverage) -> Result<(), Violation> {
    let mut scene = start.clone();
    events.iter().try_for_each(|event| scene.play(*event, coverage))?;
    scene.settle(coverage)
}

/// Plays the history of each seed, and stops at the first that breaks a guarantee.
///
/// A twin may break several; only the one named with it counts.
pub fn simulate(
    seeds: impl IntoIterator<Item = u64>,
    twin: Option<(Twin, Guarantee)>,
) -> Result<Coverage, Failure> {
    let (twin, sought) = twin.unzip();
    let (start, mut coverage) = (Scene::new(twin), Coverage::default());
    for seed in seeds {
        let mut trace = history(seed);
        let Err(violation) = outcome(&start, &trace, &mut coverage) else { continue };
        if sought.is_some_and(|sought| sought != violation.0) {
            continue;
        }
        let mut fails = |events: &[Event]| outcome(&start, events, &mut coverage) == Err(violation);
        while let Some(simpler) = simplifications(&trace).into_iter().find(|events| fails(events)) {
            trace = simpler;
        }
        return Err(Failure { seed: Some(seed), violation, trace });
    }
    Ok(coverage)
}

/// The history less one or two events, or with one fault taken out.
fn simplifications(events: &[Event]) -> Vec<Vec<Event>> {
    let mut simpler = Vec::new();
    for at in (0..events.len()).rev() {
        let without =
            |count: usize| [&events[..at], events.get(at + count..).unwrap_or_default()].concat();
        simpler.extend([without(2), without(1)]);
        if let Event::RunInto(slot, ..) | Event::PowerCut(slot, _) = events[at] {
            simpler.push([&events[..at], &[Event::Run(slot, u8::MAX)], &events[at + 1..]].concat());
        }
    }
    simpler
}

/// Plays `setup`, which starts two commands, and then visits every state that any order of their
/// effects reaches, with one kill or power cut inside any disk operation. From each state in which
/// both have ended it checks that all work finishes. Returns how many states there are.
pub fn exhaust(setup: &[Event], twin: Option<Twin>) -> Result<usize, Failure> {
    let (coverage, hasher) = (&mut Coverage::default(), RandomState::new());
    let (mut seen, mut pending) =
        (HashSet::new(), vec![(Scene::new(twin), false, setup.to_vec(), 0)]);
    while let Some((mut scene, has_crashed, trace, played)) = pending.pop() {
        let fail = |violation| Failure { seed: None, violation, trace: trace.clone() };
        let running =
            |scene: &Scene| (0..2).filter(|slot| scene.is_running(*slot)).collect::<Vec<_>>();
        trace[played..].iter().try_for_each(|event| scene.play(*event, coverage)).map_err(fail)?;
        if !seen.insert(hasher.hash_one((&scene, has_crashed))) {
            continue;
        }
        if running(&scene).is_empty() {
            scene.settle(coverage).map_err(fail)?;
            continue;
        }
        for slot in running(&scene) {
            let mut moves = vec![(Event::Run(slot, 1), has_crashed)];
            if !has_crashed {
                let mut ahead = scene.clone();
                ahead.play(Event::Run(slot, 1), coverage).map_err(fail)?;
                for after in 0..(ahead.disk.operations() - scene.disk.operations()) as u8 {
                    moves.extend(
                        [Event::RunInto(slot, Fault::Killed, after), Event::PowerCut(slot, after)]
                            .map(|crash| (crash, true)),
                    );
                }
            }
            pending.extend(moves.into_iter().map(|(event, crashed)| {
                (scene.clone(), crashed, [&trace[..], &[event]].concat(), trace.len())
            }));
        }
    }
    Ok(seen.len())
}
