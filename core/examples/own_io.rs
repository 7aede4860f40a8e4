//! Driving a machine with your own IO: here the write guard, over a map in memory.

use std::collections::BTreeMap;

use statekeep_core::profile::{Folder, GuardedWrite, Reply, Sighting, WriteEffect};
use statekeep_core::{Failure, World, run};

/// One profile's files, until it is deleted.
struct Home(Option<BTreeMap<&'static str, &'static str>>);

impl World<GuardedWrite> for Home {
    fn perform(&mut self, effect: WriteEffect) -> Reply {
        println!("  the machine asks for {effect:?}");
        match (effect, &mut self.0) {
            (WriteEffect::Look, files) => {
                let folder = if files.is_some() { Folder::Profile } else { Folder::Absent };
                Reply::Seen(Sighting { folder, tombstone: false })
            }
            (WriteEffect::WriteBelowHome, Some(files)) => {
                files.insert("cache/models.json", "{}");
                Reply::Done
            }
            (WriteEffect::WriteBelowHome, None) => Reply::Failed(Failure::Error),
        }
    }
}

fn main() {
    for (state, files) in [("live", Some(BTreeMap::new())), ("deleted", None)] {
        println!("A write into a {state} profile:");
        println!("  it ends as {:?}", run(GuardedWrite::default(), &mut Home(files)));
    }
}
