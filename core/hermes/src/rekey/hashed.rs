//! The names that Hermes makes by hashing something that has the profile's name in it.

use sha2::{Digest, Sha256};
use statekeep_core::profile::ProfileName;

/// The SHA-256 of `text`, in hex, under which a prompt is filed.
pub fn prompt(text: &[u8]) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Where in a home the files of a profile's Docker sandbox are.
pub fn sandbox(name: &ProfileName) -> String {
    format!("sandboxes/docker/profile_{name}-{:.12}", prompt(format!("profile:{name}").as_bytes()))
}

/// What the checkpoints of the folder `workdir` are filed under.
pub fn checkpoints(workdir: &str) -> String {
    format!("{:.16}", prompt(workdir.as_bytes()))
}
