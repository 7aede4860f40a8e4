//! Systems where we have no way to look.

use std::path::PathBuf;

use super::Sighting;

pub(super) fn scan(_paths: &[PathBuf]) -> Sighting {
    Sighting { blind: true, ..Sighting::default() }
}
