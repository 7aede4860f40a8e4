//! Profiles: their names, and what may happen to them.

mod name;

pub use name::{InvalidName, ProfileName};
