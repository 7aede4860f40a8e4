//! A guarded write against the delete of its profile.

use std::collections::BTreeSet;
use std::sync::Arc;

use loom::sync::Mutex;
use loom::thread;
use statekeep_core::profile::{Intent, Options, Outcome, ProfileName, WriteOutcome};
use statekeep_model::disk::Disk;
use statekeep_model::profile::{LateWriter, Process, layout};

use super::results;

/// Whether the write succeeded, and whether the home is there in the end.
fn endings(writer: fn(&ProfileName) -> LateWriter) -> BTreeSet<(bool, bool)> {
    results(None, move || {
        let (name, mut disk) = ("bot".parse().unwrap(), Disk::default());
        layout::plant_profile(&mut disk, &name, 1);
        let disk = Arc::new(Mutex::new(disk));
        let (mut writer, shared) = (writer(&name), Arc::clone(&disk));
        let writer = thread::spawn(move || {
            loop {
                if let Some(outcome) = writer.advance(&mut shared.lock().unwrap()) {
                    return outcome == WriteOutcome::Written;
                }
            }
        });
        let intent = Intent::Delete { name: name.clone(), moved: false };
        let mut delete = Process::new(1, &intent, Options::default());
        while delete.advance(&mut disk.lock().unwrap(), &mut None).is_none() {}
        assert_eq!(delete.outcome(), Some(Outcome::Done));
        let is_written = writer.join().unwrap();
        (is_written, disk.lock().unwrap().peek(&layout::home(&name)).is_some())
    })
}

#[test]
fn a_guarded_write_lands_or_fails_and_the_home_stays_gone() {
    assert_eq!(endings(LateWriter::new), [(false, false), (true, false)].into());
}

#[test]
fn twin_a_write_that_makes_every_parent_brings_the_home_back() {
    assert!(endings(LateWriter::making_every_parent).contains(&(true, true)));
}
