//! Systems where we have no way to look.

use std::path::PathBuf;

use super::HolderScan;

pub(super) fn scan(_paths: &[PathBuf]) -> HolderScan {
    HolderScan { blind: true, ..HolderScan::default() }
}
