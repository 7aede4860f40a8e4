//! Watching a caller's statements for those that SQLite would ignore, or that would harm others.
//!
//! SQLite says nothing when it cannot follow a pragma: `foreign_keys` inside a transaction, or
//! `page_size` on a file that has pages. So each such pragma is noted as it is prepared, and
//! compared afterwards with how things stand.
//!
//! SQLite also ends a transaction by itself on some errors. If the caller's code goes on, each later
//! statement would be committed without the earlier ones, so such commits are vetoed, and so is a new
//! transaction. A rollback hook would tell us more, but rusqlite frees one before SQLite's last call to it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization, TransactionOperation};
use rusqlite::{Connection, ffi};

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

/// The authorizer and commit hook of one connection. One that the caller sets later takes its place.
#[derive(Clone, Debug, Default)]
pub(crate) struct Watch(Arc<Mutex<Seen>>);

#[derive(Debug, Default)]
struct Seen {
    place: Option<Place>,
    asked: Vec<(&'static str, String)>,
    has_set_pragma: bool,
    /// Why a statement was denied.
    denial: Option<Error>,
}

impl Watch {
    pub(crate) fn on(db: &mut Connection) -> Result<Self> {
        let watch = Self::default();
        let shared = watch.clone();
        db.commit_hook(Some(move || shared.seen().vetoes_commit()))?;
        // SAFETY: the handle is used only by the authorizer, which ends with the connection.
        let (shared, handle) = (watch.clone(), Handle(unsafe { db.handle() }));
        db.authorizer(Some(move |context: AuthContext<'_>| match context.action {
            AuthAction::Pragma { pragma_name, pragma_value: Some(value) }
                if context.database_name.is_none_or(|name| name == "main")
                    || pragma_name.eq_ignore_ascii_case("foreign_keys") =>
            {
                shared.seen().pragma(&pragma_name.to_ascii_lowercase(), value, &handle)
            }
            AuthAction::Transaction { .. } | AuthAction::Savepoint { .. }
                if shared.seen().is_in_our_transaction() && !handle.is_in_a_transaction() =>
            {
                shared.seen().deny(rolled_back())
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

    /// It has run. If it was denied a statement, that is its failure, whatever it made of it.
    pub(crate) fn end<T>(&self, ran: Result<T>) -> Result<T> {
        let mut seen = self.seen();
        let is_veto =
            |error: &Error| error.sqlite_code() == Some(ffi::SQLITE_CONSTRAINT_COMMITHOOK);
        if seen.is_in_our_transaction() && ran.as_ref().is_err_and(is_veto) {
            seen.deny(rolled_back());
        }
        seen.place = None;
        seen.denial.take().map_or(ran, Err)
    }

    /// As [`Self::end`], for code that may have panicked.
    pub(crate) fn end_caught<T>(
        &self,
        ran: thread::Result<Result<T>>,
    ) -> thread::Result<Result<T>> {
        ran.map(|ran| self.end(ran)).inspect_err(|_| drop(self.end(Ok(()))))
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
                return Err(in_vain(name, &value));
            }
        }
        Ok(())
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A connection, as its own authorizer sees it.
struct Handle(*mut ffi::sqlite3);

// SAFETY: the authorizer moves with its connection, which is `Send`.
unsafe impl Send for Handle {}

impl Handle {
    fn is_in_a_transaction(&self) -> bool {
        // SAFETY: the connection is open while its authorizer runs, and the call only reads.
        unsafe { ffi::sqlite3_get_autocommit(self.0) == 0 }
    }

    /// Whether foreign keys are enforced, and a transaction keeps them so.
    fn is_bound_to_foreign_keys(&self) -> bool {
        let mut is_on = 0;
        // SAFETY: the connection is open while its authorizer runs, and the call only reads.
        unsafe {
            ffi::sqlite3_db_config(self.0, ffi::SQLITE_DBCONFIG_ENABLE_FKEY, -1, &raw mut is_on);
        }
        is_on != 0 && self.is_in_a_transaction()
    }
}

impl Seen {
    fn is_in_our_transaction(&self) -> bool {
        matches!(self.place, Some(Place::Alone | Place::Shared | Place::Migration))
    }

    fn vetoes_commit(&self) -> bool {
        self.denial.is_some() || self.is_in_our_transaction()
    }

    fn deny(&mut self, why: Error) -> Authorization {
        self.denial.get_or_insert(why);
        Authorization::Deny
    }

    fn pragma(&mut self, name: &str, value: &str, db: &Handle) -> Authorization {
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
            // At once, since a DROP TABLE and a COMMIT may follow.
            (_, Some("foreign_keys"))
                if spelled(name, value) != "1" && db.is_bound_to_foreign_keys() =>
            {
                return self.deny(in_vain(name, value));
            }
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
                let message = "BEGIN, COMMIT and ROLLBACK are refused in a shared transaction";
                let hint = "return an error to roll back, or use `Store::outside_transaction`";
                self.deny(Error::new(ErrorKind::Refused, message).with_hint(hint))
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
    let value = value.to_ascii_lowercase().replace("utf-", "utf");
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

pub(crate) fn rolled_back() -> Error {
    Error::new(ErrorKind::Refused, "SQLite rolled the transaction back, and its code went on")
        .with_hint("pass on the errors of its statements")
}

fn in_vain(pragma: &str, value: &str) -> Error {
    let message = format!("PRAGMA {pragma} = {value} can have no effect here");
    Error::new(ErrorKind::Refused, message).with_hint(hint(pragma))
}

fn hint(pragma: &str) -> &'static str {
    match pragma {
        "foreign_keys" => {
            "rebuild tables in `Migrations`, or set it in `Store::outside_transaction` before BEGIN"
        }
        "journal_mode" => "leave it out: a store is always in WAL mode",
        "auto_vacuum" => {
            "for a new store, set it first in `StoreOptions::on_connect`; for an older one, \
             follow it with VACUUM in `Store::outside_transaction`"
        }
        _ => "only a new store can be given it, first in `StoreOptions::on_connect`",
    }
}
