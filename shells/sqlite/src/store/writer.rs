//! The write connection, which gathers writes in one transaction, each in its own savepoint.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, ffi};
use statekeep_core::health::writer::may_share_commit;

use super::condition::Condition;
use super::hooks::Hooks;
use super::inside::Work;
use super::line::Gathers;
use crate::db;
use crate::db::watch::{Place, Watch};
use crate::error::{Error, ErrorKind, Reason, Result};

const PATIENCE: Duration = Duration::from_secs(20);

self_cell::self_cell!(
    /// A connection with its transaction, which one thread may begin and another commit.
    struct Begun {
        owner: Connection,
        #[covariant]
        dependent: Transaction,
    }
);

// SAFETY: a transaction is not `Send` only since it borrows its connection, which is `Send` and not
// `Sync`. Here the two move together, and no other borrow outlives a call of `Writer`'s.
unsafe impl Send for Begun {}

/// The writes that wait for one commit.
struct Group {
    begun: Begun,
    writes: usize,
    since: Instant,
    /// Whether the schema lets a failed statement end the transaction, once that has been asked.
    is_fragile: Option<bool>,
}

pub(super) struct Writer {
    condition: Arc<Condition>,
    /// The connection is in one of these two, once it has been opened.
    idle: Option<Connection>,
    group: Option<Group>,
    /// Why the last group was rolled back, until its writes have been told.
    loss: Option<Error>,
    /// Whether a statement has been seen to end the transaction, as `INSERT OR ROLLBACK` does.
    has_seen_rollback: bool,
    watch: Watch,
    hooks_done: u64,
}

impl Writer {
    pub(super) fn new(condition: Arc<Condition>) -> Self {
        let (idle, group, loss, has_seen_rollback, watch, hooks_done) = Default::default();
        Self { condition, idle, group, loss, has_seen_rollback, watch, hooks_done }
    }

    /// Opens the connection, unless another handle has, and runs the hooks that it has not had.
    pub(super) fn connect(&mut self, hooks: &Hooks) -> Result<()> {
        let is_new = self.idle.is_none();
        let mut db = self.idle.take().map_or_else(|| self.open(), Ok)?;
        self.watch.begin(Place::Outside);
        // Before WAL mode, which gives a new file its first page and so settles its layout.
        let hooked = hooks.catch_up(&mut self.hooks_done, |hook| hook.0(&mut db));
        let ready = self.watch.end(hooked).and_then(|()| {
            if is_new {
                enter_wal_mode(&db)?;
                db::copy::settle(&db)?;
            }
            self.watch.confirm(&db)?;
            self.condition.expect_wal()
        });
        self.idle = (ready.is_ok() || !is_new).then_some(db);
        ready
    }

    fn open(&mut self) -> Result<Connection> {
        db::prepare_for_writing(self.condition.path())?;
        let mut db = db::connect(self.condition.path(), OpenFlags::SQLITE_OPEN_READ_WRITE, "")?;
        db.busy_timeout(PATIENCE)?;
        db.set_prepared_statement_cache_capacity(super::CACHED_STATEMENTS);
        db.execute_batch(db::FULL_SYNC)?;
        db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")?;
        (self.watch, self.hooks_done) = (Watch::on(&mut db)?, 0);
        Ok(db)
    }

    /// Adds what `work` writes to the group. If it fails or panics, just that is rolled back.
    pub(super) fn add<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let group = self.group.take().map_or_else(|| self.begin(), Ok)?;
        let group = self.group.insert(group);
        let (db, is_first) = (group.begun.borrow_dependent(), group.writes == 0);
        let had_keys = db.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY)?;
        if !is_first {
            self.condition.recall()?;
            execute(db, "SAVEPOINT statekeep_write")?;
        }
        self.watch.begin(if is_first { Place::Alone } else { Place::Shared });
        let run = || self.condition.run(&**db, Work::Write, |_| work(db));
        let ran = self.watch.end_caught(catch_unwind(AssertUnwindSafe(run)));
        self.has_seen_rollback |= db.is_autocommit()
            && matches!(&ran, Ok(Err(error)) if matches!(error.kind(), ErrorKind::Sql | ErrorKind::Refused) && error.reason() != Reason::NoRows);
        let ran = ran.map(|result| {
            let value = result?;
            self.watch.confirm(db)?;
            confirm_committable(db)?;
            if !is_first {
                self.condition.noting_damage(execute(db, "RELEASE statekeep_write"))?;
            }
            Ok(value)
        });
        if let Ok(Ok(_)) = ran {
            group.writes += 1;
        } else if is_first {
            // It may have left the transaction to turn them off.
            if self.watch.saw_pragma() {
                let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, had_keys);
            }
            self.end_group();
        } else if db.execute_batch("ROLLBACK TO statekeep_write; RELEASE statekeep_write").is_err()
        {
            self.end_group();
            let message =
                "another write ended the transaction that they shared; this one is not stored";
            self.loss = Some(Error::new(ErrorKind::Busy, message).with_hint("try again"));
        }
        ran.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn begin(&mut self) -> Result<Group> {
        self.condition.look()?;
        let db = self.idle.take().ok_or_else(super::read_only)?;
        let begun = Begun::try_new_or_recover(db, |db| {
            Transaction::new_unchecked(db, TransactionBehavior::Immediate)
        });
        let begun = self.condition.noting_damage(begun.map_err(|(db, error)| {
            self.idle = Some(db);
            error
        }))?;
        Ok(Group { begun, writes: 0, since: Instant::now(), is_fragile: None })
    }

    /// What is not committed is rolled back.
    fn end_group(&mut self) {
        if let Some(group) = self.group.take() {
            self.idle = Some(group.begun.into_owner());
        }
    }

    /// Lends the connection, with no transaction. One that `work` leaves open is rolled back, and if
    /// it fails, foreign keys are enforced as they were before.
    pub(super) fn lend<T>(
        &mut self,
        work: impl FnOnce(&mut Connection, &Watch) -> Result<T>,
    ) -> Result<T> {
        self.condition.look()?;
        let db = self.idle.as_mut().ok_or_else(super::read_only)?;
        let had_keys = db.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY)?;
        let run = || self.condition.run(&mut *db, Work::Write, |db| work(db, &self.watch));
        let ran = self.watch.end_caught(catch_unwind(AssertUnwindSafe(run)));
        let is_left_open = !db.is_autocommit();
        let tidied = if is_left_open { db.execute_batch("ROLLBACK") } else { Ok(()) };
        let ran = ran.map(|result| result.and_then(|value| self.watch.confirm(db).map(|()| value)));
        if is_left_open || !matches!(ran, Ok(Ok(_))) {
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, had_keys)?;
        }
        let value = ran.unwrap_or_else(|panic| resume_unwind(panic))?;
        tidied?;
        if is_left_open {
            let message = "a transaction was left open, and has been rolled back";
            return Err(
                Error::new(ErrorKind::Refused, message).with_hint("commit it in the closure")
            );
        }
        self.condition.look().map(|()| value)
    }
}

impl Gathers for Writer {
    fn has_room(&mut self) -> bool {
        let Some(Group { begun, writes, since, is_fragile }) = &mut self.group else {
            return false;
        };
        may_share_commit(*writes, since.elapsed())
            && !self.has_seen_rollback
            && !self.watch.saw_pragma()
            && !*is_fragile.get_or_insert_with(|| can_roll_back(begun.borrow_owner()))
    }

    fn commit(&mut self) -> Result<()> {
        let Some(group) = &self.group else { return self.loss.take().map_or(Ok(()), Err) };
        let commit = || group.begun.borrow_owner().execute_batch("COMMIT");
        let committed = self.condition.look().and_then(|()| self.condition.noting_damage(commit()));
        self.end_group();
        // A commit into a file that has just gone is no commit.
        committed.and_then(|()| self.condition.look())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Closing must not write to a damaged file, nor remove a WAL that is now another's.
        if let (Err(_), Some(db)) = (self.condition.look(), &self.idle) {
            let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

fn execute(db: &Connection, sql: &str) -> Result<()> {
    Ok(db.prepare_cached(sql)?.raw_execute().map(drop)?)
}

/// What would fail the commit is the failure of the write that has just run, and of no other.
fn confirm_committable(db: &Connection) -> Result<()> {
    if db.is_autocommit() {
        return Err(Error::of_code(ffi::SQLITE_ERROR, "the write ended its own transaction"));
    }
    let (mut unresolved, mut most) = (0, 0);
    // SAFETY: the connection is open, only this thread is using it, and two integers are written.
    unsafe {
        let question = ffi::SQLITE_DBSTATUS_DEFERRED_FKS;
        ffi::sqlite3_db_status(db.handle(), question, &raw mut unresolved, &raw mut most, 0);
    }
    if unresolved != 0 {
        let message = "FOREIGN KEY constraint failed";
        return Err(Error::of_code(ffi::SQLITE_CONSTRAINT_FOREIGNKEY, message));
    }
    Ok(())
}

/// Whether a constraint or a trigger may roll a whole transaction back.
fn can_roll_back(db: &Connection) -> bool {
    let sql = "SELECT 1 FROM sqlite_master WHERE sql LIKE '%ROLLBACK%'
               AND (type = 'trigger' OR sql LIKE '%CONFLICT%ROLLBACK%')";
    db.prepare_cached(sql).and_then(|mut query| query.exists([])).unwrap_or(true)
}

/// SQLite does not always wait for the lock that this takes.
fn enter_wal_mode(db: &Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        match db::set_journal_mode(db, "WAL") {
            Err(error) if error.kind() == ErrorKind::Busy && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            other => return other,
        }
    }
}
