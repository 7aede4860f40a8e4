//! The crash harness: the real binary, on real SQLite, with a fault at each system call.
//!
//! A *scene* sets up a small home and names a command. The command is run once under `ptrace`,
//! undisturbed, which numbers its calls and records what each does to the disk. Then each *fault*
//! is tried: life goes on, the user recovers, and the [oracle](crate::oracle) judges every step.
//! `docs/crash-harness.md` has the method, its assumptions and the commands.

mod accidents;
mod baseline;
mod binary;
mod database;
mod disk;
mod embedded;
mod fault;
mod job;
mod life;
mod memory;
mod reading;
mod recorder;
mod report;
mod repository;
mod scenes;
mod stage;
mod sweep;
mod trace;
mod tree;
mod trial;
mod user;
mod verdict;

pub use self::binary::{notes_binary, release_binary, test_binary};
pub use self::embedded::{Service, Survey};
pub use self::fault::{Fault, Trouble, Twin};
pub use self::report::Report;
pub use self::stage::Mode;
pub use self::sweep::{Faults, Sweep};
pub use self::trace::Action;
pub use self::verdict::Kind;
