//! File systems that other machines share, where locks are doubtful and holders invisible.

use std::path::Path;

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(target_os = "linux")]
pub(crate) fn shared_kind(path: &Path) -> Option<String> {
    let magic = rustix::fs::statfs(path).ok()?.f_type;
    // The field's width and sign differ between architectures; every magic number has 32 bits.
    let kind = match magic as u32 {
        0x6969 => "NFS",
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => "SMB",
        0x0102_1997 => "9p",
        0x6573_5546 => "FUSE or virtiofs",
        0x786f_4256 => "VirtualBox shared folder",
        0x00c3_6400 => "Ceph",
        0x5346_414f | 0x6b41_4653 => "AFS",
        _ => return None,
    };
    Some(kind.into())
}

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(not(target_os = "linux"))]
pub(crate) fn shared_kind(_path: &Path) -> Option<String> {
    None
}
