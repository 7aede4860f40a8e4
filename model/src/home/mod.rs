//! Whole homes: commands, a gateway, a late writer and an updater, interleaved under faults.
//!
//! A history is a list of [`Event`]s. [`Scene::play`] applies one, and checks every guarantee after
//! each effect in it; [`Scene::settle`] stops the faults, and checks that all work finishes.

mod event;
mod explore;
mod guarantees;
mod reference;
mod scene;
mod settle;
mod surroundings;

pub use event::{Accident, Event, Order, history};
pub use explore::{Coverage, Failure, exhaust, simulate};
pub use guarantees::{Guarantee, Violation};
pub use scene::{Scene, Twin};
