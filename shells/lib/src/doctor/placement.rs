//! Where a store lies and whose it is: two things that break Hermes with every byte sound.

use statekeep_sqlite::db::RawFile;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::{fs, mount, owner, paths};
use statekeep_sqlite::{Error, Result};

use super::{Finding, Severity};
use crate::home::Home;

pub(super) fn findings(home: &Home) -> Result<Vec<Finding>> {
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
    let user = |path: &std::path::Path| {
        Ok::<_, Error>(fs::metadata(path)?.as_ref().and_then(owner::user_id))
    };
    let Some(rightful) = user(home.dir())? else { return Ok(findings) };
    for file in [""].into_iter().chain(paths::SIDECARS).map(|suffix| fs::suffixed(&store, suffix)) {
        if let Some(other) = user(&file)?.filter(|found| *found != rightful) {
            let message = format!(
                "{} belongs to user {other} and its home to user {rightful}, so Hermes may be unable to write",
                file.display()
            );
            let next = format!("sudo chown {rightful} {}", quoted(&file));
            findings.push(Finding::new(
                "wrong-owner",
                Severity::Warning,
                home.name(),
                &file,
                message,
                next,
            ));
        }
    }
    Ok(findings)
}

/// Byte 18 of the header is 2 in WAL mode.
fn is_in_wal_mode(store: &std::path::Path) -> bool {
    let mut version = [0];
    RawFile::open(store).and_then(|file| file.read_at(18, &mut version)).is_ok() && version == [2]
}
