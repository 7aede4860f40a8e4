//! A snapshot that someone asked for: in the home, in a folder elsewhere, or in a repository.

use std::path::{Path, PathBuf};

use statekeep_core::health::{Obstacle, Signal, Verdict};
use statekeep_core::restore::send::SendSnapshot;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Origin, Scope, Unread};
use statekeep_sqlite::db::copy::Life;
use statekeep_sqlite::error::At;
use statekeep_sqlite::journal::{Journal, PATIENCE};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::lock::FileLock;
use statekeep_sqlite::{Action, Advice, Error, ErrorKind, Progress, Result};

use super::contents::Walk;
use super::held::Fetched;
use super::take::{self, Request};
use super::{Snapshot, elsewhere, find, send};
use crate::destination::open::Asked;
use crate::destination::sent::{self, Damage, Sent};
use crate::destination::{self, Place};
use crate::home::{Home, Layout};

/// How to take a snapshot.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BackupOptions {
    /// What to call it. A plain form of this becomes part of its id.
    pub label: Option<String>,
    /// Put it in `<to>/<profile>/`, or in the repository there, and not in the home. The root
    /// remembers that place.
    pub to: Option<PathBuf>,
    /// Take only the databases, settings, logins and memories.
    pub quick: bool,
    /// If a repository's last snapshot holds the same, add none and return that one.
    pub if_changed: bool,
}

pub(crate) struct Backup<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) home: &'a Home,
    pub(crate) options: &'a BackupOptions,
    pub(crate) progress: &'a Progress,
}

impl Backup<'_> {
    /// `lock` tries for the root's lock.
    pub(crate) fn run(&self, lock: impl FnOnce() -> Result<Journal>) -> Result<Snapshot> {
        let Some(to) = &self.options.to else {
            let _journal = lock()?;
            return self.take(self.request(false));
        };
        let place = Place::named(self.layout, to)?;
        place.require_mounted()?;
        // Opening is slow, so it comes before the lock.
        let repository =
            place.is_repository.then(|| place.open(self.layout, Asked::ByName)).transpose()?;
        let earlier = elsewhere::own(self.layout, self.home, &place)?.snapshots;
        let journal = match lock() {
            Err(error) if self.is_read_only(&error) => None,
            journal => Some(journal?),
        };
        let may_write = journal.is_some();
        journal.iter().try_for_each(|journal| destination::name_root(self.layout, journal))?;
        let request = Request { earlier: &earlier, ..self.request(place.is_repository) };
        let (mut snapshot, current_ms) = if let Some(repository) = repository {
            journal.iter().try_for_each(|journal| place.join(self.layout, journal))?;
            let room = Fetched::room(self.layout, 0)?;
            let folder = room.path().join("staged");
            let staged =
                self.take(Request { folder: Some(&folder), life: Life::Passing, ..request })?;
            // Other commands need not wait for the upload.
            drop(journal);
            let machine = if self.options.if_changed {
                SendSnapshot::if_changed
            } else {
                SendSnapshot::always
            };
            let job = send::Job {
                backup: self,
                place: &place,
                repository,
                staged: &staged,
                earlier: &earlier,
            };
            (job.run(machine())?, staged.age_key().0)
        } else {
            let snapshot = self.to_folder(request, to, may_write)?;
            journal.iter().try_for_each(|journal| place.remember(self.layout, journal))?;
            let current_ms = snapshot.age_key().0;
            (snapshot, current_ms)
        };
        snapshot.destination = Some(place.shown());
        if may_write {
            self.note(&place, &snapshot, current_ms)?;
        }
        Ok(snapshot)
    }

    /// How many bytes it would take, before any are saved by a repository.
    pub(crate) fn size(&self) -> Result<u64> {
        let place = self.options.to.as_ref().map(|to| Place::named(self.layout, to)).transpose()?;
        place.iter().try_for_each(Place::require_mounted)?;
        let scope = self.request(place.is_some_and(|place| place.is_repository)).scope;
        let contents = Walk::new(self.home.dir(), scope).run()?;
        let loose: u64 = contents.tree.loose.values().map(|(size, _)| size).sum();
        Ok(take::size_of(self.home.dir(), &contents)? + loose)
    }

    fn request(&self, is_for_repository: bool) -> Request<'_> {
        let scope = match (self.options.quick, is_for_repository) {
            (true, _) => Scope::Quick,
            (false, true) => Scope::Everything,
            (false, false) => Scope::Agent,
        };
        Request { label: self.options.label.as_deref(), scope, ..Request::new(Origin::Backup) }
    }

    fn take(&self, request: Request<'_>) -> Result<Snapshot> {
        let home = || self.layout.home_on_disk(self.home.name());
        let snapshot = request.take_unlocked(self.layout, &home()?, self.progress)?;
        // Without the lock, its owner may have moved the home meanwhile, and files would be missing.
        home().inspect_err(|_| drop(fs::remove_tree(&snapshot.path)))?;
        Ok(snapshot)
    }

    fn to_folder(&self, request: Request<'_>, to: &Path, has_lock: bool) -> Result<Snapshot> {
        // A root that we cannot write has no lock for us, so runs take turns at the target.
        let take_turn = || {
            std::fs::create_dir_all(to).at(to)?;
            FileLock::acquire(&to.join(".lock"), PATIENCE, self.progress)
        };
        let _turn = (!has_lock).then(take_turn).transpose()?;
        let folder = std::path::absolute(to).at(to)?.join(self.home.name().as_str());
        self.take(Request { folder: Some(&folder), ..request })
    }

    fn is_read_only(&self, error: &Error) -> bool {
        error.signal() == Some(Signal::Obstructed(Obstacle::Permission))
            && Journal::names(self.layout.dir()).is_ok_and(|unfinished| unfinished.is_empty())
    }

    fn note(&self, place: &Place, snapshot: &Snapshot, current_ms: i64) -> Result<()> {
        let home = self.home.dir();
        if let Some(damage) = snapshot.damage() {
            return sent::note_damage(home, Damage { found_ms: current_ms, ..damage });
        }
        let had_rows = find::had_history(&self.home.store())?;
        let Some(counts) =
            snapshot.counts.filter(|it| snapshot.is_good() && (it.has_rows() || !had_rows))
        else {
            return Ok(());
        };
        let (destination, id) = (place.shown(), snapshot.id.clone());
        sent::note(
            home,
            Sent { destination, id, current_ms, counts, is_off_disk: place.is_off_disk_of(home)? },
        )
    }
}

impl Snapshot {
    /// Whether it has all that it should, and all of that was sound when it was taken.
    pub(crate) fn is_good(&self) -> bool {
        let is_whole = self.unread.keys().all(|file| !files::is_quick(file));
        self.scope != Scope::Part && !self.is_damaged() && self.damaged.is_empty() && is_whole
    }

    /// The databases that were damaged when it was taken, its store too.
    pub(crate) fn damage(&self) -> Option<Damage> {
        let store = self.is_damaged().then(|| STORE.to_owned());
        let files = Vec::from_iter(store.into_iter().chain(self.damaged.clone()));
        (!files.is_empty()).then(|| Damage { found_ms: self.age_key().0, files })
    }

    /// What is wrong with `home`, or with this snapshot, that taking it has shown.
    pub(crate) fn troubles(&self, home: &Home) -> Result<Vec<Error>> {
        let damage = |file: &Path, message: String| {
            Error::new(ErrorKind::Corrupt, message).at(file).of_profile(Some(home.name().clone()))
        };
        let (mut troubles, id) = (Vec::new(), &self.id);
        for (file, unread) in &self.unread {
            troubles.push(unread_error(
                unread,
                &format!("{}; {id} lacks {file}, and has the rest", unread.why),
            ));
        }
        let databases = self.manifest.statekeep.iter().flat_map(|record| &record.databases);
        for (file, database) in databases.filter(|(_, it)| !it.verdict.is_fit()) {
            let message = format!("it is {}, so {id} has no good copy of it", database.verdict);
            troubles.push(
                damage(&home.dir().join(file.as_str()), message)
                    .with_remedy("run `{}`", Action::Examine),
            );
        }
        match self.verdict {
            Some(verdict) if self.is_damaged() => {
                let repair =
                    Advice::new("run `{}`", Action::Repair).aimed_at(Some(home.name()), None);
                let message = format!("it is {verdict}, so {id} is not a good snapshot");
                troubles.push(damage(&home.store(), message).with_advice(repair));
            }
            Some(Verdict::Empty(_))
                if find::had_history(&home.store())? || has_only_a_wal(home)? =>
            {
                let error = damage(&home.store(), "it is empty, and once had history".into());
                troubles.push(error.with_remedy(
                    "run `{}`, and restore the newest good one",
                    Action::ListSnapshots,
                ));
            }
            _ => {}
        }
        Ok(troubles)
    }
}

pub(crate) fn unread_error(unread: &Unread, message: &str) -> Error {
    match unread.cause {
        Obstacle::Permission | Obstacle::Io => Error::new(ErrorKind::Io, message),
        // Its holder may have writes that exist only while it runs.
        Obstacle::InUse => Error::new(ErrorKind::Busy, message)
            .with_remedy("run `{}` before you stop any process", Action::Examine),
        _ => Error::new(ErrorKind::Busy, message),
    }
}

fn has_only_a_wal(home: &Home) -> Result<bool> {
    Ok(fs::size(&home.store())? == 0 && fs::size(&fs::suffixed(&home.store(), "-wal"))? > 0)
}
