//! What may be removed, and what must stay.

use statekeep_core::profile::{AliasFate, Folder, Prefer, Sighting, is_disposable, is_plain_alias};
use statekeep_core::restore::manual::Advance;
use statekeep_core::restore::retention::{LaterRestore, Shortfall};
use statekeep_core::restore::{Lineage, RunId, Ticket};

const AHEAD: Lineage = Lineage { store_sequence: 9, snapshot_sequence: 7, id_reused: false };
const ROLLED_BACK: Lineage = Lineage { store_sequence: 5, ..AHEAD };

#[test]
fn only_what_hermes_makes_again_is_swept() {
    let goes = |path: &str, length| is_disposable(&Vec::from_iter(path.split('/')), length);
    for path in ["logs/a/b.log", "cache/x", "gateway.lock", "cron/ticker_heartbeat", "a_cache.json"]
    {
        assert!(goes(path, 90), "{path}");
    }
    for path in ["workspace/Cargo.lock", "notes.md", "cron/jobs.json", "logs"] {
        assert!(!goes(path, 90) && goes(path, 0), "{path}");
    }
    assert!(!goes("state.db", 0));
    assert!(goes("cache/web/page", 90) && !goes("cache/images/photo.png", 90));
}

#[test]
fn only_a_script_as_hermes_writes_it_is_a_plain_alias() {
    let is_plain = |script: &str| is_plain_alias(script, &"work".parse().unwrap());
    for program in ["hermes", "/opt/é-1.0/hermes", "'/my files/hermes'", "'/my files/'hermes"] {
        assert!(is_plain(&format!("#!/bin/sh\n\nexec {program} -p work \"$@\"\n")), "{program}");
    }
    assert!(is_plain("@echo off\r\nhermes -p work %*\r\n"));
    for script in [
        "#!/bin/sh\ngit log | hermes -p work chat",
        "#!/bin/sh\nexec nice hermes -p work \"$@\"",
        "#!/bin/sh\nexec hermes -p other \"$@\"",
        "#!/bin/sh\nexec hermes -p work \"$@\"\n# mine",
        "cd /src\nexec hermes -p work \"$@\"",
    ] {
        assert!(!is_plain(script), "{script}");
    }
}

#[test]
fn an_alias_is_removed_only_if_it_is_plain_and_this_roots() {
    let seen = |folder, tombstone| Sighting { folder, tombstone };
    let (unknown, deleted) = (seen(Folder::Absent, false), seen(Folder::Absent, true));
    assert_eq!(AliasFate::of(unknown, true, false, false), AliasFate::Repoint);
    assert_eq!(AliasFate::of(unknown, false, false, true), AliasFate::Ignore);
    assert_eq!(AliasFate::of(unknown, false, true, true), AliasFate::Remove);
    assert_eq!(AliasFate::of(deleted, false, false, true), AliasFate::Remove);
    assert_eq!(AliasFate::of(deleted, false, true, false), AliasFate::Report);
    assert_eq!(AliasFate::of(seen(Folder::Profile, true), false, true, true), AliasFate::Ignore);
}

#[test]
fn the_preferred_row_stays() {
    assert_eq!(Prefer::Renamed.loser("renamed", "existing"), "existing");
    assert_eq!(Prefer::Existing.loser("renamed", "existing"), "renamed");
}

#[test]
fn history_is_lost_only_to_a_rollback_that_no_restore_made() {
    let stake = |lacking, lineage, restores: &[LaterRestore]| {
        Shortfall::of(lacking, || lineage, restores.iter().copied())
    };
    let to =
        |store_sequence, id_reused| Lineage { store_sequence, snapshot_sequence: 9, id_reused };
    for (before, change, expected) in [
        (AHEAD, to(5, false), Shortfall::Nothing),
        (AHEAD, to(12, true), Shortfall::Nothing),
        (AHEAD, to(7, false), Shortfall::Lost(2)),
        (ROLLED_BACK, to(5, false), Shortfall::Lost(2)),
    ] {
        assert_eq!(stake(Some(2), Some(ROLLED_BACK), &[LaterRestore { before, change }]), expected);
    }
    assert_eq!(stake(Some(2), Some(ROLLED_BACK), &[]), Shortfall::Lost(2));
    assert_eq!(stake(Some(0), Some(ROLLED_BACK), &[]), Shortfall::Nothing);
    assert_eq!(stake(Some(2), Some(AHEAD), &[]), Shortfall::Nothing);
    assert_eq!(stake(Some(2), None, &[]), Shortfall::Unknown);
    assert_eq!(stake(None, Some(AHEAD), &[]), Shortfall::Unknown);
}

#[test]
fn a_crashed_restore_goes_on_only_if_the_store_is_the_snapshots() {
    let installed = |snapshot, old, to_lose| {
        Advance::of_changed_store(snapshot, old, to_lose) == Advance::StoreInstalled
    };
    assert!(installed(Some(0), Some(3), Some(3)) && installed(Some(0), None, None));
    assert!(!installed(Some(0), Some(2), Some(3)), "it has what only the old store had");
    assert!(!installed(Some(0), None, Some(3)));
    assert!(!installed(Some(1), Some(3), Some(3)) && !installed(None, None, None));
}

#[test]
fn a_damaged_store_is_searched_for_newer_messages_unless_it_can_have_none() {
    let ticket = Ticket { run: RunId(1), had_rows: true, sequence: 7 };
    #[expect(deprecated, reason = "it is released")]
    let searched =
        [None, Some(0), Some(5), Some(7), Some(9)].map(|it| ticket.may_lack_messages_of(it));
    assert_eq!(searched, [true, false, true, false, true]);
    assert_eq!([AHEAD, ROLLED_BACK].map(Lineage::newer_above), [Some(7), None]);
}
