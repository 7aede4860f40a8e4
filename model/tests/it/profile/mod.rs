//! The profile machines under crashes, beside other processes, and on real files.

mod crashes;
mod races;
mod real_files;

use statekeep_core::profile::{Intent, Options, ProfileName};
use statekeep_model::disk::{Disk, Node};
use statekeep_model::profile::{Flaw, Process, layout};

fn name(text: &str) -> ProfileName {
    text.parse().unwrap()
}

fn rename(old: &str, new: &str) -> Intent {
    Intent::Rename { old: name(old), new: name(new), moved: false }
}

fn delete(text: &str) -> Intent {
    Intent::Delete { name: name(text), moved: false }
}

fn create(text: &str) -> Intent {
    Intent::Create { name: name(text) }
}

fn process(pid: u8, intent: &Intent, flaw: Option<Flaw>) -> Process {
    Process::new(pid, intent, Options::default()).with_flaw(flaw)
}

/// `bot`, which is active, `other`, and the deleted `gone`, whose folder a late write brought back.
fn sample_disk() -> Disk {
    let mut disk = Disk::default();
    layout::plant_profile(&mut disk, &name("bot"), 1);
    layout::plant_profile(&mut disk, &name("other"), 2);
    disk.plant(layout::ACTIVE, Node::Text("bot".into()));
    disk.plant("bin/second-alias", Node::Text("bot".into()));
    disk.plant(&layout::tombstone(&name("gone")), Node::Text("deleted".into()));
    disk.plant("profiles/gone/cache/models", Node::Text("late".into()));
    disk
}
