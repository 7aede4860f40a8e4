//! Seeing what a home has lost since a snapshot. [`compare`] counts it and judges it.
//!
//! [`compare`]: statekeep_core::restore::compare

mod baseline;
pub(crate) mod notes;
mod state;

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use statekeep_core::restore::compare::{Gone, totals_show_a_loss};
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Remedy, Result};

use self::baseline::Baseline;
use self::notes::{Note, Standing};
pub(crate) use self::state::State;
use crate::destination::sent;
use crate::hermes::{chats, counts};
use crate::home::{Home, Layout};
use crate::snapshot::{Listing, Snapshot, find};

/// A command names no more paths than this, and otherwise their folder.
const MOST_PATHS: usize = 20;

/// Something that a snapshot has and its home lacks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// What it is.
    #[serde(flatten)]
    pub gone: Gone,
    /// The step that brings back just that.
    #[serde(rename = "next", serialize_with = "as_command")]
    pub remedy: Remedy,
}

fn as_command<S: Serializer>(remedy: &Remedy, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(remedy)
}

impl Loss {
    pub(crate) fn new(home: &Home, snapshot: &Snapshot, gone: Gone) -> Result<Self> {
        let id = snapshot.reference();
        let action = match gone.file.strip_suffix('/') {
            Some(folder) => Action::RestoreOnly(missing_below(folder, home, snapshot)?, id),
            None if gone.file != STORE => Action::RestoreOnly(vec![gone.file.clone()], id),
            None if gone.conversations > 0 && gone.conversations == gone.names.len() as u64 => {
                Action::RestoreSessions(gone.names.clone(), id)
            }
            None => Action::MergeSnapshot(id),
        };
        Ok(Self { gone, remedy: Remedy::from(action).aimed_at(Some(home.name()), None) })
    }
}

/// The uppermost paths in `folder` that the home lacks, so that nothing is overwritten.
fn missing_below(folder: &str, home: &Home, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut missing = BTreeSet::new();
    for file in snapshot
        .whole()?
        .files
        .keys()
        .map(|it| it.as_str())
        .filter(|it| files::is_within(it, folder))
    {
        let mut places = file.match_indices('/').map(|(end, _)| &file[..end]).chain([file]);
        missing.extend(
            places
                .find(|it| fs::exists(&home.dir().join(it)).is_ok_and(|is| !is))
                .map(String::from),
        );
    }
    Ok(if (1..=MOST_PATHS).contains(&missing.len()) {
        Vec::from_iter(missing)
    } else {
        vec![folder.into()]
    })
}

/// The large losses of one home, as they stand.
#[derive(Default)]
pub(crate) struct Review<'a> {
    /// Each with a snapshot from before it, the newest first.
    pub(crate) losses: Vec<(&'a Snapshot, Gone)>,
    /// The notes of what is no longer missing.
    mended: Vec<Note>,
}

impl<'a> Review<'a> {
    /// Compares `now` with the newest of `all`, and with each that has a note.
    pub(crate) fn of(
        layout: &Layout,
        home: &Home,
        all: &'a [Snapshot],
        now: &State,
    ) -> Result<Self> {
        let (notes, mut review) = (notes::all(home)?, Self::default());
        let last_sent =
            sent::all(home.dir())?.iter().map(|it| it.current_ms).max().unwrap_or(i64::MIN);
        let in_home =
            all.iter().filter(|it| it.destination.is_none() && it.age_key().0 >= last_sent);
        let place = all.iter().find_map(|it| it.destination.as_ref());
        let sent = all.iter().filter(|it| place.is_some() && it.destination.as_ref() == place);
        let mut baselines = Baseline::each(home, in_home, all);
        baselines.extend(Baseline::each(home, sent, all));
        for snapshot in all {
            let baseline = baselines.iter().find(|it| std::ptr::eq(it.snapshot, snapshot));
            let own = Vec::from_iter(notes.iter().filter(|note| note.is_of(snapshot)));
            if baseline.is_none() && own.is_empty() {
                continue;
            }
            let (mut gone, unrestored) = (
                State::of_snapshot(snapshot)?.gone_in(now, layout, home),
                Baseline::new(snapshot, all),
            );
            gone.retain(|it| unrestored.speaks_for(&it.file));
            let accepted = |it: &Gone| notes::accepted(&notes, &it.file, snapshot.age_key().0);
            let stands = |note: &Note, it: &Gone| {
                note.subject == it.file
                    && (note.standing == Standing::Taken
                        || (it.still_stands() && accepted(it) == 0)
                        || it.is_large_beyond(accepted(it)))
            };
            let is_mended =
                |note: &&&Note| now.shows(&note.subject) && !gone.iter().any(|it| stands(note, it));
            review.mended.extend(own.iter().filter(is_mended).map(|note| (*note).clone()));
            gone.retain(|it| {
                own.iter().any(|note| note.standing == Standing::Open && stands(note, it))
                    || (it.is_large_beyond(accepted(it))
                        && baseline.is_some_and(|baseline| baseline.speaks_for(&it.file)))
            });
            review.losses.extend(gone.into_iter().map(|gone| (snapshot, gone)));
        }
        Ok(review)
    }

    /// For each file, the loss against the newest snapshot that shows one.
    pub(crate) fn newest(&self) -> impl Iterator<Item = &(&'a Snapshot, Gone)> {
        let mut seen = BTreeSet::new();
        self.losses.iter().filter(move |(_, gone)| seen.insert(&gone.file))
    }

    /// Brings the home's notes up to date.
    pub(crate) fn remember(&self, home: &Home) -> Result<()> {
        let (notes, mut new) = (
            notes::all(home)?,
            self.newest().map(|(snapshot, gone)| Note::of(snapshot, gone, Standing::Open)),
        );
        new.try_for_each(|note| if notes.contains(&note) { Ok(()) } else { note.write(home) })?;
        self.mended.iter().try_for_each(|note| note.remove(home))
    }

    /// Takes them all as meant.
    pub(crate) fn accept(&self, home: &Home) -> Result<()> {
        let notes = notes::all(home)?;
        for (_, Gone { file, .. }) in self.newest() {
            let each = self.losses.iter().filter(|(_, gone)| gone.file == *file);
            let counts = each.map(|(snapshot, gone)| {
                gone.count.saturating_sub(notes::accepted(&notes, file, snapshot.age_key().0))
            });
            Note::accepting(file, counts.max().unwrap_or(0)).write(home)?;
            let mut open =
                notes.iter().filter(|it| it.standing == Standing::Open && it.subject == *file);
            open.try_for_each(|note| note.remove(home))?;
        }
        Ok(())
    }
}

/// Forgets the notes on snapshots that are gone, if `listing` has all that there are.
pub(crate) fn forget_removed(home: &Home, listing: &Listing) -> Result<()> {
    let is_whole =
        listing.unreachable.is_empty() && !listing.unreadable.iter().any(|it| it.is_obstacle());
    let is_orphan = |note: &&Note| {
        is_whole
            && note.standing != Standing::Accepted
            && !listing.snapshots.iter().any(|it| note.is_of(it))
    };
    notes::all(home)?.iter().filter(is_orphan).try_for_each(|note| note.remove(home))
}

/// Forgets each loss that has been made good, or can no longer be.
pub(crate) fn forget_mended(layout: &Layout, home: &Home) -> Result<()> {
    if notes::all(home)?.iter().all(|note| note.standing == Standing::Accepted) {
        return Ok(());
    }
    let listing = find::everywhere(layout, home)?;
    let counts = counts::of_live(&home.store(), &Default::default()).ok();
    let now = State::of_home(home, &listing.snapshots, counts)?;
    Review::of(layout, home, &listing.snapshots, &now)?.remember(home)?;
    forget_removed(home, &listing)
}

/// A sentence for each large loss that was seen, and has been neither made good nor accepted.
pub(crate) fn noted(home: &Home) -> Result<Vec<String>> {
    let open = notes::all(home)?.into_iter().filter(|note| note.standing == Standing::Open);
    Ok(open.map(|note| note.sentence).collect())
}

/// As [`noted`], with any loss of history since a backup that had these counts. That is looked into
/// only if the totals suggest one, so that it takes no time in a healthy home.
pub(crate) fn at_a_glance(
    layout: &Layout,
    home: &Home,
    last: Option<(i64, Counts)>,
) -> Result<Vec<String>> {
    let (noted, totals) = (noted(home)?, chats::totals(&home.store()).ok().flatten());
    let has_fallen = |((_, had), has): &((i64, Counts), [u64; 2])| {
        totals_show_a_loss([had.sessions, had.messages], *has)
    };
    let Some(((time_ms, had), has)) =
        last.zip(totals).filter(has_fallen).filter(|_| noted.is_empty())
    else {
        return Ok(noted);
    };
    let all = find::listing(home)?.snapshots;
    if all.iter().any(|it| it.age_key().0 >= time_ms) {
        let review = Review::of(layout, home, &all, &State::of_home(home, &all, None)?)?;
        return Ok(review
            .newest()
            .map(|(snapshot, gone)| Note::of(snapshot, gone, Standing::Open).sentence)
            .collect());
    }
    let sentence =
        format!("its store has {} messages, and had {} at the last backup", has[1], had.messages);
    Ok(Vec::from_iter(
        (notes::accepted(&notes::all(home)?, STORE, time_ms) == 0).then_some(sentence),
    ))
}
