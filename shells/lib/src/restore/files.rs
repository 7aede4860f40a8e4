//! Putting a restore's staged files in place. [`InstallFiles`] decides; this performs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use statekeep_core::restore::InsidePath;
use statekeep_core::restore::files::{Effect, InstallFiles, Live, Reply};
use statekeep_core::{World, run};

use super::install::{self, Intent};
use crate::error::{At, LastError};
use crate::journal::Journal;
use crate::replace::{Assured, Fingerprint, set_aside};
use crate::snapshot::contents::{self, STORE};
use crate::sys::{fs, owner};
use crate::{Home, Result, Root, repair};

/// Runs the machine that `start` makes. Returns a warning for each file that had been written to.
pub(super) fn install(
    start: fn(usize) -> InstallFiles,
    intent: &Intent,
    root: &Root,
    home: &Home,
    journal: &Journal,
) -> Result<Vec<String>> {
    let all = intent.written.iter().chain(&intent.removed);
    let files: Vec<_> = all.filter(|file| file.as_str() != STORE).collect();
    let machine = start(files.len());
    let (copies, warnings, error) = Default::default();
    let mut shell = Shell { intent, root, home, journal, files, copies, warnings, error };
    match run(machine, &mut shell) {
        Ok(()) => Ok(shell.warnings),
        Err(_) => Err(shell.error.take()),
    }
}

struct Shell<'a> {
    intent: &'a Intent,
    root: &'a Root,
    home: &'a Home,
    journal: &'a Journal,
    files: Vec<&'a InsidePath>,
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
                    "{} has changed since the restore began, and was left as it is",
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
        let is_written = at < self.intent.written.iter().filter(|it| it.as_str() != STORE).count();
        is_written.then(|| install::staging(self.home).join(self.files[at].as_str()))
    }

    fn compare(&mut self, at: usize) -> Result<Live> {
        let (file, live, progress) = (self.files[at], self.live(at), self.root.progress());
        progress.report("Installing files", 0, 0)?;
        if !fs::exists(&self.staged(at).unwrap_or(live.clone()))? {
            return Ok(Live::Installed);
        }
        if contents::is_database(file) {
            repair::recover(&live, progress)?;
        }
        let copy = match (self.copies.remove(&at), self.intent.present.get(file)) {
            (Some(kept), _) => kept,
            _ if !fs::exists(&self.intent.undo)? => return Ok(Live::Unkept),
            (None, Some(recorded)) => recorded.clone(),
            (None, None) => Fingerprint::of(&self.intent.undo.join(file.as_str()), progress)?,
        };
        let is_kept = Fingerprint::of(&live, progress)? == copy;
        self.copies.insert(at, copy);
        Ok(if is_kept { Live::Kept } else { Live::Changed })
    }

    fn keep(&mut self, at: usize) -> Result<()> {
        let (live, progress) = (crate::sqlite::real_path(&self.live(at)), self.root.progress());
        let bytes = Fingerprint::of(&live, progress)?;
        if !bytes.is_of_nothing() {
            let kept = set_aside::keep(self.home.dir(), &live, &bytes, "restore", false, progress)?;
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
        match (staged, self.copies.remove(&at)) {
            (staged, Some(basis)) if contents::is_database(self.files[at]) => {
                let job = install::replacement(self.home, live, staged.clone(), basis);
                job.perform(self.root, self.journal, Assured::default())?;
                staged.map_or(Ok(()), |staged| fs::remove_file(&staged))
            }
            (Some(staged), _) => move_over(&staged, &live),
            (None, _) => fs::remove_file(&live),
        }
    }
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
