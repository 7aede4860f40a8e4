//! The embedded store, as Hermes's homes need it.

use std::path::Path;

use statekeep_sqlite::dialect::Dialect;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::{Application, Progress, Result, StoreFor};

use crate::guarded::create_dirs_guarded;
use crate::hermes::Hermes;
use crate::home::Layout;
use crate::recovery::{Listener, Locker};

/// A handle on a SQLite file of any schema: see [`StoreFor`].
///
/// It takes Hermes's locks and knows Hermes's search indexes. Under a profile that is deleted,
/// opening it fails with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound).
pub type Store = StoreFor<Hermes>;

impl Application for Hermes {
    const DIALECT: &'static dyn Dialect = &Self;

    fn make_folder(dir: &Path) -> Result<()> {
        create_dirs_guarded(dir, None)
    }

    fn lock(store: &Path, progress: &Progress) -> Result<Journal> {
        Locker { layout: &Layout::around(store)?, progress, listener: &Listener::default() }.lock()
    }
}
