//! The simulated disk tells the truth: the same commands, accidents and holders give the same
//! outcomes and the same history on it and on real files. Since both run the same machines, equal
//! outcomes at each step mean that the effects got equal replies where it matters.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use fastrand::Rng;
use statekeep::{BackupOptions, Depth, ErrorKind, Home, Progress, Root, Tolerance};
use statekeep_core::health::Damage;
use statekeep_core::health::repair;
use statekeep_core::restore::{manual, merge};
use statekeep_model::disk::Node;
use statekeep_model::home::{Accident, Coverage, Event, Order, Scene};
use statekeep_model::stores::Ended;
use statekeep_sample::{self as sample, Layout, Spec};

const STORE: &str = "profiles/bot/state.db";

/// The real counterpart of the profile `bot` in a new [`Scene`].
struct Real {
    _scratch: tempfile::TempDir,
    root: Root,
    home: Home,
    token: Option<String>,
    chat: Option<(Option<fs::File>, Option<rusqlite::Connection>)>,
}

impl Real {
    fn new(scene: &Scene) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir_all(scratch.path().join("profiles/bot")).unwrap();
        fs::write(scratch.path().join("profiles/bot/config.yaml"), "model: a\n").unwrap();
        let spec = Spec {
            sessions: 1,
            messages: 0,
            profiles: vec!["bot".into()],
            ..Spec::new(Layout::External)
        };
        spec.write(&scratch.path().join(STORE)).unwrap();
        let root = Root::open(scratch.path()).unwrap().with_user_home(scratch.path());
        let real = Self {
            home: root.home(&"bot".parse().unwrap()).unwrap(),
            root,
            _scratch: scratch,
            token: None,
            chat: None,
        };
        let mut messages = scene.disk.store(STORE).unwrap().messages.iter();
        let newest = messages.next_back().unwrap();
        messages.for_each(|message| real.append(*message));
        real.root.backup(&real.home, &BackupOptions::default()).unwrap();
        real.append(*newest);
        real
    }

    fn append(&self, message: u32) {
        // Messages are told apart by their times too, which have a grain of one millisecond.
        std::thread::sleep(Duration::from_millis(2));
        sample::append(&self.home.store(), "chat", &message.to_string()).unwrap();
    }

    fn suffer(&self, accident: Accident) {
        let store = self.home.store();
        let kind = match accident {
            Accident::Damage(Damage::SearchIndex) => sample::Accident::FtsStructure,
            Accident::Damage(Damage::Index) => sample::Accident::IndexStale,
            Accident::Damage(Damage::Schema) => sample::Accident::SchemaDuplicate,
            Accident::Zeroed => sample::Accident::AllNul,
            Accident::Emptied => sample::Accident::ZeroByte,
            _ => {
                sample::history(&store).unwrap();
                let oldest = self.root.snapshots(&self.home).unwrap().snapshots.pop().unwrap();
                return if accident == Accident::Removed {
                    fs::remove_file(store)
                } else {
                    fs::copy(oldest.store(), store).map(drop)
                }
                .unwrap();
            }
        };
        kind.apply(&store, 0).unwrap();
    }

    /// Runs a command, and says in one word how it ended.
    fn run(&mut self, order: Order) -> String {
        let (root, home) = (&self.root, &self.home);
        let oldest = || root.snapshots(home).unwrap().snapshots.pop().unwrap();
        let ended = match order {
            Order::Check => statekeep::check(home.store(), Depth::Deep, &Progress::default())
                .map(|health| health.verdict.to_string()),
            Order::GuardBegin => {
                root.guard_begin(std::slice::from_ref(home), Default::default()).map(|begun| {
                    self.token = Some(begun.token);
                    "done".into()
                })
            }
            Order::GuardFinish => root
                .guard_finish(self.token.as_ref().unwrap(), Duration::ZERO)
                .map(|run| format!("{:?}", run.profiles[0].outcome)),
            Order::Repair => root
                .repair(home.store(), Tolerance::BestEffort)
                .map(|repaired| format!("{:?}", repaired.steps.last())),
            Order::Restore(_) => root
                .restore(home, &oldest(), |_| Ok(()))
                .map(|restored| format!("verified: {}", restored.verified)),
            _ => root
                .merge_snapshot(home, &oldest(), Default::default())
                .map(|merged| format!("added: {}", merged.added.messages > 0)),
        };
        ended.unwrap_or_else(|error| {
            if error.kind() == ErrorKind::Busy { "busy".into() } else { "refused".into() }
        })
    }

    fn messages(&self) -> BTreeSet<u32> {
        let history = sample::history(&self.home.store()).unwrap();
        history
            .iter()
            .map(|message| str::from_utf8(&message.content).unwrap().parse().unwrap())
            .collect()
    }
}

/// The word that [`Real::run`] has for the same end.
fn word(ended: Ended) -> String {
    match ended {
        Ended::Checked(verdict) => verdict.to_string(),
        Ended::Snapshot(Ok(verdict)) if verdict.is_fit() => "done".into(),
        Ended::Guard(outcome) => format!("{outcome:?}"),
        Ended::Repair(repair::Outcome::Sound) => "None".into(),
        Ended::Repair(repair::Outcome::Quarantined) => "Some(Quarantine)".into(),
        Ended::Repair(repair::Outcome::Repaired(rung)) => format!("Some({rung:?})"),
        Ended::Restore(manual::Outcome::Restored { verified }) => format!("verified: {verified}"),
        Ended::Merge(merge::Outcome::Merged) => "added: true".into(),
        Ended::Merge(merge::Outcome::NothingNew) => "added: false".into(),
        other
            if format!("{other:?}").contains("Busy")
                || other == Ended::Merge(merge::Outcome::MustWait) =>
        {
            "busy".into()
        }
        _ => "refused".into(),
    }
}

/// A guard begins, perhaps a message is added, an accident hits the store, perhaps a process
/// holds it, and then one command runs. Returns what differs between the two worlds.
fn compare(
    accident: Option<Accident>,
    is_held: bool,
    order: Order,
    appends: bool,
) -> Option<String> {
    let (mut scene, coverage) = (Scene::new(None), &mut Coverage::default());
    let mut real = Real::new(&scene);
    let mut run = |scene: &mut Scene, real: &mut Real, order| {
        [Event::Start(0, order, "bot"), Event::Run(0, u8::MAX)]
            .into_iter()
            .for_each(|event| scene.play(event, coverage).unwrap());
        (word(scene.last_ended.unwrap()), real.run(order))
    };
    let begun = run(&mut scene, &mut real, Order::GuardBegin);
    let play = |scene: &mut Scene, event| scene.play(event, &mut Coverage::default()).unwrap();
    if let Some(accident) = accident {
        play(&mut scene, Event::Accident(accident, "bot"));
        real.suffer(accident);
    }
    if appends && scene.disk.store(STORE).is_some_and(|store| store.damage.is_none()) {
        play(&mut scene, Event::Append("bot"));
        real.append(*scene.disk.store(STORE).unwrap().messages.last().unwrap());
    }
    if is_held {
        play(&mut scene, Event::ChatOpens("bot"));
        let is_database = matches!(scene.disk.peek(STORE), Some(Node::Store(store)) if store.damage != Some(Damage::Header));
        let connection =
            is_database.then(|| rusqlite::Connection::open(real.home.store()).unwrap());
        let file = (!is_database).then(|| {
            fs::File::options().append(true).create(true).open(real.home.store()).unwrap()
        });
        real.chat = Some((file, connection));
    }
    let ended = run(&mut scene, &mut real, order);
    real.chat = None;
    play(&mut scene, Event::ChatExits);
    let simulated = scene
        .disk
        .store(STORE)
        .filter(|store| store.damage.is_none() && !store.messages.is_empty());
    let histories =
        simulated.map(|store| (store.messages.clone(), real.messages())).unwrap_or_default();
    let is_same = begun.0 == begun.1 && ended.0 == ended.1 && histories.0 == histories.1;
    (!is_same).then(|| {
        format!(
            "{accident:?}, held: {is_held}, {order:?}: simulated and real {ended:?} {histories:?}"
        )
    })
}

#[test]
fn the_simulated_disk_and_the_real_one_agree() {
    use Accident::*;
    let derived =
        [statekeep::Damage::SearchIndex, statekeep::Damage::Index, statekeep::Damage::Schema]
            .map(Damage);
    let accidents =
        [Zeroed, Emptied, Removed, RolledBack].into_iter().chain(derived).map(Some).chain([None]);
    // The snapshots are listed newest first, and the second is the old one.
    let orders =
        [Order::Check, Order::GuardFinish, Order::Repair, Order::Restore(1), Order::Merge(1)];
    let rng = &mut Rng::with_seed(1);
    let mut differences = Vec::new();
    for (accident, order) in accidents.flat_map(|accident| orders.map(|order| (accident, order))) {
        for is_held in [false, true] {
            differences.extend(compare(accident, is_held, order, rng.bool() || is_held));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
