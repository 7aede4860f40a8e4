//! Writing files without bringing a deleted or renamed profile back.

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::World;
use statekeep_core::profile::{Folder, GuardedWrite, Reply, Sighting, WriteEffect, WriteOutcome};
use statekeep_sqlite::error::{At, LastError};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Result, traced};

use crate::home::home_around;
use crate::yaml::{self, Yaml};

/// Replaces or makes a file of bytes or text in one step, with any folders that it needs.
///
/// Inside a named profile that is deleted, being renamed or was never made, it fails with
/// [`ErrorKind::NotFound`] and leaves nothing behind, even if the profile goes during the call.
pub fn write_guarded(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    guard(path.as_ref(), &|base, path| write_below(base, path, content.as_ref()))
}

/// As [`write_guarded`], with `value` as indented JSON.
pub fn write_json_guarded(path: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).at(path.as_ref())?;
    write_guarded(path, text + "\n")
}

/// As [`write_guarded`], with the file's own YAML as `edit` leaves it. Comments, order and line
/// ends stay as they were. A file that does not exist starts empty; one over 4 MiB is refused.
pub fn edit_yaml_guarded(
    path: impl AsRef<Path>,
    edit: impl FnOnce(&mut Yaml) -> Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let old = fs::read(path, yaml::LIMIT)?.unwrap_or_default();
    let text = fs::decode(&old).at(path)?;
    let mut yaml = Yaml(text.into());
    edit(&mut yaml).at(path)?;
    let byte_order_mark = &old[..old.len() - text.len()];
    write_guarded(path, [byte_order_mark, yaml.0.as_bytes()].concat())
}

/// Makes a folder and those above it, under the rule of [`write_guarded`].
///
/// New folders are private. On Unix, `dir` itself then gets `mode`, if there is one.
pub fn create_dirs_guarded(dir: impl AsRef<Path>, mode: Option<u32>) -> Result<()> {
    guard(dir.as_ref(), &|base, dir| {
        fs::create_dirs(base, dir)?;
        mode.map_or(Ok(()), |mode| fs::set_mode(dir, mode))
    })
}

/// Takes a folder that it must not make, and the path to write below that.
type Write<'a> = &'a dyn Fn(&Path, &Path) -> Result<()>;

fn guard(path: &Path, write: Write<'_>) -> Result<()> {
    let path = without_climbs(&std::path::absolute(path).at(path)?)?;
    let Some(home) = home_around(&path) else {
        return write(path.ancestors().last().unwrap_or(&path), &path);
    };
    let mut writer = Writer { home: &home, path: &path, write, last_error: LastError::default() };
    match traced::run(GuardedWrite::default(), &mut writer) {
        WriteOutcome::Written => Ok(()),
        WriteOutcome::Failed(_) => Err(writer.last_error.take()),
        WriteOutcome::HomeGone => Err(Error::new(ErrorKind::NotFound, "this profile is gone")
            .at(&home)
            .with_remedy("stop using it; `{}` says what became of it", Action::ListProfiles)),
    }
}

/// Resolves the path up to its last `..`, which could lead out of a live home into a dead one.
fn without_climbs(path: &Path) -> Result<PathBuf> {
    match path.ancestors().find(|above| above.ends_with("..")) {
        Some(climb) => Ok(fs::resolve(climb)?.join(path.strip_prefix(climb).unwrap_or(path))),
        None => Ok(path.into()),
    }
}

fn write_below(base: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dirs(base, fs::parent(path))?;
    fs::write_atomic(path, bytes)
}

struct Writer<'a> {
    home: &'a Path,
    path: &'a Path,
    write: Write<'a>,
    last_error: LastError,
}

impl Writer<'_> {
    /// The guard asks only whether the folder is there, so its content is not looked at.
    fn look(&self) -> Result<Sighting> {
        let graves = self.home.with_file_name(".deleted");
        let tombstone = fs::exists(&graves.join(self.home.file_name().unwrap_or_default()))?;
        let folder = if fs::exists(self.home)? { Folder::Stray } else { Folder::Absent };
        Ok(Sighting { folder, tombstone })
    }
}

impl World<GuardedWrite> for Writer<'_> {
    fn perform(&mut self, effect: WriteEffect) -> Reply {
        match effect {
            WriteEffect::Look => self.look().map(Reply::Seen),
            WriteEffect::WriteBelowHome => (self.write)(self.home, self.path).map(|()| Reply::Done),
        }
        .unwrap_or_else(|error| Reply::Failed(self.last_error.keep(error)))
    }
}
