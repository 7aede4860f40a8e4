//! Damage with no story behind it. `STATEKEEP_SEEDS=5000` runs more cases, and
//! `STATEKEEP_FIRST_SEED` skips to one.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use statekeep::{Damage, Depth, Tolerance, Verdict};
use statekeep_sample::Layout;

use super::{Scene, changed};

const PAGE: usize = 4096;

fn harm(image: &mut Vec<u8>, rng: &mut Rng) {
    let (pages, original) = (image.len() / PAGE, image.clone());
    for _ in 0..rng.usize(1..=4) {
        // The schema and the roots are few, and come first.
        let start = PAGE * if rng.u8(..3) == 0 { rng.usize(..12) } else { rng.usize(..pages) };
        let page = &mut image[start..start + PAGE];
        match rng.u8(..6) {
            0 => page.fill(0),
            1 => rng.fill(page),
            2 => page[512 * rng.usize(..8)..][..512].fill(0),
            3 => page[rng.usize(..16)] ^= 1 << rng.u8(..8),
            4 => page[rng.usize(..PAGE)] ^= 1 << rng.u8(..8),
            _ => page.copy_from_slice(&original[PAGE * rng.usize(..pages)..][..PAGE]),
        }
    }
    if rng.u8(..6) == 0 {
        image.truncate(rng.usize(image.len() / 2..image.len()));
    }
}

#[test]
fn random_damage_ends_in_a_sound_store_with_every_untouched_row() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let seeds = setting("STATEKEEP_FIRST_SEED", 0)..setting("STATEKEEP_SEEDS", 16);
    let mut failures = Vec::new();
    for (layout, parity) in Layout::ALL.into_iter().zip(0..) {
        let original = Scene::small(layout);
        original.run("DELETE FROM messages WHERE id BETWEEN 30 AND 55");
        let (before, pages) = (original.rows("messages"), original.pages_of_messages());
        let sound = fs::read(&original.store).unwrap();
        for seed in seeds.clone().filter(|seed| seed % 2 == parity) {
            let (scene, mut image) = (Scene::empty(), sound.clone());
            harm(&mut image, &mut Rng::with_seed(seed));
            fs::write(&scene.store, &image).unwrap();
            let sibling = scene.dir.path().join("profiles").join("sibling");
            fs::create_dir_all(&sibling).unwrap();
            fs::write(sibling.join("state.db"), &sound).unwrap();
            let is_hit = |page: &u64| {
                let range = (*page as usize - 1) * PAGE..*page as usize * PAGE;
                image.get(range.clone()) != sound.get(range)
            };
            let hit =
                BTreeSet::from_iter(pages.iter().filter(|m| m.1.iter().any(is_hit)).map(|m| *m.0));

            let repaired = scene.root().repair(&scene.store, Tolerance::BestEffort);
            let verdict = scene.verdict(Depth::Deep);
            // Bytes that changed inside a value are carried as they are.
            if !matches!(verdict, Verdict::Ok | Verdict::Corrupt(Damage::Text)) {
                failures.push(format!(
                    "seed {seed}: {verdict}: {:?}",
                    repaired.map(|r| (r.steps, r.after.details))
                ));
                continue;
            }
            let after = scene.rows("messages");
            let lost = &changed(&before, &after) - &hit;
            let is_silent = after.len() < before.len() && !repaired.unwrap().rows_lost;
            if !lost.is_empty() || is_silent {
                let sql: String =
                    scene.one("SELECT sql FROM sqlite_master WHERE name = 'messages'");
                failures
                    .push(format!("seed {seed}: in silence: {is_silent}; {sql}; lost {lost:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
