//! The example `notes` after every kill and power cut, and a twin that does not sync its WAL.

use std::path::PathBuf;
use std::sync::LazyLock;

use statekeep_model::crash::{Action, Service, Survey, Twin, notes_binary};

static BINARY: LazyLock<PathBuf> = LazyLock::new(|| notes_binary().unwrap());

fn adds(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|n| format!("add acme note{n} Green tea, tin {n}")).collect()
}

fn with_notes(release: &str) -> Service {
    let service = Service::new(&BINARY).unwrap();
    service.ask(release, &adds(0..5)).unwrap();
    service
}

#[track_caller]
fn survives(service: &Service, requests: &[String]) -> Survey {
    let survey = service.survey(requests, None).unwrap();
    println!("{survey:?}");
    assert!(survey.faults > 20 && survey.failures.is_empty());
    survey
}

#[test]
fn no_answered_write_is_lost_though_many_share_a_sync() {
    let survey = survives(&with_notes("2"), &adds(5..1200));
    assert!((3..600).contains(&survey.wal_syncs));
}

#[test]
fn twin_without_the_sync_of_the_wal_an_answered_write_is_lost() {
    let twin = Twin { action: Action::Sync, path: "notes.db-wal" };
    let survey = with_notes("2").survey(&adds(5..9), Some(twin)).unwrap();
    assert!(
        survey.failures.iter().any(|it| it.contains("lost what it had answered")),
        "{survey:?}"
    );
}

#[test]
fn a_first_start_and_a_migration_survive() {
    survives(&Service::new(&BINARY).unwrap(), &adds(0..3));
    survives(&with_notes("1"), &adds(5..8));
}

#[test]
fn a_rename_is_whole_or_not_begun() {
    survives(&with_notes("2"), &["rename acme apex".into()]);
}

#[test]
fn a_restore_over_a_cut_file_is_finished_by_the_next_start() {
    let service = with_notes("2");
    service.ask("2", &["snapshot".into()]).unwrap();
    std::fs::write(service.store(), "").unwrap();
    survives(&service, &adds(5..7));
}
