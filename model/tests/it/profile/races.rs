//! Every order in which a command, a gateway, a late writer and a second command can act.

use std::collections::HashSet;

use statekeep_core::profile::{Intent, Outcome, Refusal, WriteOutcome};
use statekeep_model::disk::Disk;
use statekeep_model::profile::{Flaw, LateWriter, Process, SimGateway, layout};

use super::{create, delete, name, process, rename, sample_disk};

const GATEWAY: u8 = 9;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Scene {
    disk: Disk,
    commands: Vec<Process>,
    gateway: Option<SimGateway>,
    /// A gateway that may yet start, and whether it will listen.
    to_start: Option<bool>,
    writer: Option<LateWriter>,
}

impl Scene {
    fn of(intents: &[Intent], flaw: Option<Flaw>) -> Self {
        let commands = intents.iter().zip(1..).map(|(it, pid)| process(pid, it, flaw)).collect();
        Self { disk: sample_disk(), commands, gateway: None, to_start: None, writer: None }
    }

    fn successors(&self) -> Vec<Self> {
        let mut next = Vec::new();
        let mut after = |act: &dyn Fn(&mut Self)| {
            let mut scene = self.clone();
            act(&mut scene);
            next.extend(Some(scene).filter(|scene| scene != self));
        };
        for index in 0..self.commands.len() {
            after(&|it| _ = it.commands[index].advance(&mut it.disk, &mut it.gateway));
        }
        after(&|it| _ = it.writer.as_mut().map(|writer| writer.advance(&mut it.disk)));
        after(&|it| {
            if let Some(listens) = it.to_start.take() {
                it.gateway = Some(SimGateway::start(&mut it.disk, GATEWAY, listens));
            }
        });
        after(&|it| it.gateway.iter().for_each(|gateway| gateway.flush(&mut it.disk).unwrap()));
        after(&|it| it.gateway.iter_mut().for_each(|gateway| gateway.rescan(&mut it.disk)));
        after(&|it| _ = it.gateway.take().map(|gateway| gateway.stop(&mut it.disk).unwrap()));
        next
    }

    /// Every scene in which nobody has anything left to do.
    fn endings(self) -> Vec<Self> {
        let (mut seen, mut pending, mut endings) = (HashSet::new(), vec![self], Vec::new());
        while let Some(scene) = pending.pop() {
            let next = scene.successors();
            if next.is_empty() {
                endings.push(scene);
            }
            pending.extend(next.into_iter().filter(|scene| seen.insert(scene.clone())));
        }
        endings
    }

    fn outcome(&self) -> Outcome {
        self.commands[0].outcome().unwrap()
    }

    fn has_old_route(&self) -> bool {
        self.disk.store(layout::ROOT_STORE).unwrap().rows.contains_key("route agent:bot:chat:1")
    }
}

fn beside_a_gateway(intent: &Intent, listens: bool, flaw: Option<Flaw>) -> Vec<Scene> {
    Scene { to_start: Some(listens), ..Scene::of(std::slice::from_ref(intent), flaw) }.endings()
}

fn is_undone(scene: &Scene) -> bool {
    scene.outcome() == Outcome::Done && scene.has_old_route()
}

#[test]
fn no_flush_undoes_a_rekey_that_was_reported_done() {
    for (intent, listens) in
        [rename("bot", "new"), delete("bot")].iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut outcomes = HashSet::new();
        for mut scene in beside_a_gateway(intent, listens, None) {
            assert!(!is_undone(&scene) && !scene.disk.pulled_from_under_a_holder, "{scene:?}");
            outcomes.insert(scene.outcome());
            if scene.outcome() == Outcome::RowsLeft {
                assert_eq!(layout::unfinished(&scene.disk), [intent.remainder()]);
                let retry = process(2, &intent.remainder(), None).run(&mut scene.disk, &mut None);
                assert_eq!((retry, scene.has_old_route()), (Some(Outcome::Done), false));
            }
            let is_refused = scene.outcome() == Outcome::Refused(Refusal::InUse);
            assert_eq!(layout::live(&scene.disk).contains(&name("bot")), is_refused);
            assert_eq!(layout::unfinished(&scene.disk), []);
        }
        assert!(outcomes.contains(&Outcome::Done) && outcomes.contains(&Outcome::RowsLeft));
        assert_eq!(outcomes.contains(&Outcome::Refused(Refusal::InUse)), !listens);
    }
}

#[test]
fn twin_that_writes_behind_the_gateway_is_undone() {
    let endings = beside_a_gateway(&rename("bot", "new"), true, Some(Flaw::BehindTheGateway));
    assert!(endings.iter().any(is_undone));
}

#[test]
fn twins_without_a_tombstone_or_a_look_for_holders_move_an_open_store() {
    for flaw in [Flaw::NoTombstone, Flaw::IgnoresHolders] {
        let endings = beside_a_gateway(&rename("bot", "new"), false, Some(flaw));
        assert!(endings.iter().any(|scene| scene.disk.pulled_from_under_a_holder), "{flaw:?}");
    }
}

#[test]
fn a_gateway_that_stays_up_does_the_rekey_and_one_that_refuses_fails_no_rename() {
    for (refuses, outcome) in [(false, Outcome::Done), (true, Outcome::RowsLeft)] {
        let mut disk = sample_disk();
        let mut gateway = Some(SimGateway::start(&mut disk, GATEWAY, true));
        gateway.iter_mut().for_each(|gateway| gateway.refuses = refuses);
        assert_eq!(
            process(1, &rename("bot", "new"), None).run(&mut disk, &mut gateway),
            Some(outcome)
        );
        assert_eq!(disk.holding("profiles/new/state.db").collect::<Vec<_>>(), [GATEWAY]);
        gateway.unwrap().stop(&mut disk).unwrap();
        assert_eq!(layout::mentions(disk.store("state.db").unwrap(), &name("bot")), refuses);
    }
}

fn beside_a_writer(intent: Intent, writer: LateWriter) -> Vec<Scene> {
    Scene { writer: Some(writer), ..Scene::of(&[intent], None) }.endings()
}

#[test]
fn dead_stays_dead() {
    for intent in [rename("bot", "new"), delete("bot")] {
        let mut writes = HashSet::new();
        for scene in beside_a_writer(intent, LateWriter::new(&name("bot"))) {
            assert_eq!((scene.outcome(), scene.disk.peek("profiles/bot")), (Outcome::Done, None));
            writes.extend(scene.writer.unwrap().outcome());
        }
        assert!(
            writes.contains(&WriteOutcome::Written) && writes.contains(&WriteOutcome::HomeGone)
        );
    }
}

#[test]
fn twin_that_makes_every_parent_brings_the_home_back() {
    let endings = beside_a_writer(delete("bot"), LateWriter::making_every_parent(&name("bot")));
    assert!(endings.iter().any(|scene| scene.disk.peek("profiles/bot").is_some()));
}

/// Whether two commands end as they would have one after the other, less any that did not run.
fn is_serial(scene: &Scene, intents: &[Intent; 2]) -> bool {
    [[0, 1], [1, 0]].iter().any(|order| {
        let mut disk = sample_disk();
        let mut done =
            order.iter().filter(|&&it| scene.commands[it].outcome() == Some(Outcome::Done));
        let all_done = done.all(|&it| {
            process(1, &intents[it], None).run(&mut disk, &mut None) == Some(Outcome::Done)
        });
        all_done && disk == scene.disk
    })
}

#[test]
fn two_commands_never_mix() {
    for other in [delete("bot"), create("new"), rename("other", "new"), rename("new", "bot")] {
        let intents = [rename("bot", "new"), other];
        let endings = Scene::of(&intents, None).endings();
        assert!(endings.iter().all(|scene| is_serial(scene, &intents)), "{intents:?}");
        assert!(endings.iter().any(|scene| scene.outcome() == Outcome::Done));
    }
}

#[test]
fn twin_without_the_lock_mixes_two_commands() {
    let intents = [rename("bot", "new"), create("new")];
    let endings = Scene::of(&intents, Some(Flaw::NoLock)).endings();
    assert!(endings.iter().any(|scene| !is_serial(scene, &intents)));
}
