//! Short names for files whose paths are too long for SQLite.
//!
//! Its Unix layer copies paths into buffers of 512 bytes, so its limit must not simply be raised.

/// The longest path that leaves SQLite room to add `-journal`.
pub(super) const LONGEST: usize = 504;

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) use linux::shorten;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux {
    use std::collections::BTreeMap;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};
    use std::sync::{Mutex, PoisonError};

    use rustix::fs::{Mode, OFlags};

    use super::LONGEST;

    const LONGEST_PREFIX: usize = "/proc/self/fd/2147483647/".len();

    /// By device and inode. They stay open, since SQLite may use a name at any later time.
    static FOLDERS: Mutex<BTreeMap<(u64, u64), File>> = Mutex::new(BTreeMap::new());

    /// `path`, or if that is too long, a way to it through a descriptor of a folder above it.
    pub(crate) fn shorten(path: &Path) -> io::Result<PathBuf> {
        if path.as_os_str().len() <= LONGEST {
            return Ok(path.into());
        }
        // The highest folder that will do, so that a whole home needs only a few.
        let splits = path.ancestors().filter_map(|dir| Some((dir, path.strip_prefix(dir).ok()?)));
        let fitting = splits.filter(|(_, rest)| LONGEST_PREFIX + rest.as_os_str().len() <= LONGEST);
        let (dir, rest) = fitting.last().ok_or(io::ErrorKind::InvalidFilename)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(dir, flags, Mode::empty())?);
        let found = folder.metadata()?;
        let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        let descriptor = folders.entry((found.dev(), found.ino())).or_insert(folder).as_raw_fd();
        Ok(Path::new(&format!("/proc/self/fd/{descriptor}")).join(rest))
    }
}
