//! Holders from libproc, which shows root every process and anyone else only their own.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Holder, HolderScan};
use crate::sys::fs::if_present;

const PROC_ALL_PIDS: u32 = 1;
/// Leaves out descriptors that only watch for changes, as Finder's and Spotlight's do.
const EXCLUDE_EVTONLY: u32 = 2;
/// More processes than the kernel lets exist.
const ROOM: usize = 100_000;

unsafe extern "C" {
    fn proc_listpidspath(
        kind: u32,
        kind_info: u32,
        path: *const c_char,
        flags: u32,
        buffer: *mut c_void,
        buffer_size: c_int,
    ) -> c_int;
}

pub(super) fn scan(paths: &[PathBuf]) -> HolderScan {
    let us = rustix::process::geteuid();
    let (mut pids, mut blind) = (BTreeSet::new(), false);
    for path in paths {
        match if_present(path.metadata()) {
            Ok(None) => {}
            Ok(Some(found)) => {
                let users = users(path);
                blind |= users.is_none() || !(us.is_root() || us.as_raw() == found.uid());
                pids.extend(users.into_iter().flatten());
            }
            Err(_) => blind = true,
        }
    }
    let seen = pids.into_iter().map(|pid| Holder::of_process(pid, "?")).collect();
    HolderScan { seen, blind, ..HolderScan::default() }
}

fn users(path: &Path) -> Option<Vec<u32>> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    let mut pids = vec![0_u32; ROOM];
    let size = c_int::try_from(size_of_val(pids.as_slice())).ok()?;
    let buffer = pids.as_mut_ptr().cast();
    // SAFETY: `path` is terminated, and `buffer` points at `size` writable bytes.
    let bytes = unsafe {
        proc_listpidspath(PROC_ALL_PIDS, 0, path.as_ptr(), EXCLUDE_EVTONLY, buffer, size)
    };
    pids.truncate(usize::try_from(bytes).ok()? / size_of::<u32>());
    Some(pids)
}
