//! The decisions of statekeep, as pure state machines.
//!
//! Nothing here reads a file, a clock or a database. A [`Machine`] names its next effect as data,
//! a [`World`] performs it, and [`run`] joins the two. The real disk, the simulated disk and loom
//! are all worlds, so the code that is verified is the code that ships.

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
