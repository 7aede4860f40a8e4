//! Who owns a file, and which file a path names.

use std::fs::Metadata;
use std::io;
use std::path::Path;

/// Which file a path names, however the path is spelled.
pub(crate) type FileId = file_id::FileId;

/// The identity of the file at `path`. On Unix no descriptor is opened, so no lock is dropped.
pub(crate) fn file_id(path: &Path) -> io::Result<FileId> {
    file_id::get_file_id(path)
}

/// That and the file's length, by one call where the system allows.
pub(crate) fn id_and_size(path: &Path) -> io::Result<(FileId, u64)> {
    // Once Linux has told a file's times, it updates them at the next write, and the sync pays for that.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        match statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
            Err(rustix::io::Errno::NOSYS) => {}
            found => {
                let found = found?;
                let device = makedev(found.stx_dev_major, found.stx_dev_minor);
                return Ok((FileId::new_inode(device, found.stx_ino), found.stx_size));
            }
        }
    }
    let found = path.metadata()?;
    let id = cfg_select! {
        unix => {{
            use std::os::unix::fs::MetadataExt;
            FileId::new_inode(found.dev(), found.ino())
        }}
        _ => file_id(path)?,
    };
    Ok((id, found.len()))
}

/// Gives `path` to the owner of `model`, so that running as root leaves nothing root-owned.
#[cfg(unix)]
pub fn adopt(path: &Path, model: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, lchown};

    if !rustix::process::geteuid().is_root() || model.uid() == 0 {
        return Ok(());
    }
    lchown(path, Some(model.uid()), Some(model.gid()))
}

/// New files inherit their folder's access list on Windows.
#[cfg(not(unix))]
pub fn adopt(_path: &Path, _model: &Metadata) -> io::Result<()> {
    Ok(())
}

/// Gives `path` to the owner of the folder that it is in.
pub(crate) fn adopt_from_parent(path: &Path) -> io::Result<()> {
    adopt(path, &super::fs::parent(path).metadata()?)
}

/// The owner's user id, where there is such a thing.
pub fn user_id(metadata: &Metadata) -> Option<u32> {
    cfg_select! {
        unix => Some(std::os::unix::fs::MetadataExt::uid(metadata)),
        _ => { let _ = metadata; None }
    }
}

/// Which of the permissions `rwx`, as three bits, the owner of `model` has on a file.
pub fn rights(file: &Metadata, model: &Metadata) -> u32 {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            match model.uid() {
                0 => 0o7,
                user if user == file.uid() => file.mode() >> 6 & 0o7,
                _ if model.gid() == file.gid() => file.mode() >> 3 & 0o7,
                _ => file.mode() & 0o7,
            }
        }
        _ => { let _ = (file, model); 0o7 }
    }
}
