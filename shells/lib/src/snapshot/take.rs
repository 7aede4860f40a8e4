//! Taking a snapshot on the real disk. [`TakeSnapshot`] decides; this performs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use statekeep_core::World;
use statekeep_core::health::{Emptiness, Obstacle, Signal, Verdict};
use statekeep_core::restore::snapshot::{Effect, Reply, TakeSnapshot};
use statekeep_core::restore::{InsidePath, Lineage, RunId};
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Counts, Database, Manifest, Mark, Origin, Record, Scope};
use statekeep_sqlite::db::copy::{self, Life};
use statekeep_sqlite::db::stranded;
use statekeep_sqlite::error::{At, LastError};
use statekeep_sqlite::sys::draft::Draft;
use statekeep_sqlite::sys::{fs, holders, paths};
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, ErrorKind, Progress, Result, versioned};

use super::contents::{Contents, Walk};
use super::tables::Tables;
use super::{Listing, Snapshot, find, manifest, rollback};
use crate::destination;
use crate::hermes::{self, Hermes, chats, compare, counts, marks};
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::snapshot::loss::{Review, State};
use statekeep_core::restore::compare::Conversations;

const LONGEST_LABEL: usize = 200;
/// So many of the links that lead out of the root are named.
const MOST_LINKS: usize = 20;

pub(crate) fn size_of(home: &Path, contents: &Contents) -> Result<u64> {
    contents.files.iter().map(|file| copy::footprint(&home.join(file.as_str()))).sum()
}

/// How many bytes a backup leaves free on the store's disk.
pub(super) fn room_to_grow(home: &Home) -> Result<u64> {
    Ok((copy::footprint(&home.store())? / 10).max(32_000_000))
}

pub(crate) struct Request<'a> {
    pub(crate) origin: Origin,
    pub(crate) label: Option<&'a str>,
    pub(crate) scope: Scope,
    /// The folder to make it in, if not the home's own.
    pub(crate) folder: Option<&'a Path>,
    pub(crate) life: Life,
    /// The profile's snapshots at the place that it is for, if that is not the home.
    pub(crate) earlier: &'a [Snapshot],
    pub(crate) run: Option<RunId>,
    /// Files about to be written. Each is taken if it exists, and noted as absent if not.
    pub(crate) covering: &'a [InsidePath],
    /// The store that is about to be restored.
    pub(crate) successor: Option<&'a Path>,
    /// When the snapshot that is about to be restored was taken, in Unix milliseconds.
    pub(crate) restored_ms: Option<i64>,
}

impl Request<'_> {
    pub(crate) fn new(origin: Origin) -> Self {
        let label = match origin {
            Origin::Guard => Some("guard"),
            Origin::Restore => Some("before-restore"),
            Origin::Merge => Some("before-merge"),
            _ => None,
        };
        // An undo needs only what is about to change.
        let scope = if origin == Origin::Guard { Scope::Agent } else { Scope::Quick };
        let (folder, earlier, run, covering, successor, restored_ms) = Default::default();
        Self {
            origin,
            label,
            scope,
            folder,
            life: Life::Lasting,
            earlier,
            run,
            covering,
            successor,
            restored_ms,
        }
    }

    /// The root's lock keeps a rename or delete from moving the home meanwhile.
    pub(crate) fn take(&self, locked: Locked<'_>, home: &Home) -> Result<Snapshot> {
        self.take_unlocked(locked.layout, home, locked.progress)
    }

    pub(super) fn take_unlocked(
        &self,
        layout: &Layout,
        home: &Home,
        progress: &Progress,
    ) -> Result<Snapshot> {
        if self.label.is_some_and(|label| label.chars().count() > LONGEST_LABEL) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("a label has at most {LONGEST_LABEL} characters"),
            ));
        }
        let folder = self.folder.map_or_else(|| find::own_folder(home.dir()), Path::to_owned);
        let in_home = find::listing(home).map(|it| it.snapshots).unwrap_or_default();
        let earlier = if self.folder.is_some() { self.earlier } else { &in_home };
        // Named for the root, since several roots may share one backup disk.
        let source = destination::source(layout)?;
        let root = blake3::hash(format!("{}:{}", source.host, source.root).as_bytes()).to_hex();
        let mut shell = Shell {
            request: self,
            layout,
            home,
            progress,
            draft: Draft::at(folder.join(format!(".partial-{:.8}", root.as_str()))),
            published: PathBuf::new(),
            earlier,
            known: known_databases(earlier.iter().chain(&in_home)),
            contents: Contents::default(),
            databases: BTreeMap::new(),
            began: Timestamp::now(),
            lost_commits: 0,
            hashes: BTreeMap::new(),
            verdict: Verdict::Empty(Emptiness::Absent),
            error: LastError::default(),
        };
        // A store that cannot be compared is about to get its verdict.
        let _ = rollback::watch(home, earlier);
        match run(TakeSnapshot::default(), &mut shell) {
            Ok(_) => Snapshot::read(&shell.published, Some(home.name())),
            Err(_) => Err(shell.error.take()),
        }
    }
}

/// The databases that any of these snapshots has, sound or damaged. An empty file is not one yet.
pub(crate) fn known_databases<'a>(all: impl Iterator<Item = &'a Snapshot>) -> BTreeSet<InsidePath> {
    let databases = all.flat_map(|it| &it.manifest.statekeep).flat_map(|it| &it.databases);
    let is_new = |verdict| verdict == Verdict::Empty(Emptiness::NoSchema);
    databases.filter(|(_, it)| !is_new(it.verdict)).map(|(file, _)| file.clone()).collect()
}

struct Shell<'a> {
    request: &'a Request<'a>,
    layout: &'a Layout,
    home: &'a Home,
    progress: &'a Progress,
    draft: Draft,
    published: PathBuf,
    earlier: &'a [Snapshot],
    /// The databases that earlier snapshots had with anything in them.
    known: BTreeSet<InsidePath>,
    contents: Contents,
    databases: BTreeMap<InsidePath, Database>,
    /// Whatever was written after this may be missing.
    began: Timestamp,
    lost_commits: u32,
    hashes: BTreeMap<InsidePath, String>,
    verdict: Verdict,
    error: LastError,
}

impl World<TakeSnapshot> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        let result = match effect {
            Effect::Prepare => self.prepare().map(|()| Reply::Done),
            Effect::Copy => self.copy().map(|()| Reply::Done),
            Effect::Check => self.check().map(Reply::Checked),
            Effect::Publish => self.publish().map(|()| Reply::Done),
            // The error to report is the one that led here.
            Effect::Discard => {
                return self
                    .draft
                    .discard()
                    .map_or_else(|error| Reply::Failed(error.failure()), |()| Reply::Done);
            }
        };
        result.unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn prepare(&mut self) -> Result<()> {
        let (home, request) = (self.home.dir(), self.request);
        let mut walk = Walk::new(home, request.scope);
        let places = destination::remembered(self.layout)?.into_iter().map(|it| it.location);
        let own = request.folder.map(|folder| paths::real_path(fs::parent(folder)));
        walk.avoided = places.chain(own).collect();
        (walk.known, walk.measures_bulk) = (self.known.clone(), request.origin == Origin::Backup);
        self.contents = walk.run()?;
        request.covering.iter().try_for_each(|file| walk.add(file, &mut self.contents))?;
        let Contents { files, tree, .. } = &self.contents;
        manifest::require_room(files.iter().chain(tree.loose.keys())).at(home)?;

        let draft = self.draft.path();
        let existing = draft.ancestors().skip(1).find(|dir| dir.is_dir());
        self.draft.begin_folder(existing.filter(|_| request.folder.is_some()).unwrap_or(home))?;
        // What is about to be changed must be kept at any price.
        let may_wait = request.origin == Origin::Backup && fs::share_a_disk(draft, home)?;
        let reserve = if may_wait { room_to_grow(self.home)? } else { 0 };
        fs::require_space(draft, size_of(home, &self.contents)? + reserve)
    }

    fn copy(&mut self) -> Result<()> {
        let (draft, mut folders) = (self.draft.path().to_owned(), BTreeSet::new());
        for file in self.contents.files.clone() {
            let (from, to) = (self.home.dir().join(file.as_str()), manifest::place(&draft, &file));
            fs::create_dirs(&draft, fs::parent(&to))?;
            folders.insert(fs::parent(&to).to_owned());
            let is_needed = file.as_str() == STORE || self.request.covering.contains(&file);
            match self.copy_file(&file, &from, &to) {
                Ok(hash) => drop(self.hashes.insert(file, hash)),
                Err(error)
                    if is_needed || error.path().is_some_and(|it| it.starts_with(&draft)) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    Draft::at(to).discard()?;
                    self.contents.pass_over(file.to_string(), error)?;
                }
            }
        }
        if self.request.life == Life::Lasting {
            self.show_tree()?;
            folders.iter().try_for_each(|folder| fs::sync_dir(folder))?;
        }
        Ok(())
    }

    fn copy_file(&mut self, file: &InsidePath, from: &Path, to: &Path) -> Result<String> {
        if !self.contents.databases.contains(file) {
            return self.request.life.bytes(from, to, self.progress);
        }
        self.lost_commits += keep_lost_commits(from)?;
        match self.request.life.consistent(from, to, self.progress) {
            Err(error) if error.signal() == Some(Signal::Obstructed(Obstacle::Locked)) => {
                Err(holders::of_store(from).in_use(from))
            }
            copied => copied,
        }
    }

    /// Makes the folder look like the home, for whoever copies from it by hand. A restore goes by
    /// the manifest, since a backup disk may have neither links nor modes.
    fn show_tree(&self) -> Result<()> {
        let (draft, tree) = (self.draft.path(), &self.contents.tree);
        tree.folders
            .iter()
            .try_for_each(|it| fs::create_dirs(draft, &manifest::place(draft, it)))?;
        for (link, target) in &tree.links {
            let _ = fs::link(&manifest::place(draft, link), Path::new(target));
        }
        for file in
            self.hashes.keys().filter(|it| tree.modes.get(it).is_some_and(|it| it & 0o100 != 0))
        {
            let _ = fs::set_mode(&manifest::place(draft, file), 0o700);
        }
        Ok(())
    }

    fn check_other_databases(&mut self) -> Result<()> {
        let copied = self.contents.databases.iter().filter(|it| self.hashes.contains_key(it));
        for file in copied.filter(|file| file.as_str() != STORE) {
            let copy = manifest::place(self.draft.path(), file);
            let health = hermes::check_copy(&copy, Depth::Pages, self.progress)?;
            let verdict = match health.verdict {
                Verdict::Busy(_) => return Err(health.refusal()),
                // Opening a database makes a file of no bytes.
                Verdict::Empty(_) if !self.known.contains(file) => {
                    Verdict::Empty(Emptiness::NoSchema)
                }
                Verdict::Empty(_) => Verdict::Empty(Emptiness::Abandoned),
                verdict => verdict,
            };
            // A project may well keep a broken one, to test with.
            if !verdict.is_fit()
                && !self.known.contains(file)
                && files::bulk(file.as_str()).is_some()
            {
                continue;
            }
            let rows = match verdict.rows_are_sound().then(|| Tables::of(&copy)) {
                Some(Err(error)) if !error.is_about_content() => return Err(error),
                tables => tables.and_then(Result::ok).unwrap_or_default().rows,
            };
            self.databases.insert(file.clone(), Database { verdict, rows });
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        self.check_other_databases()?;
        let copy = self.draft.path().join(STORE);
        let mut health = hermes::check_copy(&copy, Depth::Pages, self.progress)?;
        if health.verdict == Verdict::Empty(Emptiness::Abandoned) {
            // Only the original's holders tell a file that was cut from one that is being made.
            let original =
                statekeep_sqlite::check(self.home.store(), &Hermes, Depth::Probe, self.progress)?
                    .verdict;
            if let Verdict::Busy(_) = original {
                health.verdict = original;
            } else if original != health.verdict {
                fs::remove_file(&copy)?;
                self.hashes.retain(|file, _| file.as_str() != STORE);
                health.verdict = Verdict::Empty(Emptiness::Absent);
            }
        }
        self.error.keep(health.refusal());
        self.verdict = health.verdict;
        Ok(health.verdict)
    }

    fn publish(&mut self) -> Result<()> {
        let timestamp = self.began.strftime("%Y%m%d-%H%M%S").to_string();
        let name = [timestamp.clone(), self.request.label.map(slug).unwrap_or_default()].join("-");
        let dir = fs::unused_name(fs::parent(self.draft.path()), name.trim_end_matches('-'))?;

        let mut files = BTreeMap::new();
        for file in self.hashes.keys() {
            files.insert(file.clone(), fs::size(&manifest::place(self.draft.path(), file))?);
        }
        let Contents { tree, bulk, left_out, unread, .. } = std::mem::take(&mut self.contents);
        let homes = self.layout.homes_on_disk()?;
        let leads_out = |link: &&InsidePath| {
            fs::resolve(&self.home.dir().join(link.as_str()))
                .is_ok_and(|it| !it.starts_with(self.layout.dir()))
        };
        let links_out =
            tree.links.keys().filter(leads_out).take(MOST_LINKS).map(ToString::to_string).collect();
        let ahead = self.earlier.iter().find(|one| one.has_note(self.home).unwrap_or(false));
        let manifest = Manifest {
            id: fs::name(&dir).unwrap_or_default().into(),
            timestamp,
            label: self.request.label.map(String::from),
            file_count: files.len(),
            total_size: files.values().sum(),
            statekeep: Some(Record {
                profile: self.home.name().clone(),
                created_ms: self.began.as_millisecond(),
                origin: self.request.origin,
                run: self.request.run,
                verdict: self.verdict,
                counts: self.count()?,
                absent: self
                    .request
                    .covering
                    .iter()
                    .filter(|file| !files.contains_key(file))
                    .cloned()
                    .collect(),
                restored: self.restored()?,
                left_out,
                lost_commits: self.lost_commits,
                blake3: std::mem::take(&mut self.hashes),
                scope: self.request.scope,
                source: Some(destination::source(self.layout)?),
                earlier_roots: destination::earlier_roots(self.layout)?,
                born_ms: crate::home::birth::of(self.home.dir()),
                profiles: homes.iter().map(|home| home.name().clone()).collect(),
                databases: std::mem::take(&mut self.databases),
                tree,
                bulk,
                links_out,
                rolled_back_past: ahead.map(|one| one.id.clone()),
                unread,
                last_messages: self.last_messages()?,
                restored_ms: self.request.restored_ms,
                conversations: self.conversations()?,
            }),
            files,
        };
        versioned::write(&self.draft.path().join(manifest::FILE), &manifest)?;
        // First, since this snapshot will hide what was lost before it. A loss that cannot be noted
        // is no reason to go without it.
        let _ = self.note_losses(manifest);
        self.progress.report("Publishing", 0, 0)?;
        self.draft.publish(&dir)?;
        self.published = dir;
        Ok(())
    }

    fn note_losses(&self, manifest: Manifest) -> Result<()> {
        if !matches!(self.request.origin, Origin::Backup | Origin::Guard) {
            return Ok(());
        }
        let mut all = find::listing(self.home)?;
        all.add(Listing { snapshots: self.request.earlier.to_vec(), ..Listing::default() });
        if all.snapshots.is_empty() {
            return Ok(());
        }
        let now = State::of_snapshot(&Snapshot::described(manifest, self.draft.path().into()))?;
        Review::of(self.layout, self.home, &all.snapshots, &now)?.remember(self.home)
    }

    fn conversations(&self) -> Result<Conversations> {
        if !self.needs_describing() {
            return Ok(Conversations::new());
        }
        match chats::conversations(&self.draft.path().join(STORE)) {
            Err(error) if !error.is_about_content() => Err(error),
            read => Ok(read.ok().flatten().unwrap_or_default()),
        }
    }

    /// Whether its store is sound, and will not be at hand.
    fn needs_describing(&self) -> bool {
        self.request.life != Life::Lasting && self.verdict.rows_are_sound()
    }

    /// The store that is about to be restored, against this one, if both can be read.
    fn restored(&self) -> Result<Option<Lineage>> {
        let Some(successor) = self.request.successor else { return Ok(None) };
        match compare::lineage_of_copy(successor, &self.draft.path().join(STORE)) {
            Err(error) if error.is_obstacle() => Err(error),
            lineage => Ok(lineage.ok()),
        }
    }

    fn last_messages(&self) -> Result<Vec<Mark>> {
        if !self.needs_describing() {
            return Ok(Vec::new());
        }
        marks::last(&self.draft.path().join(STORE))
    }

    fn count(&self) -> Result<Counts> {
        if !self.verdict.rows_are_sound() {
            return Ok(Counts::default());
        }
        counts::of_copy(&self.draft.path().join(STORE))
    }
}

/// No copy of the database has the commits behind a bad frame, and Hermes's next write destroys them.
fn keep_lost_commits(database: &Path) -> Result<u32> {
    let found = stranded::find(database)?;
    if !found.is_loss() {
        return Ok(0);
    }
    match stranded::keep(database) {
        // Nobody writes to a read-only home.
        Err(error) if error.signal() != Some(Signal::Obstructed(Obstacle::Permission)) => {
            Err(error)
        }
        _ => Ok(found.commits),
    }
}

/// A label as part of a folder's name.
fn slug(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").chars().take(40).collect()
}
