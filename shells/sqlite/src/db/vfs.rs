//! The file layer of our connections: SQLite's own, but that a failed read stays a failed read.
//!
//! SQLite's Unix layer reports `EIO` with a code that becomes `SQLITE_CORRUPT`, and takes a journal
//! or WAL that it cannot `stat` for absent. Ours does neither, and [notes](failed_reads) each
//! failure. It is not made the default, so a host program's own connections are as they were.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use crate::error::failed_reads;

const NAME: &CStr = c"statekeep";

/// Begins as a `sqlite3_vfs`, so that SQLite's pointer to that leads to the rest.
#[repr(C)]
struct Vfs {
    ours: sqlite3_vfs,
    inner: *mut sqlite3_vfs,
    /// Where in a file's memory its [`Methods`] lie: after the inner layer's own data.
    methods_at: usize,
}

/// Begins as a `sqlite3_io_methods`, likewise.
#[repr(C)]
struct Methods {
    ours: sqlite3_io_methods,
    inner: sqlite3_io_methods,
}

/// The name to open connections with. If it could not be registered, opening fails.
pub(super) fn name() -> &'static CStr {
    static REGISTERED: LazyLock<()> = LazyLock::new(register);
    LazyLock::force(&REGISTERED);
    NAME
}

fn register() {
    // SAFETY: a registered VFS lives as long as the process, and so does ours, which is leaked.
    // The methods that are copied unchanged use only fields that are copied too.
    unsafe {
        let inner = ffi::sqlite3_vfs_find(ptr::null());
        let Some(&copied) = inner.as_ref() else { return };
        let methods_at = (copied.szOsFile as usize).next_multiple_of(align_of::<Methods>());
        let ours = sqlite3_vfs {
            szOsFile: (methods_at + size_of::<Methods>()) as c_int,
            zName: NAME.as_ptr(),
            pNext: ptr::null_mut(),
            xOpen: Some(open),
            #[cfg(unix)]
            xAccess: Some(unix::access),
            #[cfg(any(target_os = "linux", target_os = "android"))]
            xFullPathname: Some(unix::full_pathname),
            ..copied
        };
        let vfs = Box::into_raw(Box::new(Vfs { ours, inner, methods_at }));
        ffi::sqlite3_vfs_register(vfs.cast(), 0);
    }
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes the `Vfs` that we registered, and `szOsFile` aligned bytes at `file`,
    // which stay in place until the file is closed.
    unsafe {
        let Vfs { inner, methods_at, .. } = *vfs.cast::<Vfs>();
        let Some(open) = (*inner).xOpen else { return ffi::SQLITE_CANTOPEN };
        let code = open(inner, name, file, flags, out_flags);
        if let (ffi::SQLITE_OK, Some(&inner)) = (code, (*file).pMethods.as_ref()) {
            let ours = sqlite3_io_methods { xRead: Some(read), xFileSize: Some(size), ..inner };
            let methods = file.byte_add(methods_at).cast::<Methods>();
            methods.write(Methods { ours, inner });
            (*file).pMethods = methods.cast();
        }
        code
    }
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: only `open` installs this method, in a `Methods`. The arguments are passed on.
    let code = unsafe {
        let read = (*(*file).pMethods.cast::<Methods>()).inner.xRead;
        read.map(|read| read(file, buffer, length, offset))
    };
    match code {
        Some(code @ (ffi::SQLITE_OK | ffi::SQLITE_IOERR_SHORT_READ)) => code,
        _ => failed(ffi::SQLITE_IOERR_READ),
    }
}

unsafe extern "C" fn size(file: *mut sqlite3_file, out: *mut i64) -> c_int {
    // SAFETY: as in `read`.
    let code = unsafe {
        let size = (*(*file).pMethods.cast::<Methods>()).inner.xFileSize;
        size.map(|size| size(file, out))
    };
    if code == Some(ffi::SQLITE_OK) { ffi::SQLITE_OK } else { failed(ffi::SQLITE_IOERR_FSTAT) }
}

fn failed(code: c_int) -> c_int {
    failed_reads::note();
    code
}

#[cfg(unix)]
mod unix {
    use std::ffi::{CStr, OsStr, c_char, c_int};
    use std::io::ErrorKind::InvalidFilename;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rusqlite::ffi::{self, sqlite3_vfs};

    use super::{Vfs, failed};
    use crate::sys::fs::if_present;

    fn as_path(name: &CStr) -> &Path {
        Path::new(OsStr::from_bytes(name.to_bytes()))
    }

    pub(super) unsafe extern "C" fn access(
        vfs: *mut sqlite3_vfs,
        name: *const c_char,
        question: c_int,
        answer: *mut c_int,
    ) -> c_int {
        // SAFETY: SQLite passes our `Vfs`, a terminated name, and room for the answer.
        unsafe {
            if question != ffi::SQLITE_ACCESS_EXISTS {
                let inner = (*vfs.cast::<Vfs>()).inner;
                let ask = (*inner).xAccess.map(|access| access(inner, name, question, answer));
                return ask.unwrap_or(ffi::SQLITE_IOERR_ACCESS);
            }
            *answer = match if_present(as_path(CStr::from_ptr(name)).metadata()) {
                // To SQLite, an empty journal or WAL is none.
                Ok(found) => found.is_some_and(|found| found.len() > 0).into(),
                Err(error) if error.kind() == InvalidFilename => 0,
                Err(_) => return failed(ffi::SQLITE_IOERR_ACCESS),
            };
        }
        ffi::SQLITE_OK
    }

    /// The file's real path, spelled so that it fits SQLite's buffers.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub(super) unsafe extern "C" fn full_pathname(
        vfs: *mut sqlite3_vfs,
        name: *const c_char,
        room: c_int,
        out: *mut c_char,
    ) -> c_int {
        let mut real = [0_u8; 4096];
        // SAFETY: SQLite passes our `Vfs` and a terminated name, and `real` is as long as we say.
        let code = unsafe {
            let (inner, length) = ((*vfs.cast::<Vfs>()).inner, real.len() as c_int);
            let resolve = (*inner).xFullPathname;
            resolve.map(|resolve| resolve(inner, name, length, real.as_mut_ptr().cast()))
        };
        let Some(code @ (ffi::SQLITE_OK | ffi::SQLITE_OK_SYMLINK)) = code else {
            return ffi::SQLITE_CANTOPEN;
        };
        let real = CStr::from_bytes_until_nul(&real).map(as_path);
        let short = real.ok().and_then(|real| crate::db::long_path::shorten(real).ok());
        let Some(short) = short.filter(|short| short.as_os_str().len() < room as usize) else {
            return ffi::SQLITE_CANTOPEN;
        };
        let bytes = short.as_os_str().as_bytes();
        // SAFETY: `out` has `room` bytes, which is more than the name's.
        unsafe {
            out.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
            out.add(bytes.len()).write(0);
        }
        code
    }
}
