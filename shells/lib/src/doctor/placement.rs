//! Where a store lies, which can break Hermes with every byte sound.

use statekeep_sqlite::Result;
use statekeep_sqlite::db::RawFile;
use statekeep_sqlite::sys::{fs, mount, paths};

use super::{Finding, Severity, Visit};

pub(super) fn findings(Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let store = paths::real_path(&home.store());
    let mut findings = Vec::new();
    if let Some(kind) = mount::shared_kind(fs::parent(&store)).filter(|_| is_in_wal_mode(&store)) {
        let message = format!(
            "the store is in WAL mode on {kind}, where WAL is unsafe and other machines' holders cannot be seen"
        );
        let next = "move the home to a local disk, or use `database.journal_mode: delete` with a store that is not in WAL mode";
        findings.push(Finding::new(
            "shared-file-system",
            Severity::Warning,
            home.name(),
            &store,
            message,
            next,
        ));
    }
    Ok(findings)
}

/// Byte 18 of the header is 2 in WAL mode.
fn is_in_wal_mode(store: &std::path::Path) -> bool {
    let mut version = [0];
    RawFile::open(store).and_then(|file| file.read_at(18, &mut version)).is_ok() && version == [2]
}
