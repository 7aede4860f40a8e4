//! The machines, given any reply to any effect.

use std::fmt::Debug;

use statekeep_core::health::open::{self, Access, Locks, Open};
use statekeep_core::health::repair::{self, Diagnosis, Repair, Rung, Tolerance};
use statekeep_core::health::replace::{self, Likeness, Replace, Successor};
use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
use statekeep_core::profile::{
    self, Create, Folder, Gateway, GuardedWrite, Identity, Options, Retire, Sighting, Standing,
    Survey, WriteEffect,
};
use statekeep_core::restore::files::{self, InstallFiles};
use statekeep_core::restore::guard::{self, Guard};
use statekeep_core::restore::manual::{self, Restore};
use statekeep_core::restore::merge::{self, Merge, Work};
use statekeep_core::restore::newer::{self, AddNewer};
use statekeep_core::restore::snapshot::{self, TakeSnapshot};
use statekeep_core::restore::{Lineage, RunId, Ticket};
use statekeep_core::{Failure, Holders, Machine, Step};

/// Choices, read from the input.
struct Dice<'a>(std::slice::Iter<'a, u8>);

impl Dice<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[usize::from(*self.0.next().unwrap_or(&0)) % choices.len()].clone()
    }

    /// One of the replies that `all` makes.
    fn one<T: Clone, const N: usize>(&mut self, all: impl FnOnce(&mut Self) -> [T; N]) -> T {
        let choices = all(self);
        self.pick(&choices)
    }

    fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    fn failure(&mut self) -> Failure {
        self.pick(&[Failure::Busy, Failure::Error])
    }

    fn holders(&mut self) -> Holders {
        self.pick(&[Holders::None, Holders::Some, Holders::Unknown])
    }

    fn verdict(&mut self) -> Verdict {
        use Emptiness::*;
        self.one(|dice| {
            [
                Verdict::Ok,
                Verdict::Busy(dice.pick(&[
                    Obstacle::Locked,
                    Obstacle::Io,
                    Obstacle::NeedsRecovery,
                ])),
                Verdict::Empty(dice.pick(&[Absent, NoSchema, BeingCreated, Abandoned])),
                Verdict::Corrupt(dice.pick(&Damage::ALL)),
            ]
        })
    }

    fn sighting(&mut self) -> Sighting {
        let folder = self.pick(&[Folder::Absent, Folder::Shell, Folder::Stray, Folder::Profile]);
        Sighting { folder, tombstone: self.flag() }
    }

    fn profile_reply(&mut self) -> profile::Reply {
        use profile::Reply::*;
        self.one(|dice| {
            let survey = Survey {
                subject: dice.sighting(),
                target: dice.sighting(),
                standing: dice.pick(&[
                    Standing::Fresh,
                    Standing::Begun,
                    Standing::Moved,
                    Standing::Blocked,
                ]),
                strangers: dice.holders(),
                collisions: dice.flag(),
                homes: dice.pick(&[0, 1, 2]),
            };
            let gateway = dice.pick(&[Gateway::Stopped, Gateway::Listening, Gateway::Deaf]);
            [
                Done,
                Surveyed(survey),
                Seen(survey.subject),
                Held(survey.strangers),
                Found(gateway),
                RoutesLeft(survey.collisions),
                Failed(dice.failure()),
            ]
        })
    }

    /// Runs a machine until it or the input ends, and returns each effect with its reply.
    fn drive<M>(
        &mut self,
        mut machine: M,
        reply: impl Fn(&mut Self) -> M::Reply,
    ) -> Vec<(M::Effect, M::Reply)>
    where
        M: Machine<Reply: Clone> + Clone + PartialEq + Debug,
    {
        let mut trace = Vec::new();
        while self.0.len() > 0 {
            let (before, reply) = (machine.clone(), reply(self));
            machine.resume(reply.clone());
            match before.step() {
                Step::Do(effect) => trace.push((effect, reply)),
                Step::Finish(_) => assert_eq!(machine, before, "it went on after its end"),
            }
        }
        trace
    }
}

/// No machine panics or outlives its end, and none takes a harmful step without its warrant.
pub fn check(input: &[u8]) {
    let dice = &mut Dice(input.iter());
    dice.pick(&[
        opening as fn(&mut Dice<'_>),
        replacing,
        repairing,
        profiles,
        restoring,
        finishing,
    ])(dice);
}

fn opening(dice: &mut Dice<'_>) {
    use open::{Effect, Reply::*};
    let access = dice.pick(&[Access::Read, Access::Write, Access::WriteAndHeal]);
    let trace = dice.drive(Open::new(access), |dice| {
        dice.one(|dice| {
            [Done, Probed { verdict: dice.verdict(), has_wal: dice.flag() }, Failed(dice.failure())]
        })
    });
    for (at, (effect, _)) in trace.iter().enumerate() {
        let holds = |locks| trace[..at].contains(&(Effect::Lock(locks), Done));
        assert!(access != Access::Read || matches!(effect, Effect::Probe | Effect::Connect));
        if *effect == Effect::Quarantine {
            let is_unheld = matches!(
                trace[at - 1].1,
                Probed { verdict: Verdict::Empty(Emptiness::Abandoned | Emptiness::Absent), .. }
            );
            assert!(is_unheld && holds(Locks::RootAndCreation));
        }
        assert!(
            *effect != Effect::Create || holds(Locks::Creation) || holds(Locks::RootAndCreation)
        );
    }
}

fn replacing(dice: &mut Dice<'_>) {
    use replace::{Effect, Reply::*};
    let machine = Replace::new(dice.pick(&[Successor::Staged, Successor::Nothing]), false);
    let trace = dice.drive(machine, |dice| {
        let likeness = dice.pick(&[Likeness::Same, Likeness::LessSidecars, Likeness::Changed]);
        dice.one(|dice| {
            [
                Done,
                Locked,
                Checked(dice.verdict()),
                Unopenable(dice.holders()),
                Compared(likeness),
                Failed(dice.failure()),
            ]
        })
    });
    for (at, (effect, _)) in trace.iter().enumerate() {
        let moves = matches!(effect, Effect::RemoveSidecars | Effect::MoveIn | Effect::RemoveStore);
        assert!(!moves || trace[..at].contains(&(Effect::Seize, Unopenable(Holders::None))));
        assert!(
            !(moves || *effect == Effect::InstallInPlace)
                || trace[..at].contains(&(Effect::Keep, Done))
        );
    }
}

fn repairing(dice: &mut Dice<'_>) {
    use repair::{Effect, Reply::*};
    let machine = Repair::new(dice.pick(&[Tolerance::Lossless, Tolerance::BestEffort]));
    let trace = dice.drive(machine, |dice| {
        let diagnosis = Diagnosis {
            verdict: dice.verdict(),
            search_rebuildable: dice.flag(),
            named_as_store: dice.flag(),
        };
        dice.one(|dice| {
            [Done, Examined(diagnosis), Lossy, NothingLeft, Defeated, Failed(dice.failure())]
        })
    });
    for [(_, reply), (next, _)] in trace.array_windows() {
        if let Examined(Diagnosis { verdict: Verdict::Busy(_), .. }) = reply {
            assert_eq!(*next, Effect::Apply(Rung::Recover), "busy is not corrupt");
        }
    }
}

fn profiles(dice: &mut Dice<'_>) {
    let (old, new) = (&"old".parse().unwrap(), &"new".parse().unwrap());
    let (options, reply) =
        (Options { dry_run: dice.flag(), strict: dice.flag() }, Dice::profile_reply);
    match dice.pick(&[0, 1, 2, 3, 4, 5]) {
        0 => drop(dice.drive(Create::new(new, options), reply)),
        1 => drop(dice.drive(Retire::rename(old, new, options), reply)),
        2 => drop(dice.drive(Retire::delete(old, options), reply)),
        3 => drop(dice.drive(Identity::migrate(old, new, options), reply)),
        4 => drop(dice.drive(Identity::purge(old, options), reply)),
        _ => {
            if let [(_, seen), (WriteEffect::WriteBelowHome, _)] =
                &dice.drive(GuardedWrite::default(), reply)[..]
            {
                assert!(
                    matches!(seen, profile::Reply::Seen(home) if !home.tombstone && home.folder != Folder::Absent)
                );
            }
        }
    }
}

fn restoring(dice: &mut Dice<'_>) {
    match dice.pick(&[0, 1, 2, 3]) {
        0 => drop(dice.drive(TakeSnapshot::default(), |dice| {
            use snapshot::Reply::*;
            dice.one(|dice| [Done, Checked(dice.verdict()), Failed(dice.failure())])
        })),
        1 => drop(dice.drive(Merge::default(), |dice| {
            use merge::Reply::*;
            let work = dice.pick(&[Work::Nothing, Work::Adds, Work::Renumbers]);
            dice.one(|dice| {
                [
                    Done,
                    Examined(dice.verdict()),
                    Planned(work, dice.holders()),
                    Failed(dice.failure()),
                ]
            })
        })),
        2 => drop(dice.drive(Restore::resume_from_journal(), |dice| {
            use manual::{Advance::*, Reply::*};
            let advance = dice.pick(&[NotStarted, StoreInstalled, Overtaken]);
            dice.one(|dice| {
                [
                    Done,
                    WouldLose,
                    Reviewed(advance),
                    Examined(dice.verdict()),
                    Unfinished(dice.failure()),
                ]
            })
        })),
        _ => drop(dice.drive(
            Guard::new(Ticket { run: RunId(1), had_rows: true, sequence: 1 }),
            |dice| {
                use guard::Reply::*;
                let lineage = Lineage {
                    store_sequence: dice.pick(&[0, 1, 2]),
                    snapshot_sequence: 1,
                    id_reused: dice.flag(),
                };
                dice.one(|dice| {
                    [
                        Done,
                        NoSnapshot,
                        Compared(lineage),
                        Uncompared(lineage.store_sequence),
                        Examined(dice.verdict()),
                        Failed(dice.failure()),
                    ]
                })
            },
        )),
    }
}

/// The machines that go on with what a killed run left.
fn finishing(dice: &mut Dice<'_>) {
    if dice.flag() {
        use files::{Effect, Live, Reply::*};
        let start = dice.pick(&[InstallFiles::new, InstallFiles::resume_from_journal]);
        let trace = dice.drive(start(3), |dice| {
            let live = dice.pick(&[Live::Installed, Live::Kept, Live::Changed, Live::Unkept]);
            dice.one(|dice| [Done, Compared(live), Failed(dice.failure())])
        });
        for [before, (effect, _)] in trace.array_windows() {
            if let Effect::Install(file) = effect {
                assert_eq!(*before, (Effect::Compare(*file), Compared(Live::Kept)));
            }
        }
        return;
    }
    use newer::{Effect, Reply::*};
    let trace = dice.drive(AddNewer::default(), |dice| {
        let salvaged = dice.pick(&[Salvaged(None), NothingLeft, Defeated]);
        dice.one(|dice| {
            [Done, NotSetAside, Examined(dice.verdict()), salvaged, Failed(dice.failure())]
        })
    });
    for [before, (effect, _)] in trace.array_windows() {
        let is_settled = matches!(
            before,
            (Effect::ReadDebt, NotSetAside)
                | (Effect::Salvage, NothingLeft)
                | (Effect::CountLoss | Effect::GiveUp, Done)
        );
        assert!(*effect != Effect::Clear || is_settled, "a debt is cleared unpaid");
    }
}

/// For each group of machines, a run of one choice.
pub fn seeds() -> Vec<Vec<u8>> {
    (0..36).map(|n| [vec![n % 6], vec![n / 6; 300]].concat()).collect()
}
