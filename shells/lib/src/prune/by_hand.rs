//! Overruling the rules for one snapshot: pinning it, and removing it.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::Stored;
use statekeep_core::restore::prune::Fate;
use statekeep_core::restore::retention::Retention;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::replace::set_aside;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Result, versioned};

use super::fates::Rule;
use super::{Judge, Pruned, SpareReason};
use crate::destination::Place;
use crate::home::Home;
use crate::locked::Locked;
use crate::snapshot::{PIN, Snapshot, elsewhere, find};

#[derive(Serialize)]
struct Pin {
    /// When, in Unix seconds.
    created: i64,
}

impl Stored for Pin {
    const VERSION: u32 = 1;
}

/// What [`Root::remove_snapshot`](crate::Root::remove_snapshot) would destroy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removal {
    /// The snapshot, or the set-aside store.
    #[serde(flatten)]
    pub folder: Pruned,
    /// Why no rule would remove it, if it is the last copy of something.
    #[serde(flatten)]
    pub last_copy: Option<SpareReason>,
}

pub(crate) fn pin(_: Locked<'_>, snapshot: &Snapshot, now: Timestamp) -> Result<()> {
    match &snapshot.held {
        Some(held) => held.set_pinned(true),
        None => versioned::write(&snapshot.path.join(PIN), &Pin { created: now.as_second() }),
    }
}

pub(crate) fn unpin(_: Locked<'_>, snapshot: &Snapshot) -> Result<()> {
    match &snapshot.held {
        Some(held) => held.set_pinned(false),
        None => fs::remove_file(&snapshot.path.join(PIN)),
    }
}

impl Judge<'_> {
    pub(crate) fn plan_removal(
        &self,
        wanted: &Path,
        home: &Home,
        others: &[Home],
    ) -> Result<Removal> {
        let mut removal = None;
        for home in [home].into_iter().chain(others) {
            removal =
                removal.map_or_else(|| self.other_removal(wanted, home), |it| Ok(Some(it)))?;
        }
        let removal = match removal {
            Some(removal) => removal,
            None => self.snapshot_removal(&find::named(self.layout, wanted, home, others)?)?,
        };
        let refuse = |why| Error::new(ErrorKind::Refused, why).at(&removal.folder.path);
        match removal.last_copy {
            Some(SpareReason::Pinned) => Err(refuse("it is pinned").with_remedy(
                "run `{}` first",
                Action::Unpin(removal.folder.path.display().to_string()),
            )),
            Some(SpareReason::Needed) => Err(refuse("an unfinished guard needs it")
                .with_remedy("finish that first; `{}` says how", Action::Examine)),
            _ => Ok(removal),
        }
    }

    pub(crate) fn remove(&self, locked: Locked<'_>, agreed: &Removal) -> Result<()> {
        let Pruned { path, profile, .. } = &agreed.folder;
        let home = locked.layout.place_of(profile);
        if self.plan_removal(path, &home, &[])?.last_copy.is_some() && agreed.last_copy.is_none() {
            let message = "it has become the last copy of something, and was left as it is";
            return Err(Error::new(ErrorKind::Busy, message).at(path).with_hint("look again"));
        }
        let snapshot = find::named(self.layout, path, &home, &[]).ok();
        match snapshot.as_ref().and_then(|snapshot| snapshot.held.as_ref()) {
            Some(held) => held.remove()?,
            None => super::remove(path)?,
        }
        snapshot.map_or(Ok(()), |snapshot| snapshot.forget_rollback(&home))
    }

    fn snapshot_removal(&self, snapshot: &Snapshot) -> Result<Removal> {
        snapshot.require_ours()?;
        // It is judged as a prune would judge it that must keep all the others.
        let mut all = match snapshot.destination.as_ref().filter(|_| snapshot.held.is_some()) {
            Some(place) => elsewhere::all(self.layout, &Place::named(self.layout, place)?)?,
            None => find::Listing::of(&[fs::parent(&snapshot.path).into()], None)?,
        }
        .snapshots;
        all.retain(|other| other.is_ours() && other.taken_of().is_some());
        all.retain(|other| other.path.parent() == snapshot.path.parent());
        // Another machine's snapshots are no copies of this one's.
        let is_elsewhere = !snapshot.path.starts_with(self.layout.dir());
        all.retain(|other| !is_elsewhere || other.source == snapshot.source);
        all.iter_mut().for_each(|other| other.pinned |= other.path != snapshot.path);
        let home = self.layout.place_of(&snapshot.profile);
        let fates = self.fates(&home, &all, Rule::Keep(Retention { count: 0, seconds: 0 }))?;
        let fate = all.iter().zip(fates).find(|(other, _)| other.path == snapshot.path);
        let last_copy = match fate {
            Some((_, Fate::Goes)) => None,
            Some((_, Fate::Spared(reason))) => Some(reason),
            _ => Some(SpareReason::Unreadable),
        };
        Ok(Removal { folder: Pruned::of_snapshot(snapshot), last_copy })
    }

    /// Of a set-aside store, or of a snapshot whose manifest is damaged.
    fn other_removal(&self, wanted: &Path, home: &Home) -> Result<Option<Removal>> {
        let resolved = fs::resolve(wanted).ok();
        let is_it = |dir: &Path| {
            dir.file_name() == Some(wanted.as_os_str())
                || Some(dir) == resolved.as_deref()
                || dir == wanted
        };
        if let Some(path) =
            fs::list(&find::own_folder(home.dir()))?.into_iter().find(|dir| is_it(dir))
            && Snapshot::read(&path, None).is_err_and(|error| error.kind() == ErrorKind::Invalid)
        {
            if fs::exists(&path.join(PIN))? {
                // `unpin` cannot read it either.
                let hint = format!("remove {} first", quoted(path.join(PIN)));
                return Err(Error::new(ErrorKind::Refused, "it is pinned")
                    .at(&path)
                    .with_hint(hint));
            }
            let (id, profile) =
                (fs::name(&path).unwrap_or_default().to_owned(), home.name().clone());
            // Only its name still says who took it.
            let may_be_needed =
                id.contains("-guard") && !(self.needed)(self.layout, home)?.runs.is_empty();
            let reason = if may_be_needed { SpareReason::Needed } else { SpareReason::Unreadable };
            let modified = path.metadata().and_then(|found| found.modified()).at(&path)?;
            let created = jiff::Timestamp::try_from(modified).map_or(0, |time| time.as_second());
            let folder = Pruned { id, profile, created, size: fs::size(&path.join(STORE))?, path };
            return Ok(Some(Removal { folder, last_copy: Some(reason) }));
        }
        let Some((dir, receipt)) =
            set_aside::list(home.dir())?.into_iter().find(|(dir, _)| is_it(dir))
        else {
            return Ok(None);
        };
        let last_copy = self.why_set_aside_stays(home, &dir.join(&receipt.file))?;
        Ok(Some(Removal { folder: Pruned::of_set_aside(home, &dir, &receipt)?, last_copy }))
    }
}

impl Snapshot {
    pub(crate) fn require_ours(&self) -> Result<()> {
        if self.is_ours() {
            return Ok(());
        }
        let message = "it is among Hermes's own snapshots, which only Hermes changes or removes";
        Err(Error::new(ErrorKind::Refused, message)
            .at(&self.path)
            .with_hint("to keep it, copy its folder elsewhere"))
    }
}
