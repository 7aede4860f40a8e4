//! Putting a restore's staged files in place. [`InstallFiles`] decides; this performs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use statekeep_core::World;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::files::{Effect, InstallFiles, Live, Reply};
use statekeep_format::{Header, Pages, header};
use statekeep_hermes::files::STORE;
use statekeep_hermes::logins::{FILE as LOGINS, Logins};
use statekeep_sqlite::Result;
use statekeep_sqlite::db::{self, Image};
use statekeep_sqlite::error::{At, LastError};
use statekeep_sqlite::replace::{Assured, Fingerprint, set_aside};
use statekeep_sqlite::sys::{fs, owner, paths};
use statekeep_sqlite::traced::run;

use super::install::{self, RestoreRecord};
use super::logins;
use crate::home::Home;
use crate::locked::Locked;
use crate::repair;
use crate::snapshot::manifest;

/// Runs the machine that `start` makes. Returns a warning for each file that had been written to.
pub(super) fn install(
    start: fn(usize) -> InstallFiles,
    record: &RestoreRecord,
    locked: Locked<'_>,
    home: &Home,
) -> Result<Vec<String>> {
    let all = record.written.iter().chain(&record.removed);
    let files: Vec<_> = all.filter(|file| file.as_str() != STORE).collect();
    let machine = start(files.len());
    let (copies, warnings, error) = Default::default();
    let written = record.written.iter().filter(|it| it.as_str() != STORE).count();
    let mut shell = Shell { record, locked, home, files, written, copies, warnings, error };
    match run(machine, &mut shell) {
        Ok(()) => Ok([shell.warnings, record.missing.add(home)?].concat()),
        Err(_) => Err(shell.error.take()),
    }
}

struct Shell<'a> {
    record: &'a RestoreRecord,
    locked: Locked<'a>,
    home: &'a Home,
    files: Vec<&'a InsidePath>,
    /// So many of them are written, and the rest removed.
    written: usize,
    /// The bytes of each file's last copy, once it has been compared with one.
    copies: BTreeMap<usize, Fingerprint>,
    warnings: Vec<String>,
    error: LastError,
}

impl World<InstallFiles> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        let result = match effect {
            Effect::Compare(at) => self.compare(at).map(Reply::Compared),
            Effect::Keep(at) => self.keep(at).map(|()| Reply::Done),
            Effect::Install(at) => self.install(at).map(|()| Reply::Done),
            Effect::Leave(at) => {
                self.warnings.push(format!(
                    "{} was not restored and is left as it is, since it or its staged copy has changed",
                    self.files[at]
                ));
                Ok(Reply::Done)
            }
        };
        result.unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn live(&self, at: usize) -> PathBuf {
        self.home.dir().join(self.files[at].as_str())
    }

    /// Where its successor lies until it is installed; none for a file that is to be removed.
    fn staged(&self, at: usize) -> Option<PathBuf> {
        (at < self.written).then(|| install::staging(self.home).join(self.files[at].as_str()))
    }

    fn compare(&mut self, at: usize) -> Result<Live> {
        let (file, live, progress) = (self.files[at], self.live(at), self.locked.progress);
        progress.report("Installing files", 0, 0)?;
        if self.record.is_database(file) {
            repair::recover(&live, progress)?;
        }
        let now = Fingerprint::of(&live, progress)?;
        let copy = match (self.copies.remove(&at), self.record.present.get(file)) {
            (Some(kept), _) => Some(kept),
            _ if !fs::exists(&self.record.undo)? => None,
            (None, Some(recorded)) => Some(recorded.clone()),
            (None, None) => {
                Some(Fingerprint::of(&manifest::place(&self.record.undo, file), progress)?)
            }
        };
        let is_kept = copy.as_ref().map(|copy| *copy == now);
        self.copies.extend(copy.map(|copy| (at, copy)));
        Ok(match (self.staged(at), is_kept) {
            (None, _) if now.is_of_nothing() => Live::Installed,
            (Some(staged), _) if !fs::exists(&staged)? => {
                let wanted =
                    Fingerprint::of(&manifest::place(&self.record.snapshot, file), progress)?;
                if (is_kept == Some(true) || !fs::exists(&install::staging(self.home))?)
                    && now != wanted
                {
                    Live::Unstaged
                } else {
                    Live::Installed
                }
            }
            (_, Some(true)) => Live::Kept,
            // A database is installed page by page, and only then leaves the staging folder.
            (Some(staged), _) if self.record.is_database(file) && has_pages_of(&live, &staged)? => {
                Live::Installed
            }
            (_, Some(false)) => Live::Changed,
            (_, None) => Live::Unkept,
        })
    }

    fn keep(&mut self, at: usize) -> Result<()> {
        let (live, progress) = (paths::real_path(&self.live(at)), self.locked.progress);
        let bytes = Fingerprint::of(&live, progress)?;
        if !bytes.is_of_nothing() {
            let kept = set_aside::keep(
                self.home.dir(),
                &live,
                &bytes,
                "restore",
                &db::copy::LOGS,
                progress,
            )?;
            self.warnings.push(format!(
                "{} had changed since the restore began; that version is kept at {}",
                self.files[at],
                kept.display()
            ));
        }
        self.copies.insert(at, bytes);
        Ok(())
    }

    fn install(&mut self, at: usize) -> Result<()> {
        let (live, staged) = (self.live(at), self.staged(at));
        fs::create_dirs(self.home.dir(), fs::parent(&live))?;
        let keeps_logins = self.files[at].as_str() == LOGINS && !self.record.old_logins;
        let _lock = keeps_logins.then(|| logins::lock(&live, self.locked.progress)).transpose()?;
        if keeps_logins {
            match logins::compare(&live, staged.as_deref())? {
                Logins::Old => {}
                Logins::Live => return staged.map_or(Ok(()), |staged| fs::remove_file(&staged)),
                Logins::Both(text) => {
                    staged.iter().try_for_each(|it| fs::write_atomic(it, text.as_bytes()))?
                }
            }
        }
        match (staged, self.copies.remove(&at)) {
            (staged, Some(basis)) if self.record.is_database(self.files[at]) => {
                let job = install::replacement(self.home, live, staged.clone(), basis);
                job.perform(self.locked.tools(), Assured::default())?;
                staged.map_or(Ok(()), |staged| fs::remove_file(&staged))
            }
            (Some(staged), _) => move_over(&staged, &live),
            (None, _) => fs::remove_file(&live),
        }
    }
}

/// Whether two databases are the same but for their headers, in which SQLite counts changes.
fn has_pages_of(live: &Path, staged: &Path) -> Result<bool> {
    if fs::size(live)? == 0 {
        return Ok(false);
    }
    let (live, staged) = (Image::open(live)?, Image::open(staged)?);
    let Some(header) = Header::parse(&staged.opening()?) else { return Ok(false) };
    let [ours, theirs] = [&live, &staged].map(|image| image.pages(header.geometry));
    let [mut one, mut other] = [(); 2].map(|()| vec![0; header.geometry.usable()]);
    for page in 1..=theirs.count() {
        let start = if page == 1 { header::LENGTH } else { 0 };
        if ours.read(page, &mut one)?.get(start..) != theirs.read(page, &mut other)?.get(start..) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Renames, which needs no free space. An existing file keeps its mode, and a link its target.
fn move_over(staged: &Path, live: &Path) -> Result<()> {
    let Some(old) = fs::metadata(live)? else {
        return fs::rename(staged, live).or_else(|_| copy_over(staged, live));
    };
    owner::adopt(staged, &old)
        .and_then(|()| std::fs::set_permissions(staged, old.permissions()))
        .at(staged)?;
    fs::rename(staged, &fs::resolve(live)?).or_else(|_| copy_over(staged, live))
}

/// For a file that lies on another file system.
fn copy_over(staged: &Path, live: &Path) -> Result<()> {
    fs::replace_with(live, |file| Ok(std::io::copy(&mut std::fs::File::open(staged)?, file)?))?;
    fs::remove_file(staged)
}
