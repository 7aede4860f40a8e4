//! The files of a home: which a snapshot holds, and which a restore brings back.
//!
//! The lists name what is left out, so a file that we have never heard of is taken.

use statekeep_core::restore::InsidePath;

/// The store of sessions and messages.
pub const STORE: &str = "state.db";

/// What a quick snapshot holds: all that Hermes's do, and the last three. Folders are taken whole.
pub const QUICK: [&str; 23] = [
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

/// With [`QUICK`], what is read through a link. People keep these among their dotfiles.
const FOLLOWED: [&str; 5] = ["SOUL.md", "skills", "scripts", "hooks", "plugins"];

/// At the top of a home: other homes, copies, and what an install or a browser makes again.
#[rustfmt::skip]
const SKIPPED_AT_TOP: [&str; 14] = [
    "profiles", "backups", "state-snapshots", "hermes-agent", "models", "runtimes", "node", "lsp",
    "browser-profile", "browser-profiles", "browser_profiles", "chrome-debug", "gateway.pid", "cron.pid",
];

/// Anywhere: what a package manager or a compiler makes again.
#[rustfmt::skip]
const SKIPPED: [&str; 10] = [
    "__pycache__", "node_modules", "site-packages", ".venv", ".cache", ".tox", ".nox",
    ".pytest_cache", ".mypy_cache", ".ruff_cache",
];

/// The parts of `cache` that hold what was sent or made, and cannot be fetched again.
const MEDIA: [&str; 7] =
    ["images", "audio", "videos", "documents", "screenshots", "citations", "generated"];

/// Folders that can grow very large, and that the agent works without.
#[rustfmt::skip]
const BULK: [&str; 20] = [
    "workspace", "home", "sandboxes", "environments", "checkpoints", "logs", "tmp", "bin", "lib",
    "mcp-installs", "cache", "audio_cache", "image_cache", "document_cache", "images",
    "browser_recordings", "browser_screenshots", "session-exports", "profile-exports", "cron/output",
];

/// They name running processes or are notes from one to the next, so old ones would mislead.
#[rustfmt::skip]
const RUNTIME: [&str; 10] = [
    "gateway_state.json", "processes.json", ".clean_shutdown", ".update_", ".restart_",
    ".install_method", ".container-mode", "serve_restart_pending", "runtime/", "gateway-service/",
];

/// Logins besides `auth.json` whose refresh tokens work only once.
const LOGINS: [&str; 3] = [".anthropic_oauth.json", "mcp-tokens", "google_chat_user_tokens"];

/// The root's file that names the active profile. It is no part of any one profile.
pub const ACTIVE: &str = "active_profile";

/// The `.env` that we give a new profile.
pub const BLANK_SECRETS: &str = "# API keys and tokens for this profile alone.\n";

/// Whether `path` is `place`, or lies below it.
pub fn is_within(path: &str, place: &str) -> bool {
    path.strip_prefix(place).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_among(path: &str, places: &[&str]) -> bool {
    places.iter().any(|place| is_within(path, place))
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether no snapshot holds this file or folder, given that it does hold the folder above.
pub fn is_skipped(path: &str) -> bool {
    let name = name(path);
    // Further down, such a name is likely a package manager's list.
    let is_lock = name.ends_with(".lock")
        && (name.starts_with('.')
            || name == path
            || !(is_among(path, &FOLLOWED) || bulk(path).is_some()));
    let is_cache = path.strip_prefix("cache/").is_some_and(|below| !is_among(below, &MEDIA));
    SKIPPED_AT_TOP.iter().any(|top| path.eq_ignore_ascii_case(top))
        || SKIPPED.contains(&name)
        || name.starts_with(".statekeep")
        || name.ends_with(".pyc")
        || path.ends_with("/backups/statekeep")
        || is_sidecar(name)
        || is_lock
        || is_cache
}

/// The bulk that `path` is part of, if any. Only a repository holds that.
pub fn bulk(path: &str) -> Option<&str> {
    let mut places = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    let found = places.find(|place| {
        let on_board = place.starts_with("kanban/")
            && ["workspaces", "attachments", "logs"].contains(&name(place));
        BULK.contains(place) || on_board || name(place) == ".git" || is_old_copy(place)
    });
    let is_transcript = path.starts_with("sessions/") && !QUICK.contains(&path);
    if is_transcript { Some("sessions") } else { found }
}

/// Whether it is a database that was set aside, such as `state.db.1.bak`. It may well be damaged.
pub fn is_old_copy(path: &str) -> bool {
    let after = path.split('/').next().and_then(|top| top.split_once(".db."));
    let marks = [".bak", "corrupt", "malformed", "retired", "emergency", "broken"];
    after.is_some_and(|(before, _)| before == "state")
        || (path.contains(".db.") && marks.iter().any(|mark| path.contains(mark)))
}

/// Whether a quick snapshot holds it.
pub fn is_quick(path: &str) -> bool {
    is_among(path, &QUICK)
}

/// Whether it is a folder on the way to something that a quick snapshot holds.
pub fn leads_to_quick(path: &str) -> bool {
    QUICK.iter().any(|place| is_within(place, path))
}

/// Whether a link here is read through, and not recorded as a link.
pub fn is_followed(path: &str, leads_to_folder: bool) -> bool {
    // A linked folder that is found by walking could lead anywhere, or round in a circle.
    leads_to_quick(path) || FOLLOWED.contains(&path) || (is_quick(path) && !leads_to_folder)
}

/// Whether its name and place alone make it a database. Elsewhere `.db` can mean anything.
pub fn is_named_as_database(path: &str) -> bool {
    let is_placed = !path.contains('/') || is_quick(path) || is_among(path, &["cron", "gateway"]);
    is_placed
        && [".db", ".sqlite", ".sqlite3"].iter().any(|end| path.ends_with(end))
        && !name(path).eq_ignore_ascii_case("thumbs.db")
}

/// Whether a restore brings this file back.
pub fn is_restored(path: &InsidePath) -> bool {
    let path = path.as_str();
    !RUNTIME.iter().any(|start| path.starts_with(start)) && !is_sidecar(path) && path != ACTIVE
}

/// Whether it holds a login of which an older copy is likely spent.
pub fn is_login(path: &InsidePath) -> bool {
    is_among(path.as_str(), &LOGINS)
}

/// Whether it is one that SQLite keeps beside a `.db` file.
pub fn is_sidecar(name: &str) -> bool {
    [".db-wal", ".db-journal", ".db-shm"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_name_like_our_exclusions_is_still_taken() {
        for path in
            ["skills/backups", "skills/x/uv.lock", "skills/models", "notes.db.md", "homework"]
        {
            assert!(!is_skipped(path) && bulk(path).is_none(), "{path}");
        }
        for path in [
            "backups",
            "auth.lock",
            "state.db.repair.lock",
            "skills/x/node_modules",
            "cache/models.json",
        ] {
            assert!(is_skipped(path), "{path}");
        }
        assert_eq!(bulk("kanban/boards/a/workspaces/t/x"), Some("kanban/boards/a/workspaces"));
        assert_eq!(bulk("kanban.db.corrupt.1.bak"), Some("kanban.db.corrupt.1.bak"));
        assert_eq!(bulk("sessions/sessions.json"), None);
    }
}
