//! Every machine, given every reply: the diagrams in the docs are what it does.

use std::fmt::Write;

use statekeep_core::Failure;
use statekeep_core::health::open::{self, Access, Open};
use statekeep_core::health::reindex::{self, Reindex};
use statekeep_core::health::repair::{self, Diagnosis, Repair, Tolerance};
use statekeep_core::health::replace::{self, Likeness, Replace, Successor};
use statekeep_core::health::{Damage, Verdict};
use statekeep_core::profile::{
    self, Create, CreateEffect, Folder, Gateway, Identity, IdentityEffect, Options, Retire,
    RetireEffect, SettleEffect, Sighting, Standing, Survey,
};
use statekeep_core::recovery::{self, Recovery};
use statekeep_core::restore::files::{self, InstallFiles};
use statekeep_core::restore::go_back::GoBack;
use statekeep_core::restore::guard::{self, Guard};
use statekeep_core::restore::manual::{self, Advance, Restore};
use statekeep_core::restore::merge::{self, Merge, Work};
use statekeep_core::restore::newer::{self, AddNewer};
use statekeep_core::restore::send::{self, SendSnapshot};
use statekeep_core::restore::snapshot::{self, TakeSnapshot};
use statekeep_core::restore::{Decision, Lineage, RunId, Ticket, Warrant, decide};

use crate::chart::Chart;
use crate::decisions::{HOLDERS, snapshot_facts, verdicts};

/// `answers`, and the failures that any effect can meet.
fn or_failing<R>(answers: impl IntoIterator<Item = R>, failed: fn(Failure) -> R) -> Vec<R> {
    answers.into_iter().chain([Failure::Busy, Failure::Error].map(failed)).collect()
}

fn each<T, R>(values: impl IntoIterator<Item = T>, reply: impl Fn(T) -> R) -> Vec<R> {
    values.into_iter().map(reply).collect()
}

fn open_chart() -> Chart {
    use open::{Effect, Reply};
    let starts = [Access::Read, Access::Write, Access::WriteAndHeal].map(Open::new);
    Chart::of("Open", starts, |effect| {
        let probes = |has_wal| each(verdicts(), |verdict| Reply::Probed { verdict, has_wal });
        let answers = match effect {
            Effect::Probe => [false, true].map(probes).concat(),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn replace_chart() -> Chart {
    use replace::{Effect, Reply};
    let starts = [Successor::Staged, Successor::Nothing].map(|successor| {
        [
            Replace::new(successor, false),
            Replace::new(successor, true),
            Replace::resume_from_journal(successor),
        ]
    });
    Chart::of("Replace", starts.concat(), |effect| {
        let answers = match effect {
            Effect::CheckStaged => each(verdicts(), Reply::Checked),
            Effect::Seize => [each(HOLDERS, Reply::Unopenable), vec![Reply::Locked]].concat(),
            Effect::Compare => {
                each([Likeness::Same, Likeness::LessSidecars, Likeness::Changed], Reply::Compared)
            }
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn repair_chart() -> Chart {
    use repair::{Effect, Reply};
    let starts = [Tolerance::Lossless, Tolerance::BestEffort].map(Repair::new);
    Chart::of("Repair", starts.into_iter().chain([Repair::before_restoring()]), |effect| {
        let diagnoses = |search_rebuildable| {
            each(verdicts(), |verdict| {
                Reply::Examined(Diagnosis { verdict, named_as_store: true, search_rebuildable })
            })
        };
        let answers = match effect {
            Effect::Examine | Effect::ExamineStaged => [false, true].map(diagnoses).concat(),
            Effect::Stage(repair::Rung::Salvage) => {
                vec![Reply::Done, Reply::Lossy, Reply::NothingLeft, Reply::Defeated]
            }
            Effect::Stage(_) | Effect::Apply(_) => vec![Reply::Done, Reply::Defeated],
            Effect::Install => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn reindex_chart() -> Chart {
    use reindex::{Effect, Reply};
    Chart::of("Reindex", [Reindex::default()], |effect| {
        let answers = match effect {
            Effect::Compare => vec![Reply::Same, Reply::Changed],
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn snapshot_chart() -> Chart {
    use snapshot::{Effect, Reply};
    Chart::of("Snapshot", [TakeSnapshot::default()], |effect| {
        or_failing(
            if *effect == Effect::Check {
                each(verdicts(), Reply::Checked)
            } else {
                vec![Reply::Done]
            },
            Reply::Failed,
        )
    })
}

fn compact_chart() -> Chart {
    use statekeep_core::health::compact::{Compact, Effect, LARGEST_IN_USE, Reply};
    Chart::of("Compact", [Compact::default()], |effect| {
        let sizes = [0, LARGEST_IN_USE + 1];
        let answers = match effect {
            Effect::Examine => {
                let states = [statekeep_core::Holders::None, statekeep_core::Holders::Some]
                    .into_iter()
                    .flat_map(|it| sizes.map(|size| (it, size)));
                states
                    .flat_map(|(holders, size)| {
                        each(verdicts(), |it| Reply::Examined(it, holders, size))
                    })
                    .collect()
            }
            Effect::Stage => each(sizes, Reply::Staged),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn migrate_chart() -> Chart {
    use statekeep_core::health::migrate::{Effect, Migrate, Reply};
    Chart::of("Migrate", [Migrate::new(2)], |effect| {
        let answers = match effect {
            Effect::ReadVersion => [each(0..4, Reply::Version), vec![Reply::Blank]].concat(),
            Effect::Snapshot => each(verdicts(), Reply::Checked),
            Effect::CountOrphans => each(0..2, Reply::Orphans),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn send_chart() -> Chart {
    use send::{Effect, Reply};
    Chart::of("SendSnapshot", [SendSnapshot::always(), SendSnapshot::if_changed()], |effect| {
        let is_question = !matches!(effect, Effect::Upload | Effect::Publish);
        or_failing([Reply::Done].into_iter().chain(is_question.then_some(Reply::No)), Reply::Failed)
    })
}

fn guard_chart() -> Chart {
    use guard::{Effect, Reply};
    Chart::of(
        "Guard",
        [false, true]
            .map(|had_rows| Ticket { run: RunId(1), had_rows, sequence: 1 })
            .into_iter()
            .flat_map(|ticket| [Guard::new(ticket), Guard::owing(ticket)]),
        |effect| {
            let lineage = |id_reused| {
                Reply::Compared(Lineage { store_sequence: 1, snapshot_sequence: 1, id_reused })
            };
            let answers = match effect {
                Effect::Examine | Effect::Confirm => each(verdicts(), Reply::Examined),
                Effect::CompareHistory => {
                    vec![lineage(false), lineage(true), Reply::Uncompared(0), Reply::Uncompared(1)]
                }
                Effect::VerifySnapshot => {
                    [each(snapshot_facts(), Reply::Verified), vec![Reply::NoSnapshot]].concat()
                }
                _ => vec![Reply::Done],
            };
            or_failing(answers, Reply::Failed)
        },
    )
}

fn go_back_chart() -> Chart {
    let ticket = Ticket { run: RunId(1), had_rows: true, sequence: 1 };
    let Decision::Restore(proof) = decide(Verdict::Corrupt(Damage::Header), true) else { panic!() };
    let warrant = snapshot_facts().into_iter().find_map(|it| Warrant::issue(proof, ticket, it));
    Chart::of("GoBack", [GoBack::new(warrant.unwrap())], |_| or_failing([Ok(())], Err))
}

fn newer_chart() -> Chart {
    use newer::{Effect, Reply};
    Chart::of("AddNewer", [AddNewer::default()], |effect| {
        let answers = match effect {
            Effect::ReadDebt => vec![Reply::Done, Reply::NoDebt, Reply::NotSetAside],
            Effect::Examine => each(verdicts(), Reply::Examined),
            Effect::Salvage => vec![Reply::Salvaged(None), Reply::NothingLeft, Reply::Defeated],
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn files_chart() -> Chart {
    use files::{Effect, Live, Reply};
    let starts = [InstallFiles::new(2), InstallFiles::resume_from_journal(2)];
    Chart::of("InstallFiles", starts, |effect| {
        let answers = match effect {
            Effect::Compare(_) => each(
                [Live::Installed, Live::Kept, Live::Changed, Live::Unkept, Live::Unstaged],
                Reply::Compared,
            ),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn recovery_chart() -> Chart {
    use recovery::{Effect, Reply};
    use {manual::Outcome as M, replace::Outcome as R};
    Chart::of("Recovery", [Recovery::default()], |effect| {
        let records = vec![Reply::NoRecord, Reply::NoHome, Reply::Pending];
        let answers = match effect {
            Effect::ReadReplacement => [records, vec![Reply::NothingStaged]].concat(),
            Effect::ReadRestore => records,
            Effect::CompareStore => {
                each([Likeness::Same, Likeness::LessSidecars, Likeness::Changed], Reply::Compared)
            }
            Effect::ResumeReplacement => each(
                [R::Replaced, R::Changed, R::Held, R::Unfinished(Failure::Error)],
                Reply::Replaced,
            ),
            Effect::ResumeRestore => each(
                [M::Restored { verified: true }, M::Abandoned, M::Unfinished(Failure::Error)],
                Reply::Restored,
            ),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn restore_chart() -> Chart {
    use manual::{Effect, Reply};
    Chart::of("Restore", [Restore::default(), Restore::resume_from_journal()], |effect| {
        let answers = match effect {
            Effect::VerifySnapshot => each(snapshot_facts(), Reply::Verified),
            Effect::Examine | Effect::KeepPresent | Effect::Confirm => {
                each(verdicts(), Reply::Examined)
            }
            Effect::Preview => vec![Reply::Done, Reply::WouldLose],
            Effect::Review => each(
                [Advance::NotStarted, Advance::StoreInstalled, Advance::Overtaken],
                Reply::Reviewed,
            ),
            Effect::InstallStore { .. } => vec![Reply::Done, Reply::Unfinished(Failure::Error)],
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn merge_chart() -> Chart {
    use merge::{Effect, Reply};
    Chart::of("Merge", [Merge::default()], |effect| {
        let answers = match effect {
            Effect::ExamineSource | Effect::ExamineTarget => each(verdicts(), Reply::Examined),
            Effect::Plan => [Work::Nothing, Work::Adds, Work::Renumbers]
                .map(|work| each(HOLDERS, |holders| Reply::Planned(work, holders)))
                .concat(),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    })
}

fn sightings() -> Vec<Sighting> {
    let folders = [Folder::Absent, Folder::Shell, Folder::Stray, Folder::Profile];
    [false, true].map(|tombstone| each(folders, |folder| Sighting { folder, tombstone })).concat()
}

fn surveys() -> Vec<profile::Reply> {
    let mut all = Vec::new();
    for (subject, target) in sightings()
        .into_iter()
        .flat_map(|subject| each(sightings(), move |target| (subject, target)))
    {
        for standing in [Standing::Fresh, Standing::Begun, Standing::Moved, Standing::Blocked] {
            for (strangers, collisions) in
                HOLDERS.into_iter().zip([false, false, true]).chain([(HOLDERS[0], true)])
            {
                all.push(profile::Reply::Surveyed(Survey {
                    subject,
                    target,
                    standing,
                    strangers,
                    collisions,
                    homes: 2,
                }));
            }
        }
    }
    all
}

fn settling(effect: SettleEffect) -> Vec<profile::Reply> {
    match effect {
        SettleEffect::FindGateway(_) => {
            each([Gateway::Stopped, Gateway::Listening, Gateway::Deaf], profile::Reply::Found)
        }
        SettleEffect::CheckRoutes(_) => each([false, true], profile::Reply::RoutesLeft),
        _ => vec![profile::Reply::Done],
    }
}

fn profile_charts() -> [Chart; 3] {
    use profile::Reply;
    let (old, new) = (&"old".parse().unwrap(), &"new".parse().unwrap());
    let options = [Options::default(), Options { dry_run: true, strict: true }];
    let create = Chart::of("Create", options.map(|options| Create::new(new, options)), |effect| {
        or_failing(
            if *effect == CreateEffect::Survey { surveys() } else { vec![Reply::Done] },
            Reply::Failed,
        )
    });
    let starts =
        options.map(|options| [Retire::rename(old, new, options), Retire::delete(old, options)]);
    let retire = Chart::of("Retire", starts.concat(), |effect| {
        let answers = match effect {
            RetireEffect::Survey | RetireEffect::Resurvey => surveys(),
            RetireEffect::FindHolders => each(HOLDERS, Reply::Held),
            RetireEffect::LookBack => each(sightings(), Reply::Seen),
            RetireEffect::Settle(effect) => settling(*effect),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    });
    let starts = options
        .map(|options| [Identity::migrate(old, new, options), Identity::purge(old, options)]);
    let identity = Chart::of("Identity", starts.concat(), |effect| {
        let answers = match effect {
            IdentityEffect::Survey => surveys(),
            IdentityEffect::Settle(effect) => settling(*effect),
            _ => vec![Reply::Done],
        };
        or_failing(answers, Reply::Failed)
    });
    [create, retire, identity]
}

fn all() -> Vec<Chart> {
    let stores = [
        open_chart(),
        repair_chart(),
        replace_chart(),
        reindex_chart(),
        compact_chart(),
        migrate_chart(),
        snapshot_chart(),
        send_chart(),
        guard_chart(),
        go_back_chart(),
        newer_chart(),
        restore_chart(),
        files_chart(),
        merge_chart(),
        recovery_chart(),
    ];
    profile_charts().into_iter().chain(stores).collect()
}

#[test]
fn the_diagrams_in_the_docs_are_current() {
    let mut page = String::from(
        "# State diagrams\n\n\
         Each diagram is drawn from the shipped machine, by giving it every reply in every state. A node is\n\
         an effect or an outcome, and an arrow bears the replies that can lead along it. Where one reply has\n\
         two arrows, what the machine has been told earlier decides.\n\n\
         Do not edit this page. `STATEKEEP_BLESS=1 cargo test -p statekeep-core diagrams` writes it.\n",
    );
    for chart in all() {
        write!(
            page,
            "\n## {}\n\n{} states.\n\n```mermaid\n{}```\n",
            chart.name,
            chart.states,
            chart.mermaid()
        )
        .unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/diagrams.md");
    if std::env::var_os("STATEKEEP_BLESS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap().replace('\r', "") == page,
        "a machine has changed; see the top of {path}"
    );
}
