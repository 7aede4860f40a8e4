//! Watching a caller's statements for those that SQLite would ignore, or that would harm others.
//!
//! SQLite says nothing when it cannot follow a pragma: `foreign_keys` inside a transaction, or
//! `page_size` on a file that has pages. So each such pragma is noted as it is prepared, and
//! compared afterwards with how things stand.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization, TransactionOperation};

use crate::error::{Error, ErrorKind, Result};

/// The pragmas that may have no effect.
const FICKLE: [&str; 5] = ["foreign_keys", "page_size", "auto_vacuum", "encoding", "journal_mode"];
/// With those, the ones that are only for the write connection to set.
const WRITERS: [&str; 4] = ["synchronous", "locking_mode", "user_version", "application_id"];

/// Where a caller's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// On a connection that reads, checks or repairs.
    Aside { is_wal: bool },
    /// On the write connection, with no transaction.
    Outside,
    /// In a transaction of its own.
    Alone,
    /// In a transaction that holds the writes of others.
    Shared,
    /// In the one transaction of a migration.
    Migration,
}

/// The authorizer of one connection. One that the caller sets later takes its place.
#[derive(Clone, Debug, Default)]
pub(crate) struct Watch(Arc<Mutex<Seen>>);

#[derive(Debug, Default)]
struct Seen {
    place: Option<Place>,
    asked: Vec<(&'static str, String)>,
    has_set_pragma: bool,
}

impl Watch {
    pub(crate) fn on(db: &mut Connection) -> Result<Self> {
        let watch = Self::default();
        let shared = watch.clone();
        db.authorizer(Some(move |context: AuthContext<'_>| match context.action {
            AuthAction::Pragma { pragma_name, pragma_value: Some(value) }
                if context.database_name.is_none_or(|name| name == "main") =>
            {
                shared.seen().pragma(&pragma_name.to_ascii_lowercase(), value)
            }
            AuthAction::Transaction { operation } => shared.seen().transaction(operation),
            _ => Authorization::Allow,
        }))?;
        Ok(watch)
    }

    /// The caller's code is about to run.
    pub(crate) fn begin(&self, place: Place) {
        *self.seen() = Seen { place: Some(place), ..Seen::default() };
    }

    /// It has run.
    pub(crate) fn end(&self) {
        self.seen().place = None;
    }

    /// Whether it ran any pragma with a value, which may last to the end of the transaction.
    pub(crate) fn saw_pragma(&self) -> bool {
        self.seen().has_set_pragma
    }

    /// Fails if it set a pragma in vain.
    pub(crate) fn confirm(&self, db: &Connection) -> Result<()> {
        let asked = std::mem::take(&mut self.seen().asked);
        for (name, value) in asked {
            let actual = db.pragma_query_value(None, name, |row| super::lossy_text(row, 0))?;
            if spelled(name, &actual.unwrap_or_default()) != spelled(name, &value) {
                let message = format!("PRAGMA {name} = {value} can have no effect here");
                return Err(Error::new(ErrorKind::Refused, message).with_hint(hint(name)));
            }
        }
        Ok(())
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    fn pragma(&mut self, name: &str, value: &str) -> Authorization {
        let Some(place) = self.place else { return Authorization::Allow };
        let is_mode = name == "journal_mode";
        let keeps_wal = is_mode && value.eq_ignore_ascii_case("wal");
        let fickle = FICKLE.into_iter().find(|it| *it == name);
        self.has_set_pragma = true;
        let is_ignored = match (place, fickle) {
            (Place::Aside { is_wal }, _) => {
                (fickle.is_some() || WRITERS.contains(&name)) && !(keeps_wal && is_wal)
            }
            // SQLite's recipe for rebuilding a table turns them off and on again, as we do.
            (Place::Migration, Some("foreign_keys")) => true,
            (_, Some(name)) => {
                self.asked.retain(|(earlier, _)| place != Place::Outside || *earlier != name);
                self.asked.push((name, value.into()));
                is_mode && !keeps_wal
            }
            (_, None) => false,
        };
        if is_ignored { Authorization::Ignore } else { Authorization::Allow }
    }

    fn transaction(&mut self, operation: TransactionOperation) -> Authorization {
        match (self.place, operation) {
            (Some(Place::Shared), _) | (Some(Place::Migration), TransactionOperation::Rollback) => {
                Authorization::Deny
            }
            // A script's own BEGIN and COMMIT: all of it is in one transaction anyway.
            (Some(Place::Migration), _) => Authorization::Ignore,
            (Some(Place::Alone), _) => {
                self.place = Some(Place::Outside);
                Authorization::Allow
            }
            _ => Authorization::Allow,
        }
    }
}

/// One spelling for each value.
fn spelled(name: &str, value: &str) -> String {
    let value = value.to_ascii_lowercase().replace('-', "");
    let usual = match (name, value.as_str()) {
        ("foreign_keys", "on" | "yes" | "true") | ("auto_vacuum", "full") => "1",
        ("foreign_keys", "off" | "no" | "false") | ("auto_vacuum", "none") => "0",
        ("auto_vacuum", "incremental") => "2",
        ("encoding", "utf16") if cfg!(target_endian = "little") => "utf16le",
        ("encoding", "utf16") => "utf16be",
        (_, other) => other,
    };
    usual.into()
}

fn hint(pragma: &str) -> &'static str {
    match pragma {
        "foreign_keys" => "rebuild tables in `Migrations`, or use `Store::outside_transaction`",
        "journal_mode" => "leave it out: a store is always in WAL mode",
        "auto_vacuum" => {
            "for a new store, set it first in `StoreOptions::on_connect`; for an older one, \
             follow it with VACUUM in `Store::outside_transaction`"
        }
        _ => "only a new store can be given it, first in `StoreOptions::on_connect`",
    }
}
