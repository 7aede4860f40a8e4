//! File systems that other machines share, where locks are doubtful and holders invisible.

use std::path::Path;

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub fn shared_kind(path: &Path) -> Option<String> {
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
        0x6a65_6a63 => "Docker Desktop shared folder",
        0xbacb_acbc => "VMware shared folder",
        0x7c7c_6673 => "Parallels shared folder",
        0x0bd0_0bd0 => "Lustre",
        0x4750_4653 => "GPFS",
        0x0116_1970 => "GFS2",
        0x7461_636f => "OCFS2",
        _ => return None,
    };
    Some(kind.into())
}

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(target_os = "macos")]
pub fn shared_kind(path: &Path) -> Option<String> {
    const MNT_LOCAL: u32 = 0x1000;

    let mount = rustix::fs::statfs(path).ok()?;
    let letters = mount.f_fstypename.iter().take_while(|&&letter| letter != 0);
    let kind: String = letters.map(|&letter| char::from(letter as u8)).collect();
    // A virtual machine's shared folder, or a FUSE mount, may call itself local.
    let is_guest = ["virtiofs", "fuse", "prl_fs", "vmhgfs", "vboxsf"]
        .iter()
        .any(|name| kind.to_lowercase().contains(name));
    (mount.f_flags & MNT_LOCAL == 0 || is_guest).then_some(kind)
}

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(windows)]
pub fn shared_kind(path: &Path) -> Option<String> {
    use std::path::{Component, Prefix};

    // A mapped drive letter resolves to the share behind it; `\\wsl$` is a share too.
    let real = path.canonicalize().ok()?;
    let Component::Prefix(prefix) = real.components().next()? else { return None };
    matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..))
        .then(|| "a network share".into())
}

/// The kind of shared file system that `path` is on, if it is on one.
#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "macos", windows)))]
pub fn shared_kind(_path: &Path) -> Option<String> {
    None
}
