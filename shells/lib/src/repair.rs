//! Repairing a store in a home, with the help of that home's snapshots.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use statekeep_core::health::Verdict;
use statekeep_core::health::repair::Repair;
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::repair::{Past, climb};
use statekeep_sqlite::salvage::{self, Donors};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::real_path;
use statekeep_sqlite::{
    Depth, Error, ErrorKind, Progress, RebuiltIndex, RepairReport, Result, check, search,
};

use crate::health;
use crate::hermes::{Hermes, Salvaged};
use crate::home::{Home, Layout};
use crate::identity::renames;
use crate::locked::Locked;
use crate::snapshot::{self, Listing, Snapshot, elsewhere, find};

/// What a repair did.
pub type Repaired = RepairReport<Salvaged>;

/// Where a salvage gets the rows that the damage took.
#[derive(Clone, Copy)]
pub(crate) enum Filler<'a> {
    NewestGood,
    /// The store in a guard's own snapshot, and no other.
    Only(Option<&'a Path>),
}

pub(crate) fn repair(
    locked: Locked<'_>,
    machine: Repair,
    store: &Path,
    filler: Filler<'_>,
) -> Result<Repaired> {
    let past = Snapshots::new(locked.layout, locked.progress, store, filler);
    Ok(climb(machine, store, &past, locked.tools())?.map_salvage(Salvaged::from))
}

pub(crate) fn reindex(locked: Locked<'_>, store: &Path) -> Result<Vec<RebuiltIndex>> {
    recover(store, locked.progress)?;
    let mut health = check::before_writing(store, &Hermes, locked.progress)?;
    if !health.allows_reindex() {
        // For a refusal that names all the damage and the holders.
        health = health::check(store, Depth::Pages, locked.progress)?;
    }
    match health.verdict {
        _ if health.allows_reindex() => {
            search::rebuild_store(store, None, &Hermes, locked.progress)
        }
        Verdict::Empty(_) if !health.is_trouble() => Ok(Vec::new()),
        _ => Err(health.refusal()),
    }
}

pub(crate) fn salvage(
    layout: &Layout,
    store: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<Salvaged> {
    let past = Snapshots::new(layout, progress, store, Filler::NewestGood);
    salvage::with_donors(store, output, &Hermes, &past.donors()?, progress).map(Salvaged::from)
}

/// Lets SQLite roll back a hot journal, if there is one.
pub(crate) fn recover(store: &Path, progress: &Progress) -> Result<()> {
    statekeep_sqlite::repair::recover(store, &Hermes, progress)
}

/// The snapshots that lie beside a store.
struct Snapshots<'a> {
    layout: &'a Layout,
    progress: &'a Progress,
    store: &'a Path,
    filler: Filler<'a>,
    /// The donor of rows, whose folder may last only as long as it does.
    donor: OnceCell<Snapshot>,
    /// The same, if the store is not a profile's.
    other_donor: OnceCell<Snapshot>,
}

impl<'a> Snapshots<'a> {
    fn new(
        layout: &'a Layout,
        progress: &'a Progress,
        store: &'a Path,
        filler: Filler<'a>,
    ) -> Self {
        Self {
            layout,
            progress,
            store,
            filler,
            donor: OnceCell::new(),
            other_donor: OnceCell::new(),
        }
    }

    /// The store of the newest snapshot that has history and proves good now, wherever it lies. A
    /// destination that is out of reach must not hold up a repair, which keeps the damaged file.
    fn newest_good(&self, in_home: &[Snapshot]) -> Result<Option<PathBuf>> {
        let mut all = Listing { snapshots: in_home.to_vec(), ..Listing::default() };
        if let Some(home) = self
            .layout
            .homes()?
            .iter()
            .find(|home| real_path(&home.store()) == real_path(self.store))
        {
            all.add(elsewhere::remembered(self.layout, Some(home))?);
        }
        for snapshot in all.snapshots.iter().filter(|one| one.looks_good() && one.has_rows()) {
            let at_hand = match snapshot.store_at_hand(self.layout, self.progress) {
                Err(error) if error.kind() != ErrorKind::Cancelled => continue,
                at_hand => at_hand?,
            };
            if at_hand.store_if_good(self.progress)?.is_some() {
                return Ok(Some(self.donor.get_or_init(|| at_hand.into_owned()).store()));
            }
        }
        Ok(None)
    }

    /// The same for any other database in a home.
    fn newest_good_database(&self) -> Result<Option<PathBuf>> {
        let (layout, progress, real) = (self.layout, self.progress, real_path(self.store));
        let inside = |home: Home| {
            let file = real.strip_prefix(real_path(home.dir())).ok()?.iter().map(|it| it.to_str());
            let file = InsidePath::try_from(file.collect::<Option<Vec<_>>>()?.join("/")).ok()?;
            Some((home, file))
        };
        // The default profile's folder holds the others.
        let found = layout.homes()?.into_iter().filter_map(inside);
        let Some((home, file)) = found.min_by_key(|(_, file)| file.as_str().len()) else {
            return Ok(None);
        };
        let all = find::everywhere(layout, &home)?.snapshots;
        for snapshot in all.iter().filter(|one| one.has_good_database(&file)) {
            let part = match snapshot.part(|other| *other == file, layout, progress) {
                Err(error) if error.kind() != ErrorKind::Cancelled => continue,
                part => part?,
            };
            if part.verify(progress)?.facts.intact {
                return Ok(Some(self.other_donor.get_or_init(|| part).file(&file)));
            }
        }
        Ok(None)
    }
}

impl Past for Snapshots<'_> {
    fn had_rows(&self) -> Result<bool> {
        snapshot::had_history(self.store)
    }

    fn donors(&self) -> Result<Donors> {
        let Self { layout, store, filler, .. } = *self;
        let listing = snapshot::of_home(fs::parent(store), None)?;
        if let Some(error) = listing.unreadable.into_iter().find(Error::is_obstacle) {
            return Err(error);
        }
        let snapshots = Vec::from_iter(listing.snapshots.into_iter().filter(Snapshot::looks_good));
        let rows = match filler {
            Filler::Only(own) => own.map(Path::to_owned),
            Filler::NewestGood if store.ends_with(STORE) => self.newest_good(&snapshots)?,
            Filler::NewestGood => self.newest_good_database()?,
        };
        let mut schemas = Vec::from_iter(snapshots.iter().map(Snapshot::store));
        let donor = self.donor.get().map(Snapshot::store);
        schemas.extend(donor.filter(|donor| !schemas.contains(donor)));
        let mut kin =
            if store.ends_with(STORE) { Vec::new() } else { std::mem::take(&mut schemas) };
        kin.extend(layout.homes()?.iter().map(Home::store));
        kin.retain(|donor| real_path(donor) != real_path(store));
        Ok(Donors { schemas, kin, rows })
    }

    fn newest_copy(&self) -> Result<Option<PathBuf>> {
        let snapshots = snapshot::of_home(fs::parent(self.store), None)?.snapshots;
        let newest = snapshots.iter().find(|one| one.looks_good() && self.store.ends_with(STORE));
        Ok(newest.map(Snapshot::store))
    }

    fn update_old_rows(&self, staged: &Path) -> Result<()> {
        let home = self.layout.homes()?.into_iter().find(|home| home.store() == self.store);
        let Some(home) = home else { return Ok(()) };
        renames::since(self.layout, &home, None, self.progress)?.apply_to_store(staged)
    }
}
