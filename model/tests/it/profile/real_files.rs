//! Random commands, late writes and crashes on real folders and SQLite, against a plain reference.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU32, Ordering};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use statekeep::{Lifecycle, ProfileChange, ProfileOptions, Progress, Root, write_guarded};

use super::name;

/// Near misses of one another, for a prefix match and for `LIKE`.
const NAMES: [&str; 4] = ["bot", "bot2", "b_t", "b-t"];

#[derive(Clone, Copy, Debug)]
enum Command {
    Create(&'static str),
    Rename(&'static str, &'static str),
    Delete(&'static str),
}

#[derive(Clone, Debug)]
enum Event {
    Run(Command),
    /// The command dies before this step, and is run again.
    Crash(Command, u32),
    LateWrite(&'static str),
    /// A write with no guard, which makes every folder that it needs.
    CarelessWrite(&'static str),
}

/// What the user has: each live name's profile, known by the number it was born with, and the
/// name under which each profile's history lies in the root's store.
#[derive(Debug, Default)]
struct Reference {
    live: BTreeMap<&'static str, usize>,
    deleted: BTreeSet<&'static str>,
    history: BTreeMap<usize, &'static str>,
}

impl Reference {
    /// Returns whether the command is allowed.
    fn apply(&mut self, command: Command) -> bool {
        match command {
            Command::Create(new) | Command::Rename(_, new) if self.live.contains_key(new) => {
                return false;
            }
            Command::Create(new) => {
                self.live.insert(new, self.history.len());
                self.history.insert(self.history.len(), new);
                self.deleted.remove(new);
            }
            Command::Rename(old, new) => {
                let Some(profile) = self.live.remove(old) else { return false };
                self.live.insert(new, profile);
                self.deleted.remove(new);
                self.history.values_mut().filter(|it| **it == old).for_each(|it| *it = new);
            }
            Command::Delete(old) => {
                return self.live.remove(old).is_some() && self.deleted.insert(old);
            }
        }
        true
    }
}

fn run(root: &Root, command: Command) -> statekeep::Result<ProfileChange> {
    let options = ProfileOptions::default();
    match command {
        Command::Create(new) => root.create_profile(&name(new), options),
        Command::Rename(old, new) => root.rename_profile(&name(old), &name(new), options),
        Command::Delete(old) => root.delete_profile(&name(old), options),
    }
}

/// Unwinds out of the operation before one of its steps. Returns whether it got that far.
fn crash(root: &Root, command: Command, step: u32) -> Result<bool, ()> {
    let steps = AtomicU32::new(0);
    let dying = root.clone().with_progress(Progress::new(move |_| {
        if steps.fetch_add(1, Ordering::Relaxed) == step {
            resume_unwind(Box::new(()));
        }
    }));
    catch_unwind(AssertUnwindSafe(|| run(&dying, command).is_ok())).map_err(drop)
}

fn check(root: &Root, db: &Connection, reference: &Reference) {
    let in_state = |state| {
        let profiles = root.profiles().unwrap().into_iter().skip(1).filter(|it| it.state == state);
        profiles.map(|it| it.name.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(in_state(Lifecycle::Live), Vec::from_iter(reference.live.keys().copied()));
    assert_eq!(in_state(Lifecycle::Tombstoned), Vec::from_iter(reference.deleted.iter().copied()));
    for (live, profile) in &reference.live {
        let memory = root.dir().join("profiles").join(live).join("memories/MEMORY.md");
        assert_eq!(std::fs::read_to_string(memory).unwrap(), profile.to_string());
    }
    let texts = |sql: &str| -> BTreeSet<String> {
        db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().flatten().collect()
    };
    let routes = reference.live.iter().map(|(live, profile)| format!("agent:{live}:dm:{profile}"));
    assert_eq!(texts("SELECT session_key FROM gateway_routing"), routes.collect());
    let history = reference.history.iter().map(|(profile, owner)| format!("{profile} {owner}"));
    assert_eq!(texts("SELECT id || ' ' || profile_name FROM sessions"), history.collect());
    assert_eq!(root.unfinished_commands().unwrap(), [""; 0]);
}

fn play(events: Vec<Event>) {
    let user = tempfile::tempdir().unwrap();
    let dir = user.path().join(".hermes");
    std::fs::create_dir(&dir).unwrap();
    let db = Connection::open(dir.join("state.db")).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE sessions(id TEXT PRIMARY KEY, profile_name TEXT);
         CREATE TABLE gateway_routing(session_key TEXT PRIMARY KEY);",
    )
    .unwrap();
    let root = Root::open(&dir).unwrap().with_user_home(user.path());
    let mut reference = Reference::default();
    let home = |name: &str| dir.join("profiles").join(name);
    for event in events {
        let (command, dies_at) = match event {
            Event::Run(command) => (command, u32::MAX),
            Event::Crash(command, step) => (command, step),
            Event::LateWrite(to) => {
                let existed = home(to).exists();
                let is_written = write_guarded(home(to).join("cache/models"), b"late").is_ok();
                assert_eq!(is_written, existed && !reference.deleted.contains(to));
                assert_eq!(home(to).exists(), existed);
                continue;
            }
            Event::CarelessWrite(to) => {
                std::fs::create_dir_all(home(to).join("logs")).unwrap();
                std::fs::write(home(to).join("logs/agent.log"), "late").unwrap();
                continue;
            }
        };
        // Deleting what a careless write left is allowed too, and leaves a tombstone.
        let is_ghost = matches!(command, Command::Delete(old) if home(old).exists() && !reference.live.contains_key(old));
        let worked =
            crash(&root, command, dies_at).unwrap_or_else(|()| run(&root, command).is_ok());
        assert_eq!(worked, reference.apply(command) || is_ghost, "{command:?}");
        match command {
            Command::Delete(old) if is_ghost => _ = reference.deleted.insert(old),
            Command::Create(new) if worked => {
                let profile = reference.live[new];
                std::fs::write(home(new).join("memories/MEMORY.md"), profile.to_string()).unwrap();
                db.execute_batch(&format!(
                    "INSERT INTO sessions VALUES ({profile}, '{new}');
                     INSERT INTO gateway_routing VALUES ('agent:{new}:dm:{profile}');"
                ))
                .unwrap();
            }
            _ => {}
        }
        check(&root, &db, &reference);
    }
}

fn event() -> impl Strategy<Value = Event> {
    let name = || prop::sample::select(&NAMES[..]);
    let command = || {
        prop_oneof![
            2 => name().prop_map(Command::Create),
            3 => (name(), name()).prop_map(|(old, new)| Command::Rename(old, new)),
            1 => name().prop_map(Command::Delete),
        ]
    };
    prop_oneof![
        2 => command().prop_map(Event::Run),
        5 => (command(), 0..28u32).prop_map(|(command, step)| Event::Crash(command, step)),
        1 => name().prop_map(Event::LateWrite),
        1 => name().prop_map(Event::CarelessWrite),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::with_cases(20)
    })]

    #[test]
    fn real_profiles_match_the_reference(events in prop::collection::vec(event(), 10..30)) {
        play(events);
    }
}
