//! Holders from `/proc`: open descriptors, and locks for the processes that we may not inspect.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Holder, HolderScan};
use crate::sys::fs::{if_present, suffixed};

type FileId = (u64, u64);

/// What one process has open under one path.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Hold {
    #[default]
    Nothing,
    TheFile,
    /// A file that was there.
    Deleted,
}

pub(super) fn scan(paths: &[PathBuf]) -> HolderScan {
    look(paths).unwrap_or(HolderScan { blind: true, ..HolderScan::default() })
}

/// Fails if there is no way to look.
fn look(paths: &[PathBuf]) -> io::Result<HolderScan> {
    fs::read_dir("/proc/self/fd")?;
    let files = paths.iter().map(|path| if_present(identity(path)));
    let files: Vec<_> = files.collect::<io::Result<_>>()?;
    let deleted: Vec<_> = paths.iter().map(|path| suffixed(path, " (deleted)")).collect();
    // The identity is asked first: ZFS can show a file that is in its place as deleted.
    let classify = |descriptor: &Path| {
        let target = fs::read_link(descriptor).ok().filter(|target| target.is_absolute())?;
        let found = identity(descriptor).ok();
        match files.iter().position(|file| file.is_some() && *file == found) {
            Some(at) => Some((at, Hold::TheFile)),
            None => Some((deleted.iter().position(|name| *name == target)?, Hold::Deleted)),
        }
    };

    let (mut pids, mut displaced, mut still_open) = (BTreeSet::new(), false, [None, None]);
    for process in fs::read_dir("/proc")?.flatten() {
        let Ok(pid) = process.file_name().to_string_lossy().parse() else { continue };
        let Ok(open) = fs::read_dir(process.path().join("fd")) else { continue };
        let mut holds = vec![Hold::Nothing; paths.len()];
        for descriptor in open.flatten().map(|descriptor| descriptor.path()) {
            let Some((at, hold)) = classify(&descriptor) else { continue };
            if let (Hold::Deleted, Some(place)) = (hold, still_open.get_mut(at)) {
                *place = Some(descriptor);
            }
            holds[at] = hold.max(holds[at]);
            pids.insert(pid);
        }
        displaced |= is_displaced(&holds);
    }
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let files = Vec::from_iter(files.into_iter().flatten());
    pids.extend(locks.lines().filter_map(|line| locker(line, &files)));
    Ok(HolderScan {
        seen: pids.into_iter().map(describe).collect(),
        displaced,
        deleted: still_open,
        ..HolderScan::default()
    })
}

/// A connection with our WAL and not our store had the store moved away from under it.
fn is_displaced(holds: &[Hold]) -> bool {
    let &[store, wal, _journal, shm] = holds else { return false };
    [store, wal, shm].contains(&Hold::Deleted)
        || [store, wal, shm] == [Hold::Nothing, Hold::TheFile, Hold::TheFile]
}

fn identity(path: &Path) -> io::Result<FileId> {
    path.metadata().map(|found| (found.dev(), found.ino()))
}

/// Reads `1: POSIX ADVISORY READ <pid> <major>:<minor>:<inode> <start> <end>`.
fn locker(line: &str, files: &[FileId]) -> Option<u32> {
    let mut fields = line.split_whitespace().rev().skip(2);
    let mut file = fields.next()?.split(':');
    let mut hex = || u32::from_str_radix(file.next()?, 16).ok();
    let device = rustix::fs::makedev(hex()?, hex()?);
    let inode = file.next()?.parse().ok()?;
    files.contains(&(device, inode)).then(|| fields.next()?.parse().ok())?
}

fn describe(pid: u32) -> Holder {
    let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    Holder::new(pid, &String::from_utf8_lossy(&command))
}
