//! The profile machines on the simulated disk, with a gateway and a late writer beside them.
//!
//! Each actor is a value with a process id, and does one effect at a time, so a checker can clone
//! a whole scene and try every order.

mod gateway;
pub mod layout;
mod process;
mod twin;
mod world;
mod writer;

pub use gateway::SimGateway;
pub use process::{AnyEffect, AnyMachine, Process};
pub use twin::Flaw;
pub use world::{Memory, ProfileWorld};
pub use writer::LateWriter;
