//! What a store's WAL holds, or held, that SQLite does not read.

use std::path::Path;

use super::Topic;
use super::findings::Findings;
use crate::db::stranded;
use crate::error::Result;

pub(super) fn check(store: &Path, findings: &mut Findings) -> Result<()> {
    findings.stranded = stranded::find(store)?;
    let commits = findings.stranded.commits;
    if findings.stranded.is_loss() {
        findings.warn(
            Topic::Wal,
            format!(
                "its WAL has {commits} commits behind a damaged frame, and SQLite ignores them"
            ),
        );
    } else if commits > 0 {
        findings.warn(
            Topic::Wal,
            "its WAL ends in a commit with a bad frame, which SQLite ignores; \
             a power cut leaves that of a write that never finished",
        );
    }
    Ok(())
}

/// A loss stays in view after the WAL has gone, for as long as its copy is there.
pub(super) fn recall(store: &Path, findings: &mut Findings) -> Result<()> {
    for copy in stranded::kept(store)? {
        findings.warn(
            Topic::Wal,
            format!(
                "its WAL once lost commits to a damaged frame; that WAL is kept at {}",
                copy.display()
            ),
        );
    }
    Ok(())
}
