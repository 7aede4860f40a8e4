//! Keeps statekeep's snapshots in repositories of [restic](https://restic.net)'s format:
//! deduplicated, compressed and encrypted.
//!
//! ```
//! use statekeep::{BackupOptions, Progress, Root};
//!
//! # let dir = tempfile::tempdir()?;
//! # let (hermes_home, disk) = (dir.path().join("home"), dir.path().join("disk"));
//! # statekeep_sample::write_home(&hermes_home, statekeep_sample::Layout::External)?;
//! let root = Root::open(hermes_home)?.with_repositories(statekeep_repo::Restic);
//! # let root = root.with_user_home(dir.path());
//! root.init_repository(&disk, false)?;
//!
//! let mut options = BackupOptions::default();
//! options.to = Some(disk);
//! let snapshot = root.backup(&root.active_home()?, &options)?;
//! assert!(snapshot.verify(&Progress::default())?.ok);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The feature `remote` adds the destinations `rclone:REMOTE:PATH` and `rest:URL`.

mod backend;
mod entries;
mod fetch;
mod folder;
mod format;
mod opened;
#[cfg(feature = "remote")]
mod remote;
mod storage;
mod upload;
mod view;

pub use format::Restic;
