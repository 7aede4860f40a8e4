//! The decisions of statekeep, as pure state machines.
//!
//! Nothing here reads a file, a clock or a database. A [`Machine`] names its next effect as data,
//! a [`World`] performs it, and [`run`] joins the two. The real disk, the simulated disk and loom
//! are all worlds, so the code that is verified is the code that ships.
//!
//! ```
//! use statekeep_core::health::{Obstacle, Verdict};
//! use statekeep_core::restore::guard::{Effect, Guard, Reply};
//! use statekeep_core::restore::{RunId, Ticket};
//! use statekeep_core::{Machine, Step};
//!
//! let mut guard = Guard::new(Ticket { run: RunId(1), had_rows: true, sequence: 7 });
//! assert_eq!(guard.step(), Step::Do(Effect::Examine));
//!
//! // A store that is locked is waited for, and never restored over.
//! guard.resume(Reply::Examined(Verdict::Busy(Obstacle::Locked)));
//! assert_eq!(guard.step(), Step::Do(Effect::Wait));
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod action;
pub mod health;
mod machine;
pub mod profile;
pub mod recovery;
pub mod restore;
mod stored;

pub use action::{Action, Aim};
pub use machine::{Failure, Holders, Machine, Step, World, advance, run};
pub use stored::Stored;
