//! The finite decisions, on every input.

use statekeep_core::Holders;
use statekeep_core::health::repair::{Diagnosis, Rung};
use statekeep_core::health::{
    Damage, Emptiness, Evidence, FileState, Obstacle, Platform, Signal, Verdict,
};
use statekeep_core::restore::{
    Decision, Epochs, Lineage, RunId, SnapshotFacts, Ticket, Warrant, decide,
};

pub const HOLDERS: [Holders; 3] = [Holders::None, Holders::Some, Holders::Unknown];
const OBSTACLES: [Obstacle; 5] = [
    Obstacle::Locked,
    Obstacle::InUse,
    Obstacle::Permission,
    Obstacle::Io,
    Obstacle::NeedsRecovery,
];

pub fn verdicts() -> Vec<Verdict> {
    let empty =
        [Emptiness::Absent, Emptiness::NoSchema, Emptiness::BeingCreated, Emptiness::Abandoned]
            .map(Verdict::Empty);
    [&[Verdict::Ok][..], &OBSTACLES.map(Verdict::Busy), &empty, &Damage::ALL.map(Verdict::Corrupt)]
        .concat()
}

pub fn snapshot_facts() -> Vec<SnapshotFacts> {
    let mut all = Vec::new();
    for run in [None, Some(RunId(1)), Some(RunId(2))] {
        for intact in [false, true] {
            all.extend(verdicts().into_iter().map(|verdict| SnapshotFacts {
                run,
                intact,
                verdict,
            }));
        }
    }
    all
}

fn all_evidence() -> Vec<Evidence> {
    let mut all = Vec::new();
    for file in [FileState::Absent, FileState::ZeroLength, FileState::NoSchema, FileState::Present]
    {
        for obstacle in OBSTACLES.map(Some).into_iter().chain([None]) {
            for bits in 0..1 << Damage::ALL.len() {
                let damage = Damage::ALL
                    .into_iter()
                    .enumerate()
                    .filter(|(bit, _)| bits >> bit & 1 == 1)
                    .map(|(_, kind)| kind)
                    .collect();
                all.extend(HOLDERS.map(|holders| Evidence { file, holders, obstacle, damage }));
            }
        }
    }
    all
}

/// Whether this verdict could lead to a file being moved or replaced.
fn is_destructive(verdict: Verdict) -> bool {
    let repairs = Diagnosis { verdict, named_as_store: true, search_rebuildable: true }
        .next_rung(Some(Rung::Recover))
        .is_some();
    repairs || matches!(decide(verdict, true), Decision::Restore(_))
}

fn busy_is_not_corrupt(classify: impl Fn(&Evidence) -> Verdict) -> bool {
    all_evidence()
        .iter()
        .filter(|evidence| evidence.obstacle.is_some())
        .all(|evidence| !is_destructive(classify(evidence)))
}

#[test]
fn what_could_not_be_read_is_never_touched() {
    assert_eq!(all_evidence().len(), 4608);
    assert!(busy_is_not_corrupt(Evidence::verdict));
}

#[test]
fn twin_that_takes_a_windows_sharing_violation_for_corruption() {
    let sharing_violation = Some(Platform::Windows.obstacle(32));
    let twin = |evidence: &Evidence| {
        if evidence.obstacle == sharing_violation {
            Verdict::Corrupt(Damage::Header)
        } else {
            evidence.verdict()
        }
    };
    assert!(!busy_is_not_corrupt(twin));
}

#[test]
fn all_damage_that_was_seen_is_reported_and_only_an_unheld_empty_file_is_quarantined() {
    for evidence in all_evidence().into_iter().filter(|evidence| evidence.obstacle.is_none()) {
        let verdict = evidence.verdict();
        let is_quarantined = Diagnosis { verdict, named_as_store: true, search_rebuildable: false }
            .next_rung(None)
            == Some(Rung::Quarantine);
        assert_eq!(
            is_quarantined,
            (evidence.file, evidence.holders) == (FileState::ZeroLength, Holders::None)
        );
        let gravest = Damage::ALL.into_iter().filter(|kind| evidence.damage.contains(*kind)).max();
        let expected = match (evidence.file, gravest) {
            (FileState::Absent, _) => "empty (absent)".into(),
            (FileState::ZeroLength, _) => "empty (zero-length)".into(),
            (_, Some(damage)) => Verdict::Corrupt(damage).to_string(),
            (FileState::NoSchema, None) => "empty (no-schema)".into(),
            (FileState::Present, None) => String::from("ok"),
        };
        assert_eq!(verdict.to_string(), expected);
    }
}

#[test]
fn each_verdict_has_its_words_and_its_consequences() {
    let row = |verdict: Verdict| {
        let diagnosis = Diagnosis { verdict, named_as_store: true, search_rebuildable: true };
        let flags = [
            ("trouble", verdict.is_trouble(false)),
            ("loss", verdict.is_trouble(true)),
            ("sound", verdict.rows_are_sound()),
            ("fit", verdict.is_fit()),
            ("reindex", diagnosis.allows_reindex()),
        ];
        let flags: Vec<_> = flags.into_iter().filter(|(_, is)| *is).map(|(name, _)| name).collect();
        format!("{verdict}: {}", flags.join(" ")).trim().to_owned()
    };
    let expected = [
        "ok: sound fit reindex",
        "busy (locked):",
        "busy (in-use):",
        "busy (permission):",
        "busy (io):",
        "busy (needs-recovery):",
        "empty (absent): loss fit",
        "empty (no-schema): loss fit",
        "empty (zero-length): loss",
        "empty (zero-length): trouble loss",
        "corrupt (text): trouble loss sound fit reindex",
        "corrupt (search-index): trouble loss sound fit reindex",
        "corrupt (index): trouble loss sound fit",
        "corrupt (schema): trouble loss sound fit",
        "corrupt (tables): trouble loss",
        "corrupt (header): trouble loss",
    ];
    assert_eq!(verdicts().into_iter().map(row).collect::<Vec<_>>(), expected);
}

#[test]
fn a_restore_needs_real_loss_and_this_runs_good_snapshot_and_needs_no_more() {
    let mut inputs = 0;
    for (verdict, had_rows) in
        verdicts().into_iter().flat_map(|verdict| [(verdict, false), (verdict, true)])
    {
        let is_loss = matches!(verdict, Verdict::Corrupt(Damage::Tables | Damage::Header))
            || (had_rows && verdict.name() == "empty");
        for snapshot in snapshot_facts() {
            let is_ours_and_good = snapshot.run == Some(RunId(1))
                && snapshot.intact
                && snapshot.verdict.rows_are_sound();
            let warrant = match decide(verdict, had_rows) {
                Decision::Restore(proof) => {
                    Warrant::issue(proof, Ticket { run: RunId(1), had_rows, sequence: 1 }, snapshot)
                }
                _ => None,
            };
            assert_eq!(
                warrant.is_some(),
                is_loss && is_ours_and_good,
                "{verdict:?} {had_rows} {snapshot:?}"
            );
            assert_eq!(snapshot.is_restorable(), snapshot.intact && snapshot.verdict.is_fit());
            inputs += 1;
        }
    }
    assert_eq!(inputs, 3072);
}

#[test]
fn only_two_sqlite_codes_mean_damage() {
    for code in (-1..=255).flat_map(|primary| (0..40).map(move |extended| extended << 8 | primary))
    {
        let means_damage =
            !matches!(Signal::from_sqlite(code), Signal::Obstructed(_) | Signal::Rejected);
        assert_eq!(means_damage, [11, 26].contains(&(code & 0xff)), "{code}");
    }
    let obstructed = Signal::Obstructed;
    for (codes, signal) in [
        (&[5, 6, 15, 261, 517][..], obstructed(Obstacle::Locked)),
        (&[3, 8, 23, 520, 1288, 1544], obstructed(Obstacle::Permission)),
        (&[7, 10, 13, 14, 266], obstructed(Obstacle::Io)),
        (&[264, 776], obstructed(Obstacle::NeedsRecovery)),
        (&[1032], obstructed(Obstacle::InUse)),
        (&[1, 18, 19, 20], Signal::Rejected),
        (&[11], Signal::Malformed),
        (&[26], Signal::NotADatabase),
        (&[267], Signal::MalformedSearch),
        (&[779], Signal::MalformedIndex),
    ] {
        assert!(codes.iter().all(|code| Signal::from_sqlite(*code) == signal), "{codes:?}");
    }
}

#[test]
fn system_errors_are_told_apart() {
    use Obstacle::*;
    let read = |platform: Platform, codes: [i32; 5]| codes.map(|code| platform.obstacle(code));
    assert_eq!(
        read(Platform::Windows, [5, 32, 33, 19, 112]),
        [InUse, InUse, Locked, Permission, Io]
    );
    assert_eq!(
        read(Platform::Unix, [16, 1, 13, 30, 5]),
        [InUse, Permission, Permission, Permission, Io]
    );
}

#[test]
fn a_rollback_is_a_sequence_that_went_back_or_an_id_used_twice() {
    let is = |store_sequence, id_reused| {
        Lineage { store_sequence, snapshot_sequence: 5, id_reused }.is_rolled_back()
    };
    assert_eq!([is(4, false), is(5, false), is(6, false), is(6, true)], [true, false, false, true]);
}

#[test]
fn the_epoch_after_a_restore_is_the_highest_known() {
    let after = |live, recorded, restored| Epochs { live, recorded, restored }.after_restore();
    assert_eq!(
        [
            after(Some(9), Some(5), Some(4)),
            after(None, Some(5), Some(4)),
            after(None, None, Some(4))
        ],
        [Some(9), Some(5), Some(4)]
    );
    assert_eq!(after(None, None, None), None);
}

#[test]
fn a_guard_stays_open_for_a_file_that_it_could_not_read_and_not_for_one_that_is_only_locked() {
    use statekeep_core::restore::guard::Outcome::{Busy, Repaired, RestorePending};
    for obstacle in OBSTACLES {
        let found = Some(Verdict::Busy(obstacle));
        let is_lock = [Obstacle::Locked, Obstacle::InUse].contains(&obstacle);
        assert_eq!(Busy.is_worth_retrying_file(found, false), !is_lock, "{obstacle:?}");
        assert!(Busy.is_worth_retrying_file(found, true));
    }
    assert!(Busy.is_worth_retrying_file(None, false));
    assert!(RestorePending.is_worth_retrying_file(None, false));
    assert!(!Repaired.is_worth_retrying_file(None, true));
}
