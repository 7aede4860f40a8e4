//! Writing a file without bringing a deleted or renamed profile back.

use std::path::{Path, PathBuf};

use statekeep_core::World;
use statekeep_core::profile::{
    Folder, GuardedWrite, Reply, Sighting, WriteEffect, WriteOutcome, enclosing_home,
};

use crate::error::{At, LastError};
use crate::sys::fs;
use crate::{Error, ErrorKind, Result};

/// Replaces or makes a file in one step, with any folders that it needs.
///
/// Inside a named profile that is deleted, being renamed or was never made, it fails with
/// [`ErrorKind::NotFound`] and leaves nothing behind, even if the profile goes during the call.
pub fn write_guarded(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = std::path::absolute(path.as_ref()).at(path.as_ref())?;
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    let first = |count: usize| path.iter().take(count).collect::<PathBuf>();
    let is_root = |count| {
        let marks = ["config.yaml", ".env", "state.db", "profiles/.deleted"];
        marks.iter().any(|mark| first(count).join(mark).exists())
    };
    let Some(home) = enclosing_home(&parts, is_root).map(first) else {
        return write_below(path.ancestors().last().unwrap_or(&path), &path, bytes);
    };
    let mut writer = Writer { home: &home, path: &path, bytes, last_error: LastError::default() };
    match statekeep_core::run(GuardedWrite::default(), &mut writer) {
        WriteOutcome::Written => Ok(()),
        WriteOutcome::Failed(_) => Err(writer.last_error.take()),
        WriteOutcome::HomeGone => Err(Error::new(ErrorKind::NotFound, "this profile is gone")
            .at(&home)
            .with_hint("stop using it; `statekeep profile list` says what became of it")),
    }
}

fn write_below(base: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dirs(base, fs::parent(path))?;
    fs::write_atomic(path, bytes)
}

struct Writer<'a> {
    home: &'a Path,
    path: &'a Path,
    bytes: &'a [u8],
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
            WriteEffect::WriteBelowHome => {
                write_below(self.home, self.path, self.bytes).map(|()| Reply::Done)
            }
        }
        .unwrap_or_else(|error| Reply::Failed(self.last_error.keep(error)))
    }
}
