//! Holders from the Restart Manager, and from an open without sharing for those it cannot name.

use std::fs::OpenOptions;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr;

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, ERROR_SHARING_VIOLATION, ERROR_SUCCESS};
use windows_sys::Win32::System::RestartManager::{
    CCH_RM_SESSION_KEY, RM_PROCESS_INFO, RmEndSession, RmGetList, RmRegisterResources,
    RmStartSession,
};

use super::{Holder, HolderScan};
use crate::sys::fs::if_present;

pub(super) fn scan(paths: &[PathBuf]) -> HolderScan {
    let seen = Session::start().and_then(|session| session.users(paths)).unwrap_or_default();
    let mut scan = HolderScan { seen, ..HolderScan::default() };
    // The open refuses others while it lasts, so it is not tried beside a known holder.
    if !scan.seen.is_empty() {
        return scan;
    }
    for path in paths {
        // Locks belong to a handle here, so closing this one costs our connections nothing.
        if let Err(error) = if_present(OpenOptions::new().read(true).share_mode(0).open(path)) {
            match error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) {
                true => scan.unnamed = true,
                false => scan.blind = true,
            }
        }
    }
    scan
}

struct Session(u32);

impl Session {
    fn start() -> Option<Self> {
        let (mut handle, mut key) = (0, [0; CCH_RM_SESSION_KEY as usize + 1]);
        // SAFETY: `key` has room for a session key and its terminator.
        let status = unsafe { RmStartSession(&mut handle, 0, key.as_mut_ptr()) };
        (status == ERROR_SUCCESS).then(|| Self(handle))
    }

    fn users(&self, paths: &[PathBuf]) -> Option<Vec<Holder>> {
        let names: Vec<_> = paths.iter().filter(|path| path.exists()).map(|at| wide(at)).collect();
        let files: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let count = u32::try_from(files.len()).ok().filter(|&count| count > 0)?;
        // SAFETY: `files` holds `count` pointers to terminated strings, which outlive the call.
        let status = unsafe {
            RmRegisterResources(self.0, count, files.as_ptr(), 0, ptr::null(), 0, ptr::null())
        };
        if status != ERROR_SUCCESS {
            return None;
        }
        let mut needed = 0;
        // More processes may open the files between one call and the next.
        for _ in 0..4 {
            let (mut room, mut reasons) = (needed + 8, 0);
            let mut found = vec![RM_PROCESS_INFO::default(); room as usize];
            // SAFETY: `found` has `room` entries.
            match unsafe {
                RmGetList(self.0, &mut needed, &mut room, found.as_mut_ptr(), &mut reasons)
            } {
                ERROR_MORE_DATA => {}
                ERROR_SUCCESS => {
                    let filled = found.iter().take(room.min(needed) as usize);
                    return Some(filled.map(describe).collect());
                }
                _ => break,
            }
        }
        None
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session was started, and is ended only here.
        unsafe { RmEndSession(self.0) };
    }
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

fn describe(process: &RM_PROCESS_INFO) -> Holder {
    let name = process.strAppName.split(|&unit| unit == 0).next().unwrap_or_default();
    Holder::of_process(process.Process.dwProcessId, &String::from_utf16_lossy(name))
}
