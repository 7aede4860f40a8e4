//! A disk that is filling up, and a store that takes more of it than it needs.

use statekeep_sqlite::db::copy;
use statekeep_sqlite::space::dead_space;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Advice, Result};

use super::{Finding, Visit};
use crate::hermes::Hermes;

const MB: u64 = 1_000_000;
/// Less is not worth a word.
const LEAST_DEAD: u64 = 20 * MB;
const LEAST_FREE: u64 = 100 * MB;

pub(super) fn findings(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let store = paths::real_path(&home.store());
    let (size, file, mut findings) = (copy::footprint(&store)?, fs::size(&store)?, Vec::new());
    let (free, wal) = (fs::free_space(fs::parent(&store))?, size.saturating_sub(file));
    if size > 0 && free < size.max(LEAST_FREE) {
        let message = format!(
            "its disk has {} MB free, and its store of {} MB needs room to grow and to be copied",
            free / MB,
            size / MB
        );
        let next = Advice::new("free some space; `{}` removes old snapshots", Action::Prune);
        findings.push(visit.warning("little-space", &store, message, next));
    }
    // SQLite folds it in at 4 MB, and one large write leaves it long.
    if wal > (file / 4).clamp(50 * MB, 500 * MB) {
        let message = format!(
            "its WAL has grown to {} MB, as it does while a reader never lets go",
            wal / MB
        );
        findings.push(visit.warning("large-wal", &store, message, Action::Compact));
    }
    if size >= LEAST_DEAD && visit.counts.is_some() {
        let dead = match dead_space(&store, &Hermes, visit.locker.progress) {
            Err(error) if error.is_about_content() => 0,
            space => space?.dead,
        };
        if dead >= LEAST_DEAD.max(file / 10 * 3) {
            let message =
                format!("at least {} MB of its store's {} MB are dead space", dead / MB, size / MB);
            findings.push(visit.warning("dead-space", &store, message, Action::Compact));
        }
    }
    Ok(findings)
}
