//! Searching every profile, and what only snapshots still have.

use std::collections::BTreeSet;

use serde::Serialize;
use statekeep_core::profile::ProfileName;
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use super::{History, Hit, Query};
use crate::hermes::{compare, counts};
use crate::home::{Home, Layout};
use crate::snapshot::{Listing, Snapshot, elsewhere, find};

/// A message that matched, and where it is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Found {
    /// The message.
    #[serde(flatten)]
    pub hit: Hit,
    /// Whose it is.
    pub profile: ProfileName,
    /// If the profile no longer has it, the [reference](Snapshot::reference) of the newest snapshot
    /// that does.
    pub snapshot: Option<String>,
    /// If the profile itself is gone, where that snapshot is kept and when it was taken.
    #[serde(skip)]
    pub deleted_profile: Option<Snapshot>,
}

/// What [`Root::search_everywhere`](crate::Root::search_everywhere) found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// What only snapshots have, and then the rest, each from the newest on.
    pub matches: Vec<Found>,
    /// Why each store, snapshot or destination that is not in it could not be searched.
    pub unsearched: Vec<Error>,
}

pub(crate) struct Job<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) query: Query<'a>,
    pub(crate) limit: u32,
    pub(crate) progress: &'a Progress,
}

impl Job<'_> {
    pub(crate) fn run(&self, only: Option<&ProfileName>) -> Result<Search> {
        let (mut all, homes) =
            (elsewhere::remembered(self.layout, None)?, self.layout.homes_on_disk()?);
        for home in &homes {
            all.add(find::listing(home)?);
        }
        let Listing { snapshots, unreadable, unreachable } = all;
        let mut search = Search { unsearched: unreachable, ..Search::default() };
        search
            .unsearched
            .extend(unreadable.into_iter().filter(|it| it.kind() != ErrorKind::NotFound));
        let names = homes.iter().map(Home::name).chain(snapshots.iter().map(|one| &one.profile));
        for name in
            BTreeSet::from_iter(names).into_iter().filter(|name| only.is_none_or(|it| it == *name))
        {
            let own = snapshots.iter().filter(|one| one.profile == *name && one.has_rows());
            self.in_profile(&self.layout.place_of(name), own, &mut search)?;
        }
        let order = |one: &Found| (one.snapshot.is_some(), one.hit.timestamp);
        search
            .matches
            .sort_by(|a, b| order(b).partial_cmp(&order(a)).unwrap_or(std::cmp::Ordering::Equal));
        search.matches.truncate(self.limit as usize);
        Ok(search)
    }

    fn in_profile<'a>(
        &self,
        home: &Home,
        snapshots: impl Iterator<Item = &'a Snapshot>,
        search: &mut Search,
    ) -> Result<()> {
        let found = |hit, snapshot: Option<&Snapshot>| Found {
            hit,
            profile: home.name().clone(),
            snapshot: snapshot.map(Snapshot::reference),
            deleted_profile: snapshot
                .filter(|_| self.layout.home_on_disk(home.name()).is_err())
                .cloned(),
        };
        let live = History::open(home.store(), self.progress)
            .and_then(|it| it.search(self.query, self.limit));
        let is_read = live.is_ok();
        let live = search.note(live)?;
        search.matches.extend(live.into_iter().map(|hit| found(hit, None)));
        let (mut later, mut seen) =
            (counts::of_live(&home.store(), self.progress).unwrap_or_default(), BTreeSet::new());
        for snapshot in snapshots {
            if is_read && !self.may_have_more(snapshot, home, later) {
                continue;
            }
            let hits = self.in_snapshot(snapshot, is_read.then_some(home));
            later = snapshot.counts.filter(|_| hits.is_ok()).unwrap_or(later);
            let mut hits = search.note(hits)?;
            hits.retain(|hit| seen.insert((hit.session_id.clone(), hit.timestamp.to_bits())));
            search.matches.extend(hits.into_iter().map(|hit| found(hit, Some(snapshot))));
        }
        Ok(())
    }

    /// Most have nothing that the next newer one lacks, and fetching one is slow.
    fn may_have_more(&self, snapshot: &Snapshot, home: &Home, later: Counts) -> bool {
        match (&snapshot.held, snapshot.counts) {
            (Some(_), Some(counts)) => {
                counts.may_lack(later) > 0 || snapshot.has_note(home).unwrap_or(true)
            }
            _ => {
                !compare::behind(&home.store(), &snapshot.store()).is_ok_and(|lacking| lacking == 0)
            }
        }
    }

    fn in_snapshot(&self, snapshot: &Snapshot, live: Option<&Home>) -> Result<Vec<Hit>> {
        let at_hand = snapshot.store_at_hand(self.layout, self.progress)?;
        let live = live.map(Home::store).unwrap_or_default();
        let lacking = compare::lacking_ids(&live, &at_hand.store())?;
        super::search::among(&at_hand.store(), &lacking, self.query, self.limit, self.progress)
    }
}

impl Search {
    fn note(&mut self, hits: Result<Vec<Hit>>) -> Result<Vec<Hit>> {
        match hits {
            Err(error)
                if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Invalid)
                    && error.path().is_none() =>
            {
                Err(error)
            }
            hits => Ok(hits.map_err(|error| self.unsearched.push(error)).unwrap_or_default()),
        }
    }
}
