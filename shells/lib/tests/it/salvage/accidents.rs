use std::collections::BTreeSet;

use statekeep::{Damage, Rung, Tolerance, Verdict};
use statekeep_sample::{Accident, Layout, Spec};

use super::{Scene, changed};

/// A store from which sessions were deleted, so that their rows linger on free pages. A second
/// profile is there to lend its schema.
fn used(spec: &Spec) -> Scene {
    let scene = Scene::of(spec);
    scene.run("DELETE FROM messages WHERE id BETWEEN 30 AND 55 OR id % 17 = 0");
    scene
}

fn with_sibling(scene: &Scene) -> Scene {
    let copy = scene.copy();
    let sibling = copy.dir.path().join("profiles").join("sibling");
    std::fs::create_dir_all(&sibling).unwrap();
    std::fs::copy(&scene.store, sibling.join("state.db")).unwrap();
    copy
}

fn assert_costs_only_the_rows_hit(spec: &Spec, accidents: &[Accident]) {
    let original = used(spec);
    let (before, pages) = (original.rows("messages"), original.pages_of_messages());
    let image = std::fs::read(&original.store).unwrap();
    for accident in accidents {
        let case = format!("{} on {spec:?}", accident.name());
        let scene = with_sibling(&original);
        accident.apply(&scene.store, 1).unwrap();
        let damaged = std::fs::read(&scene.store).unwrap();
        let size = spec.page_size as usize;
        let is_hit = |page: &u64| {
            let range = (*page as usize - 1) * size..*page as usize * size;
            damaged.get(range.clone()) != Some(&image[range])
        };
        let harmless = [Accident::Overflow, Accident::WalHot, Accident::WalTorn].contains(accident);
        let hit = pages.iter().filter(|(_, on)| !harmless && on.iter().any(is_hit)).map(|m| *m.0);

        let repaired = scene.repair();
        let after = scene.rows("messages");
        let lost = changed(&before, &after);
        assert!(lost.is_subset(&BTreeSet::from_iter(hit)), "{case}: lost {lost:?}");
        assert!(after.keys().all(|id| before.contains_key(id)), "{case}: a deleted row is back");
        assert!(lost.is_empty() || repaired.rows_lost, "{case}: the loss is not reported");
        assert_eq!(scene.one::<u32>("PRAGMA page_size"), spec.page_size);
        assert_eq!(scene.one::<bool>("PRAGMA auto_vacuum"), spec.auto_vacuum);
        assert_eq!(scene.one::<String>("PRAGMA journal_mode"), "wal");
    }
}

fn curable() -> Vec<Accident> {
    let others = [Accident::ZeroByte, Accident::AllNul, Accident::TextBit];
    Accident::ALL.iter().copied().filter(|accident| !others.contains(accident)).collect()
}

#[test]
fn every_accident_to_an_inline_store_costs_only_the_rows_that_it_hit() {
    assert_costs_only_the_rows_hit(
        &Spec { messages: 120, ..Spec::new(Layout::Inline) },
        &curable(),
    );
}

#[test]
fn every_accident_to_an_external_store_costs_only_the_rows_that_it_hit() {
    assert_costs_only_the_rows_hit(
        &Spec { messages: 120, ..Spec::new(Layout::External) },
        &curable(),
    );
}

#[test]
fn other_page_sizes_and_auto_vacuum_fare_the_same() {
    use Accident::{FtsData, Header, MessagesLeaf, MessagesRoot, Page1};
    for (page_size, auto_vacuum) in [(1024, false), (65_536, false), (4096, true)] {
        let spec = Spec { page_size, auto_vacuum, messages: 100, ..Spec::new(Layout::External) };
        assert_costs_only_the_rows_hit(
            &spec,
            &[Header, Page1, MessagesLeaf, MessagesRoot, FtsData],
        );
    }
}

#[test]
fn damage_that_took_no_row_is_reported_as_lossless() {
    use Accident::{Freelist, IndexPage, MessagesRoot, Overflow, Page1};
    let original = used(&Spec { messages: 120, ..Spec::new(Layout::External) });
    for accident in [Page1, MessagesRoot, Overflow, IndexPage, Freelist] {
        let scene = original.copy();
        accident.apply(&scene.store, 2).unwrap();
        let salvaged = scene.root().salvage(&scene.store, scene.dir.path().join("new.db")).unwrap();
        assert!(salvaged.lossless(), "{}: {salvaged:#?}", accident.name());
    }
}

#[test]
fn a_file_of_zeros_is_said_to_hold_nothing() {
    let scene = Scene::small(Layout::External);
    Accident::AllNul.apply(&scene.store, 0).unwrap();
    let output = scene.dir.path().join("new.db");
    let salvaged = scene.root().salvage(&scene.store, &output).unwrap();
    assert!(salvaged.holds_nothing && !salvaged.lossless() && !output.exists());
    let repaired = scene.root().repair(&scene.store, Tolerance::BestEffort).unwrap();
    assert!(repaired.rows_lost && repaired.steps.ends_with(&[Rung::Quarantine]));
}

#[test]
fn text_that_is_not_utf8_is_carried_as_it_is() {
    let scene = Scene::small(Layout::External);
    Accident::TextBit.apply(&scene.store, 0).unwrap();
    let before = scene.rows("messages");
    scene.zap(&[scene.leaf("idx_messages_session", 0)]);
    let repaired = scene.root().repair(&scene.store, Tolerance::Lossless).unwrap();
    assert_eq!(repaired.after.verdict, Verdict::Corrupt(Damage::Text));
    assert_eq!(scene.rows("messages"), before);
    scene.assert_sound();
}
