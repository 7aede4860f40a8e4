//! Every check of every profile, in one report.

mod finding;

pub use finding::{Finding, Severity};
