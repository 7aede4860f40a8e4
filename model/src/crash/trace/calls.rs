//! The system calls that touch files: what each does, and where it names its file.

use std::fmt;
use std::path::{Path, PathBuf};

use nix::libc;

use super::tracee::Tracee;

/// What a system call does to a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Action {
    Stat,
    Open,
    Read,
    List,
    /// Makes a file, a folder or a link.
    Create,
    Write,
    Resize,
    /// Sets a mode or an owner.
    Permit,
    Rename,
    Remove,
    Sync,
}

impl Action {
    /// Whether the next process could see that it happened.
    pub(in crate::crash) fn is_change(self) -> bool {
        !matches!(self, Self::Stat | Self::Open | Self::Read | Self::List | Self::Sync)
    }

    pub(in crate::crash) fn needs_space(self) -> bool {
        matches!(self, Self::Create | Self::Write)
    }
}

/// A system call that touches the user's home.
#[derive(Clone, Debug)]
pub(in crate::crash) struct Call {
    pub action: Action,
    /// Relative to the user's home. For a rename, this is the new name.
    pub path: PathBuf,
    /// The stack pointer. Calls that share it nearly always come from the same chain of functions.
    pub site: u64,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ~/{}", self.action, self.path.display())
    }
}

/// Which arguments name the file.
#[derive(Clone, Copy)]
enum Names {
    Descriptor(usize),
    Path(usize),
    /// A folder's descriptor, and after it a path.
    At(usize),
}

const CALLS: &[(i64, Action, Names)] = {
    use {Action::*, Names::*};
    &[
        (libc::SYS_stat, Stat, Path(0)),
        (libc::SYS_lstat, Stat, Path(0)),
        (libc::SYS_fstat, Stat, Descriptor(0)),
        (libc::SYS_newfstatat, Stat, At(0)),
        (libc::SYS_statx, Stat, At(0)),
        (libc::SYS_statfs, Stat, Path(0)),
        (libc::SYS_fstatfs, Stat, Descriptor(0)),
        (libc::SYS_access, Stat, Path(0)),
        (libc::SYS_faccessat, Stat, At(0)),
        (libc::SYS_faccessat2, Stat, At(0)),
        (libc::SYS_readlink, Stat, Path(0)),
        (libc::SYS_readlinkat, Stat, At(0)),
        (libc::SYS_open, Open, Path(0)),
        (libc::SYS_openat, Open, At(0)),
        (libc::SYS_read, Read, Descriptor(0)),
        (libc::SYS_readv, Read, Descriptor(0)),
        (libc::SYS_pread64, Read, Descriptor(0)),
        (libc::SYS_preadv, Read, Descriptor(0)),
        (libc::SYS_getdents64, List, Descriptor(0)),
        (libc::SYS_mkdir, Create, Path(0)),
        (libc::SYS_mkdirat, Create, At(0)),
        (libc::SYS_link, Create, Path(1)),
        (libc::SYS_linkat, Create, At(2)),
        (libc::SYS_symlink, Create, Path(1)),
        (libc::SYS_symlinkat, Create, At(1)),
        (libc::SYS_write, Write, Descriptor(0)),
        (libc::SYS_writev, Write, Descriptor(0)),
        (libc::SYS_pwrite64, Write, Descriptor(0)),
        (libc::SYS_pwritev, Write, Descriptor(0)),
        (libc::SYS_fallocate, Write, Descriptor(0)),
        (libc::SYS_sendfile, Write, Descriptor(0)),
        (libc::SYS_copy_file_range, Write, Descriptor(2)),
        (libc::SYS_truncate, Resize, Path(0)),
        (libc::SYS_ftruncate, Resize, Descriptor(0)),
        (libc::SYS_chmod, Permit, Path(0)),
        (libc::SYS_fchmod, Permit, Descriptor(0)),
        (libc::SYS_fchmodat, Permit, At(0)),
        (libc::SYS_lchown, Permit, Path(0)),
        (libc::SYS_rename, Rename, Path(1)),
        (libc::SYS_renameat, Rename, At(2)),
        (libc::SYS_renameat2, Rename, At(2)),
        (libc::SYS_unlink, Remove, Path(0)),
        (libc::SYS_unlinkat, Remove, At(0)),
        (libc::SYS_rmdir, Remove, Path(0)),
        (libc::SYS_fsync, Sync, Descriptor(0)),
        (libc::SYS_fdatasync, Sync, Descriptor(0)),
    ]
};

pub(super) fn numbers() -> impl Iterator<Item = i64> {
    CALLS.iter().map(|call| call.0)
}

/// The call that `tracee` is making, if it touches something in `home`.
pub(super) fn decode(tracee: &Tracee, home: &Path) -> nix::Result<Option<Call>> {
    let Some(&(_, action, names)) = CALLS.iter().find(|call| call.0 == tracee.number()) else {
        return Ok(None);
    };
    let descriptor = |index| tracee.argument(index) as i32;
    let below = |folder, path: PathBuf| {
        if path.is_absolute() { path } else { tracee.target(folder).join(path) }
    };
    let (whole, last) = match names {
        Names::Descriptor(index) => (tracee.target(descriptor(index)), index),
        Names::Path(index) => (below(libc::AT_FDCWD, tracee.path(index)?), index),
        Names::At(index) => (below(descriptor(index), tracee.path(index + 1)?), index + 1),
    };
    let Ok(path) = whole.strip_prefix(home) else { return Ok(None) };
    let action = match action {
        Action::Open => of_open(tracee.argument(last + 1) as i32, &whole),
        other => other,
    };
    Ok(Some(Call { action, path: path.into(), site: tracee.stack_pointer() }))
}

fn of_open(flags: i32, path: &Path) -> Action {
    if flags & libc::O_CREAT != 0 && !path.exists() {
        return Action::Create;
    }
    if flags & libc::O_TRUNC != 0 { Action::Resize } else { Action::Open }
}
