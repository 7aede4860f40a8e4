//! Holders from `/proc`: open descriptors, and locks for the processes that we may not inspect.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Holder, Sighting};
use crate::sys::fs::suffixed;

pub(super) fn scan(paths: &[PathBuf]) -> Sighting {
    let seen = users(paths);
    Sighting { blind: seen.is_none(), seen: seen.unwrap_or_default(), unnamed: false }
}

/// Every process that has one of `paths` open, or `None` if there is no way to look.
fn users(paths: &[PathBuf]) -> Option<Vec<Holder>> {
    fs::read_dir("/proc/self/fd").ok()?;
    let files: Vec<_> = paths.iter().filter_map(|path| identity(path)).collect();
    let deleted: Vec<_> = paths.iter().map(|path| suffixed(path, " (deleted)")).collect();
    let is_wanted = |descriptor: &Path| {
        fs::read_link(descriptor).is_ok_and(|target| {
            target.is_absolute()
                && (deleted.contains(&target)
                    || identity(descriptor).is_some_and(|file| files.contains(&file)))
        })
    };

    let mut pids = BTreeSet::new();
    for process in fs::read_dir("/proc").ok()?.flatten() {
        let Ok(pid) = process.file_name().to_string_lossy().parse() else { continue };
        let holds = match fs::read_dir(process.path().join("fd")) {
            Ok(open) => open.flatten().any(|descriptor| is_wanted(&descriptor.path())),
            Err(_) => false,
        };
        if holds {
            pids.insert(pid);
        }
    }
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    pids.extend(locks.lines().filter_map(|line| locker(line, &files)));
    Some(pids.into_iter().map(describe).collect())
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

/// Reads `1: POSIX ADVISORY READ <pid> <major>:<minor>:<inode> <start> <end>`.
fn locker(line: &str, files: &[(u64, u64)]) -> Option<u32> {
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
