//! Which files of a home a snapshot holds.

use std::collections::BTreeSet;
use std::path::Path;

use statekeep_core::restore::InsidePath;

use crate::sys::fs;
use crate::{Error, ErrorKind, Result, sqlite};

pub(crate) const STORE: &str = "state.db";

/// All that Hermes's snapshots hold, and the last three, which they miss. Folders are taken whole.
const TAKEN: [&str; 23] = [
    STORE,
    "config.yaml",
    ".env",
    "auth.json",
    "cron/jobs.json",
    "cron/executions.db",
    "gateway_state.json",
    "processes.json",
    "channel_directory.json",
    "channel_aliases.json",
    "pairing",
    "platforms/pairing",
    "feishu_comment_pairing.json",
    "projects.db",
    "kanban.db",
    "kanban/boards",
    "response_store.db",
    "memory_store.db",
    "verification_evidence.db",
    "gateway/discord_message_recovery.db",
    "profile.yaml",
    "sessions/sessions.json",
    "memories",
];
/// Bulk below a kanban board that is not state.
const BULK: [&str; 2] = ["workspaces", "attachments"];
/// They name running processes, so old ones would leave a gateway waiting for the dead.
const RUNTIME: [&str; 2] = ["gateway_state.json", "processes.json"];

/// The files that a snapshot of `home` would hold now, and those whose names no manifest can hold.
pub(super) fn present(home: &Path) -> Result<(BTreeSet<InsidePath>, Vec<String>)> {
    let (mut found, mut left_out) = (BTreeSet::new(), Vec::new());
    let mut pending: Vec<_> = TAKEN.into_iter().map(|name| (name.to_owned(), true)).collect();
    while let Some((name, is_named)) = pending.pop() {
        let path = home.join(&name);
        let Some(metadata) = fs::metadata(&path)? else { continue };
        if name == STORE && !metadata.is_file() {
            return Err(Error::new(ErrorKind::Invalid, "it is not a regular file").at(&path));
        }
        if metadata.is_file() && !is_sidecar(&name) && !name.ends_with(".lock") {
            match InsidePath::try_from(name.clone()) {
                Ok(file) => drop(found.insert(file)),
                Err(_) => left_out.push(name),
            }
        // A linked folder that we found by walking could lead anywhere, or round in a circle.
        } else if metadata.is_dir() && (is_named || !path.is_symlink()) {
            let children = fs::list(&path)?;
            let nameless = children.iter().filter(|child| fs::name(child).is_none());
            left_out.extend(
                nameless
                    .filter_map(|child| Some(format!("{name}/{}", child.file_name()?.display()))),
            );
            let children = children.iter().filter_map(|child| fs::name(child));
            let wanted =
                children.filter(|child| !(name.starts_with("kanban/") && BULK.contains(child)));
            pending.extend(wanted.map(|child| (format!("{name}/{child}"), false)));
        }
    }
    Ok((found, left_out))
}

pub(crate) fn is_database(path: &InsidePath) -> bool {
    path.as_str().ends_with(".db")
}

/// Whether a restore brings this file back.
pub(crate) fn is_restored(path: &InsidePath) -> bool {
    !RUNTIME.contains(&path.as_str()) && !is_sidecar(path.as_str())
}

fn is_sidecar(name: &str) -> bool {
    sqlite::SIDECARS
        .iter()
        .any(|suffix| name.strip_suffix(suffix).is_some_and(|rest| rest.ends_with(".db")))
}
