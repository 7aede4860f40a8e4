//! The files of a home: which a snapshot holds, and which a restore brings back.

use statekeep_core::restore::InsidePath;

/// The store of sessions and messages.
pub const STORE: &str = "state.db";

/// All that Hermes's snapshots hold, and the last three, which they miss. Folders are taken whole.
pub const TAKEN: [&str; 23] = [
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
pub const BULK: [&str; 2] = ["workspaces", "attachments"];

/// They name running processes, so old ones would leave a gateway waiting for the dead.
const RUNTIME: [&str; 2] = ["gateway_state.json", "processes.json"];

/// Whether it is a SQLite file, going by its name.
pub fn is_database(path: &InsidePath) -> bool {
    path.as_str().ends_with(".db")
}

/// Whether a restore brings this file back.
pub fn is_restored(path: &InsidePath) -> bool {
    !RUNTIME.contains(&path.as_str()) && !is_sidecar(path.as_str())
}

/// Whether it is one that SQLite keeps beside a database.
pub fn is_sidecar(name: &str) -> bool {
    [".db-wal", ".db-journal", ".db-shm"].iter().any(|end| name.ends_with(end))
}
