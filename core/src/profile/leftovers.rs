//! Which of the things that outlive a profile may be removed without asking.

use super::{Ghost, ProfileName, Sighting};

/// A folder under `profiles/` is a profile only if it holds one of these.
pub const IDENTITY_FILES: [&str; 6] =
    ["config.yaml", ".env", "SOUL.md", "profile.yaml", "auth.json", "state.db"];

/// How the names end of the files that Hermes's background work makes again by itself.
const REMADE: [&str; 5] =
    [".lock", "_cache.json", "_cache.etag", "ticker_heartbeat", "ticker_last_success"];

/// The folders of `cache` that can be filled again. Others hold what a user sent, or may.
const DOWNLOADED: [&str; 6] =
    ["web", "exec", "terminal", "mcp", "connectors", "project_skill_scans"];

/// Whether a file of `length` bytes, at this path below a dead profile's folder, holds no data.
pub fn is_disposable(path: &[&str], length: u64) -> bool {
    match path {
        [name] if IDENTITY_FILES.contains(name) => false,
        ["logs", _, ..] | ["cache", _] => true,
        ["cache", folder, _, ..] if DOWNLOADED.contains(folder) => true,
        _ if length == 0 => true,
        [name] | ["cron", name] => REMADE.iter().any(|ending| name.ends_with(ending)),
        _ => false,
    }
}

/// Whether `script` is an alias of `name` as Hermes writes one. Any other is someone's work.
pub fn is_plain_alias(script: &str, name: &ProfileName) -> bool {
    let mut lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
    let (Some(first), Some(last), None) = (lines.next(), lines.next(), lines.next()) else {
        return false;
    };
    let program = match first {
        "#!/bin/sh" => last.strip_prefix("exec ").and_then(|run| run.strip_suffix(" \"$@\"")),
        "@echo off" => last.strip_suffix(" %*"),
        _ => None,
    };
    let program = program.and_then(|run| run.strip_suffix(name.as_str())?.strip_suffix(" -p "));
    // Every second part is inside single quotes.
    let is_bare = |part: &str| part.chars().all(|c| c.is_alphanumeric() || "/._-@+%:,".contains(c));
    program.is_some_and(|word| word.split('\'').step_by(2).all(is_bare))
}

/// What is done with an alias of a name that is not live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AliasFate {
    /// The profile has another name now, which the alias gets.
    Repoint,
    /// It goes.
    Remove,
    /// It stays, and its owner is told.
    Report,
    /// It is another root's, or its profile is only hidden.
    Ignore,
}

impl AliasFate {
    /// Aliases name no root, so those of names that it never had count only in the usual root.
    pub fn of(sighting: Sighting, has_heir: bool, is_usual_root: bool, is_plain: bool) -> Self {
        if has_heir {
            Self::Repoint
        } else if !(sighting.tombstone || is_usual_root) || sighting.ghost() == Some(Ghost::Hidden)
        {
            Self::Ignore
        } else if is_plain {
            Self::Remove
        } else {
            Self::Report
        }
    }
}
