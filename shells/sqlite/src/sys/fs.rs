//! File operations that are durable when they return, private, and owned like their folder.
//!
//! None of these may be used to open a store or its `-shm`: closing any descriptor of a file drops
//! this process's SQLite locks on it. [`crate::db::RawFile`] is for that.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use statekeep_core::Action;

use super::owner;
use crate::error::{At, Error, ErrorKind, Result};

/// The largest JSON file that we read whole.
pub const JSON_LIMIT: u64 = 64 << 20;

/// The folder that holds `path`; `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The last part of `path`, if it is UTF-8.
pub fn name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

/// `path` with `suffix` added to its name, as in `notes.db-wal`.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The absolute path with links resolved, spelled as other programs spell it.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    dunce::canonicalize(path).at(path)
}

/// Turns "there is no such thing" into `None`, and keeps every other error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// What `path` leads to, following links.
pub fn metadata(path: &Path) -> Result<Option<Metadata>> {
    if_present(path.metadata()).at(path)
}

/// The length of the file at `path`; 0 if there is none.
pub fn size(path: &Path) -> Result<u64> {
    Ok(metadata(path)?.map_or(0, |found| found.len()))
}

/// Whether anything is at `path`, even a dangling link.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(if_present(path.symlink_metadata()).at(path)?.is_some())
}

/// The entries of a folder in order of name; none if there is no such folder.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = if_present(fs::read_dir(dir)).at(dir)?.into_iter().flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>().at(dir)?;
    paths.sort();
    Ok(paths)
}

/// A whole file of at most `limit` bytes; `None` if there is no such file.
pub fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(found) = metadata(path)? else { return Ok(None) };
    // Opening a named pipe would wait for ever.
    if !found.is_file() {
        return Err(Error::new(ErrorKind::Invalid, "it is not a regular file").at(path));
    }
    if found.len() > limit {
        let message = format!("it has {} bytes, and the limit is {limit}", found.len());
        return Err(Error::new(ErrorKind::Invalid, message).at(path));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).at(path)?;
    Ok(Some(bytes))
}

/// As [`read`], where other programs keep files too. What is large, odd or forbidden to us is
/// someone else's, and reads as `None`. A read that fails is still an error.
pub fn read_if_ours(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let read = || {
        let found = path.metadata()?;
        if !found.is_file() || found.len() > limit {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(limit).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    };
    match if_present(read()) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied || is_loop(&error) => {
            Ok(None)
        }
        other => other.map(Option::flatten).at(path),
    }
}

/// Whether links lead round in a circle. The standard library's name for that is not stable.
fn is_loop(error: &io::Error) -> bool {
    cfg_select! {
        unix => rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::LOOP),
        // ERROR_CANT_RESOLVE_FILENAME
        _ => error.raw_os_error() == Some(1921),
    }
}

/// As [`read`], as text without its byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>> {
    let Some(bytes) = read(path, limit)? else { return Ok(None) };
    Ok(Some(decode(&bytes).at(path)?.to_owned()))
}

/// The UTF-8 text in `bytes` without its byte-order mark, or an error that names the encoding.
pub fn decode(bytes: &[u8]) -> Result<&str> {
    let refuse = |why: String| Error::new(ErrorKind::Invalid, why).with_hint("save it as UTF-8");
    if matches!(
        bytes,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, _, 0, ..] | [0, 1..=255, 0, ..]
    ) {
        return Err(refuse("it is saved as UTF-16".into()));
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| refuse(format!("byte {} is not UTF-8", error.valid_up_to())))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Options that make a file only its owner can read.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Sets Unix permissions. Elsewhere there are none to set.
pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).at(path)?;
    #[cfg(not(unix))]
    let _ = (path, mode);
    Ok(())
}

/// The Unix permissions. Elsewhere there are none.
pub fn mode(found: &Metadata) -> Option<u32> {
    cfg_select! {
        unix => Some(std::os::unix::fs::MetadataExt::mode(found) & 0o777),
        _ => { let _ = found; None }
    }
}

/// Makes a link where nothing is.
pub fn link(path: &Path, target: &Path) -> Result<()> {
    let made = cfg_select! {
        unix => std::os::unix::fs::symlink(target, path),
        _ => if parent(path).join(target).is_dir() {
            std::os::windows::fs::symlink_dir(target, path)
        } else {
            std::os::windows::fs::symlink_file(target, path)
        },
    };
    made.and_then(|()| owner::adopt_from_parent(path)).at(path)?;
    sync_dir(parent(path))
}

/// Whether both lie on one file system, so that a full disk would stop both.
pub fn share_a_disk(one: &Path, other: &Path) -> Result<bool> {
    let device = |path: &Path| {
        Ok::<_, Error>(match owner::file_id(path).at(path)? {
            file_id::FileId::Inode { device_id, .. } => device_id,
            file_id::FileId::LowRes { volume_serial_number, .. } => volume_serial_number.into(),
            file_id::FileId::HighRes { volume_serial_number, .. } => volume_serial_number,
        })
    };
    Ok(device(one)? == device(other)?)
}

/// Makes a file that did not exist. The caller syncs it.
pub fn create_file(path: &Path) -> Result<File> {
    let file = private().create_new(true).open(path).at(path)?;
    owner::adopt_from_parent(path).at(path)?;
    Ok(file)
}

/// Replaces or makes a file in one step, in a folder that must exist.
///
/// An existing file keeps its mode and owner, and a link keeps pointing at the file.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| Ok(file.write_all(bytes)?))
}

/// As [`write_atomic`], with content that `fill` streams.
pub fn replace_with<T>(path: &Path, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    let old = metadata(path)?;
    let target = if old.is_some() { resolve(path)? } else { path.into() };
    let mut builder = tempfile::Builder::new();
    let mut new = builder.prefix(".statekeep-").tempfile_in(parent(&target)).at(path)?;
    let value = fill(new.as_file_mut()).at(path)?;
    match &old {
        Some(old) => owner::adopt(new.path(), old)
            .and_then(|()| new.as_file().set_permissions(old.permissions())),
        None => owner::adopt_from_parent(new.path()),
    }
    .and_then(|()| new.as_file().sync_all())
    .at(path)?;
    rename(&new.into_temp_path(), &target)?;
    Ok(value)
}

/// Makes `dir` and any folders between `base` and it, but never `base`: a home that was deleted
/// meanwhile must not come back.
pub fn create_dirs(base: &Path, dir: &Path) -> Result<()> {
    if dir == base || !dir.starts_with(base) || dir.is_dir() {
        return dir.metadata().map(drop).at(dir);
    }
    create_dirs(base, parent(dir))?;
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    match builder.create(dir) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && dir.is_dir() => return Ok(()),
        other => other.and_then(|()| owner::adopt_from_parent(dir)).at(dir)?,
    }
    sync_dir(parent(dir))
}

/// Moves a file or folder, replacing a file at `to`.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    patiently(|| fs::rename(from, to)).at(from)?;
    if parent(from) != parent(to) {
        sync_dir(parent(from))?;
    }
    sync_dir(parent(to))
}

/// Removes a file or link, if there is one.
pub fn remove_file(path: &Path) -> Result<()> {
    let removed = if_present(patiently(|| fs::remove_file(path))).at(path)?;
    removed.map_or(Ok(()), |()| sync_dir(parent(path)))
}

/// Removes a folder and all in it, if there is one. It follows no link.
pub fn remove_tree(dir: &Path) -> Result<()> {
    let remove = || patiently(|| fs::remove_dir_all(dir));
    let removed = match remove() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_folders(dir);
            remove()
        }
        removed => removed,
    };
    if_present(removed).at(dir)?.map_or(Ok(()), |()| sync_dir(parent(dir)))
}

/// Makes writable each folder that is ours, since some programs keep theirs read-only. Any other
/// fails the removal, which says so.
fn open_folders(dir: &Path) {
    let mut pending = vec![dir.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = set_mode(&path, 0o700);
            pending.extend(list(&path).unwrap_or_default());
        }
    }
}

/// Makes a folder's entries durable. Windows has no such call; its file system journals them.
pub fn sync_dir(dir: &Path) -> Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(dir).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        other => other.at(dir),
    }
}

/// How many more bytes the disk that holds `dir` has room for.
pub fn free_space(dir: &Path) -> Result<u64> {
    fs4::available_space(dir).at(dir)
}

/// Fails unless the disk that holds `dir` has room for `bytes` more.
pub fn require_space(dir: &Path, bytes: u64) -> Result<()> {
    let free = free_space(dir)?;
    if free >= bytes {
        return Ok(());
    }
    let (need, free) = (bytes.div_ceil(1_000_000), free / 1_000_000);
    Err(Error::new(ErrorKind::Io, format!("this needs {need} MB, and {free} MB are free"))
        .at(dir)
        .with_remedy("free some space; `{}` may help", Action::Prune))
}

/// On Windows, scanners and indexers hold files for a moment; anything else is tried once.
fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for tries in 1..10 {
        match attempt() {
            Err(error) if cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33)) => {
                std::thread::sleep(Duration::from_millis(25 * tries));
            }
            other => return other,
        }
    }
    attempt()
}

/// `dir/name`, or `dir/name-2` and so on if that is taken.
pub fn unused_name(dir: &Path, name: &str) -> Result<PathBuf> {
    let mut path = dir.join(name);
    for number in 2_u64.. {
        if !exists(&path)? {
            break;
        }
        path = dir.join(format!("{name}-{number}"));
    }
    Ok(path)
}
