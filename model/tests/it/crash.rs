//! A seeded slice of the crash harness, and its twins: with a protection taken out of the binary,
//! the same oracle must find the harm.

use std::path::PathBuf;
use std::sync::LazyLock;

use statekeep_model::crash::{Action, Faults, Kind, Sweep, Twin, test_binary};
use statekeep_model::oracle::Wrong;

static BINARY: LazyLock<PathBuf> = LazyLock::new(|| test_binary().unwrap());

/// A sample of the faults whose names start with `faults`.
fn sweep(scenes: &str, faults: &str, sample: usize) -> Sweep {
    Sweep {
        faults: Faults::Named(faults.into()),
        sample: Some(sample),
        ..Sweep::new(BINARY.clone()).only(scenes)
    }
}

#[track_caller]
fn passes(sweep: &Sweep) {
    let report = sweep.run().unwrap();
    assert!(report.failures().is_empty(), "{report}");
}

#[track_caller]
fn finds(kind: Kind, action: Action, path: &'static str, sweep: Sweep) {
    passes(&sweep);
    let report = Sweep { twin: Some(Twin { action, path }), ..sweep }.run().unwrap();
    assert!(report.failures().contains(&kind), "{report}");
}

#[test]
fn the_home_survives_a_sample_of_faults_in_every_command() {
    let mut sweep = sweep("*", "", 1);
    // The scenes take the two modes in turn.
    let modes = sweep.scenes.chunks(2).enumerate();
    sweep.scenes = modes.map(|(index, both)| both[index % 2]).collect();
    passes(&sweep);
}

#[test]
fn an_interrupted_restore_overwrites_nothing_that_was_written_since() {
    passes(&sweep("restore/wal", "cut0", 16));
}

#[test]
fn an_interrupted_guard_still_brings_back_the_newer_messages() {
    passes(&sweep("guard-finish-lost-newer/wal", "kill", 4));
}

#[test]
fn failed_reads_never_make_the_guard_replace_a_sound_store() {
    passes(&sweep("guard-finish-sound/wal", "eio4", 100));
}

#[test]
fn a_backup_that_syncs_no_bytes_is_caught() {
    let sweep = sweep("backup-to/wal", "cut0", 12);
    finds(Kind::TornSnapshot, Action::Sync, "state.db", sweep);
}

#[test]
fn a_backup_that_does_not_sync_its_name_is_caught() {
    let sweep = sweep("backup-to/wal", "cut0", 100);
    finds(Kind::Owed(Wrong::NotCopied), Action::Sync, "vault", sweep);
}

#[test]
fn a_backup_that_does_not_sync_its_packs_is_caught() {
    let sweep = sweep("repo-backup/wal", "cut0", 12);
    finds(Kind::TornSnapshot, Action::Sync, "repo/data", sweep);
}

#[test]
fn a_rename_that_loses_its_journal_record_is_caught() {
    let sweep = sweep("profile-rename/wal", "cut0", 12);
    finds(Kind::Owed(Wrong::Missing), Action::Rename, ".statekeep/journal/", sweep);
}

#[test]
fn a_repair_that_keeps_no_original_is_caught() {
    let sweep = sweep("repair-header/wal", "", 0);
    finds(Kind::Owed(Wrong::Destroyed), Action::Rename, "set-aside/", sweep);
}
