//! What a profile operation is asked, and what it reports.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use statekeep_core::profile::{Intent, Prefer, ProfileName};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, Result, db};

use crate::home::Home;
use crate::identity::{Collision, Reference};

/// How to run a profile operation.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// Report the plan, or the refusal, and change nothing.
    pub dry_run: bool,
    /// Refuse a rename whose rows would collide, instead of leaving those files for later.
    pub strict: bool,
    /// Settle collisions this way, and keep the displaced rows in a receipt.
    pub prefer: Option<Prefer>,
}

/// What a profile operation did, or in a dry run would do.
#[derive(Debug, Serialize)]
#[non_exhaustive]
#[must_use = "rows may be left: look at `retry`"]
pub struct ProfileChange {
    /// The name that was made, renamed, deleted or purged.
    pub name: ProfileName,
    /// The name that took over from it.
    pub new_name: Option<ProfileName>,
    /// The folder of the new name, or else of the name.
    pub path: PathBuf,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// Whether this finished what an earlier run began.
    pub resumed: bool,
    /// What a delete destroys.
    pub contents: Option<Contents>,
    /// What was rewritten or purged, leaving out what a live gateway did.
    pub references: Vec<Reference>,
    /// After a rename: what still points at the old folder or keys, and is not known to be safe to change.
    pub mentions: Vec<Reference>,
    /// Whether a live gateway migrated or purged its own routes.
    pub delegated: bool,
    /// The rows whose new key was taken.
    pub collisions: Vec<Collision>,
    /// The files that keep what settling a collision displaced.
    pub receipts: Vec<PathBuf>,
    /// The aliases that were made, changed or removed.
    pub aliases: Vec<PathBuf>,
    /// The service files that were removed, or that moved to the new name.
    pub services: Vec<PathBuf>,
    /// The process id of the profile's own gateway, if it was stopped.
    pub stopped_gateway: Option<u32>,
    /// What is left for a person to do or know.
    pub notes: Vec<String>,
    /// Why some files could not be read or rewritten.
    #[serde(serialize_with = "as_objects")]
    pub problems: Vec<Error>,
    /// If rows still carry the name, the command to run once the problems are dealt with.
    pub retry: Option<String>,
}

/// How much a profile holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// Files and links. Links are not followed.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Sessions in its own store; `None` if that cannot be read.
    pub sessions: Option<u64>,
    /// Messages in its own store; `None` if that cannot be read.
    pub messages: Option<u64>,
}

impl ProfileChange {
    pub(super) fn new(intent: &Intent, path: PathBuf, dry_run: bool) -> Self {
        Self {
            name: intent.subject().clone(),
            new_name: intent.target().cloned(),
            path,
            dry_run,
            resumed: false,
            contents: None,
            references: Vec::new(),
            mentions: Vec::new(),
            delegated: false,
            collisions: Vec::new(),
            receipts: Vec::new(),
            aliases: Vec::new(),
            services: Vec::new(),
            stopped_gateway: None,
            notes: Vec::new(),
            problems: Vec::new(),
            retry: None,
        }
    }
}

impl Contents {
    pub(super) fn of(home: &Home) -> Self {
        let mut contents = Self::default();
        let (mut pending, others) = (vec![home.dir().to_owned()], home.dir().join("profiles"));
        while let Some(path) = pending.pop() {
            match path.symlink_metadata() {
                Ok(_) if home.name().is_default() && path == others => {}
                Ok(found) if found.is_dir() => pending.extend(fs::list(&path).unwrap_or_default()),
                Ok(found) => {
                    contents.files += 1;
                    contents.bytes += found.len();
                }
                Err(_) => {}
            }
        }
        (contents.sessions, contents.messages) = history_size(&home.store()).ok().unzip();
        contents
    }
}

fn history_size(store: &Path) -> Result<(u64, u64)> {
    if !fs::exists(store)? {
        return Ok((0, 0));
    }
    let db = db::open_read_only(store)?;
    let count = |table: &str| {
        if db::has_table(&db, table)? {
            Ok(db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?)
        } else {
            Ok::<i64, Error>(0)
        }
    };
    Ok((count("sessions")?.unsigned_abs(), count("messages")?.unsigned_abs()))
}

fn as_objects<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(|error| {
        let (code, message) = (error.kind().code(), error.to_string());
        serde_json::json!({ "code": code, "message": message, "hint": error.hint() })
    }))
}
