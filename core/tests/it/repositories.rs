//! Thinning a history, sending to a repository, and which snapshot is the latest.

use statekeep_core::restore::choice::{Offer, latest};
use statekeep_core::restore::send::{Effect, Outcome, Reply, SendSnapshot};
use statekeep_core::restore::thin::Thinning;
use statekeep_core::{Failure, World, run};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// The times of the snapshots that are left, newest first, after thinning at each of `times`.
fn thinned(thinning: Thinning, times: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut kept = Vec::new();
    for now in times {
        kept.insert(0, now);
        let wanted = thinning.wanted(now, &Vec::from_iter(kept.iter().map(|time| now - time)));
        kept = kept
            .into_iter()
            .zip(wanted)
            .filter(|(_, is_wanted)| *is_wanted)
            .map(|(time, _)| time)
            .collect();
    }
    kept
}

/// Whether the gap before each snapshot is no wider than its age allows.
fn is_dense(kept: &[u64]) -> bool {
    let widest = |age| match age / DAY {
        0 => HOUR,
        1..28 => DAY,
        28..168 => 7 * DAY,
        _ => 30 * DAY,
    };
    kept.windows(2).all(|pair| pair[0] - pair[1] <= widest(kept[0] - pair[1]))
}

#[test]
fn a_year_of_hourly_snapshots_thins_to_few_that_reach_all_the_way_back() {
    let year = || (0..365 * 24).map(|hour| 1_700_000_000 + hour * HOUR);
    let kept = thinned(Thinning::default(), year());
    assert!(kept.len() < 120 && is_dense(&kept) && kept[0] - kept[kept.len() - 1] > 335 * DAY);

    let mut twin = Thinning::default();
    twin.days = 0;
    assert!(!is_dense(&thinned(twin, year())));
}

#[test]
fn every_snapshot_younger_than_a_day_stays() {
    let mut recent_only = Thinning::default();
    (recent_only.hours, recent_only.days, recent_only.weeks, recent_only.months) = (0, 0, 0, 0);
    assert_eq!(
        recent_only.wanted(9 * DAY, &[0, DAY - 1, DAY, DAY + 1]),
        [true, true, false, false]
    );
}

#[test]
fn a_clock_that_jumps_ahead_costs_no_old_snapshot_but_one_of_each_kind() {
    let month = || (0..30 * 24).map(|hour| hour * HOUR);
    let [steady, jumped] =
        [None, Some(9000 * DAY)].map(|jump| thinned(Thinning::default(), month().chain(jump)));
    assert!(steady.iter().filter(|time| !jumped.contains(time)).count() <= 4);
}

/// A repository that answers by the digits of a number.
struct Repository {
    script: u32,
    /// The twin does not ask whether an upload is whole.
    looks: bool,
    is_last_whole: bool,
    is_new_whole: bool,
    is_listed: bool,
}

impl World<SendSnapshot> for Repository {
    fn perform(&mut self, effect: Effect) -> Reply {
        let reply =
            [Reply::Done, Reply::No, Reply::Failed(Failure::Busy)][self.script as usize % 3];
        self.script /= 3;
        match effect {
            Effect::FindLast => self.is_last_whole = reply == Reply::Done,
            Effect::FindNew => self.is_new_whole = reply == Reply::Done,
            Effect::Publish => self.is_listed = reply == Reply::Done,
            Effect::Compare | Effect::Upload => {}
        }
        if effect == Effect::FindNew && !self.looks { Reply::Done } else { reply }
    }
}

/// In how many of all runs a snapshot is sent, and in how many a promise is broken.
fn sent_and_broken(looks: bool) -> [usize; 2] {
    let mut counts = [0; 2];
    for (script, machine) in (0..243)
        .flat_map(|it| [SendSnapshot::always(), SendSnapshot::if_changed()].map(|one| (it, one)))
    {
        let mut world = Repository {
            script,
            looks,
            is_last_whole: false,
            is_new_whole: false,
            is_listed: false,
        };
        let outcome = run(machine, &mut world);
        let is_true = (outcome == Outcome::Sent) == world.is_listed
            && (outcome != Outcome::Unchanged || world.is_last_whole);
        counts[0] += usize::from(outcome == Outcome::Sent);
        counts[1] += usize::from(!is_true || (world.is_listed && !world.is_new_whole));
    }
    counts
}

#[test]
fn only_a_whole_snapshot_is_listed_or_stands_for_a_new_one() {
    assert!(matches!(sent_and_broken(true), [(1..), 0]));
    assert!(matches!(sent_and_broken(false), [_, (1..)]));
}

#[test]
fn the_latest_is_the_newest_sound_backup_with_history() {
    let offer = |is_backup, is_fit, has_rows| {
        let mut offer = Offer::default();
        (offer.is_backup, offer.is_fit, offer.has_rows) = (is_backup, is_fit, has_rows);
        offer
    };
    let all = [
        offer(false, true, true),
        offer(true, false, true),
        offer(true, true, false),
        offer(true, true, true),
    ];
    assert_eq!([2, 3, 4].map(|count| latest(&all[..count])), [None, Some(2), Some(3)]);
}
