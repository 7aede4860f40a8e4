//! Systems where we have no way to look.

use std::path::PathBuf;

use super::Holder;

pub(super) fn scan(_paths: &[PathBuf]) -> Option<Vec<Holder>> {
    None
}
