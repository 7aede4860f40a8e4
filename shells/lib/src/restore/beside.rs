//! Looking at what a restore would take from a running Hermes. [`Takes`] decides.

use std::path::Path;

use rusqlite::Connection;
use statekeep_core::Holders;
use statekeep_core::restore::beside::{Leave, Takes};
use statekeep_hermes::search;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::holders;
use statekeep_sqlite::{Progress, Result, db};

use crate::hermes::compare;
use crate::hermes::conversation::{columns, has_column, has_history};
use crate::home::Layout;

/// What becomes of the chats that the older store lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NewerChats {
    Go,
    /// They are added back, as far as the damage allows.
    Return,
}

/// Fails as busy if `older` may not replace `live` now. Returns who must be restarted once it has.
pub(crate) fn admit(
    layout: &Layout,
    live: &Path,
    older: &Path,
    chats: NewerChats,
) -> Result<Option<String>> {
    let scan = holders::of_store(live);
    let holders = scan.holders_assuming(layout.assume_stopped);
    let takes = match (holders != Holders::None)
        .then(|| checked_reads(|| takes(live, older, chats)))
    {
        None => Takes::default(),
        Some(Err(error)) if error.is_about_content() => Takes { columns: true, open_chat: false },
        Some(takes) => takes?,
    };
    let what =
        if takes.columns { "tables or columns that it may use" } else { "a chat that is open" };
    match takes.beside(holders) {
        Leave::Install => Ok(None),
        Leave::InstallAndRestart => Ok(Some(scan.to_string())),
        _ => Err(scan
            .in_use(live)
            .followed_by(&format!("the snapshot lacks {what}, so nothing was restored"))),
    }
}

/// The same for another database. Hermes opens those only for a moment, and migrates each once.
pub(super) fn admit_database(
    layout: &Layout,
    store: &Path,
    live: &Path,
    older: &Path,
) -> Result<()> {
    let takes = match checked_reads(|| takes(live, older, NewerChats::Return)) {
        // One that is broken is of no use to Hermes as it is.
        Err(error) if error.is_about_content() => return Ok(()),
        takes => takes?,
    };
    for scan in [live, store].into_iter().filter(|_| takes.columns).map(holders::of_store) {
        if !matches!(
            takes.beside(scan.holders_assuming(layout.assume_stopped)),
            Leave::Install | Leave::InstallAndRestart
        ) {
            let why =
                "the snapshot lacks tables or columns that it may use, so nothing was restored";
            return Err(scan.in_use(live).followed_by(why));
        }
    }
    Ok(())
}

fn takes(live: &Path, older: &Path, chats: NewerChats) -> Result<Takes> {
    let db = compare::pair(live, older, &Progress::default())?;
    let mut takes = Takes::default();
    // The restore sets the epoch itself.
    let is_own = |name: &str| {
        name == "runtime_epoch" || name.starts_with("statekeep_") || name.starts_with("sqlite_")
    };
    for table in db::schema(&db)?
        .iter()
        .filter(|it| it.is_stored_table() && !search::is_part(it) && !is_own(&it.name))
    {
        let had = columns(&db, "other", &table.name)?;
        let lacks = |name: &String| had.iter().all(|column| column.name != *name);
        takes.columns |=
            columns(&db, "main", &table.name)?.iter().any(|column| lacks(&column.name));
    }
    takes.open_chat = !takes.columns && chats == NewerChats::Go && lacks_open_chat(&db)?;
    Ok(takes)
}

fn lacks_open_chat(db: &Connection) -> Result<bool> {
    let sql = "SELECT 1 FROM main.sessions WHERE ended_at ISNULL AND id NOT IN (SELECT id FROM other.sessions)";
    Ok(has_history(db, "other")?
        && has_column(db, "main", "sessions", "ended_at")?
        && db.prepare(sql)?.exists([])?)
}
