//! Looking after a store that is open, with its own hook.

use super::StoreFor;
use super::open::{self, Application};
use crate::check::{self, Depth, Health};
use crate::error::Result;
use crate::progress::Progress;
use crate::rekey::{Rekey, Rekeyed};
use crate::search::{self, RebuiltIndex};
use crate::snapshot::Snapshots;

use super::inside::Inside;

impl<A: Application> StoreFor<A> {
    /// As [`check`](crate::check()), while reads and writes go on.
    pub fn check(&self, depth: Depth, progress: &Progress) -> Result<Health> {
        check::check(&self.path, &*self.dialect, depth, progress)
    }

    /// Rebuilds the search indexes that fail their probe now, while reads and writes go on.
    pub fn heal(&self, progress: &Progress) -> Result<Vec<RebuiltIndex>> {
        self.enter(|link| {
            self.require_writable().and_then(|()| link.file.condition.look())?;
            let health = open::probe(&self.path, &*self.dialect, progress)?;
            match (health.verdict.is_fit(), health.stale_search.as_slice()) {
                (false, _) => Err(health.refusal()),
                (true, []) => Ok(Vec::new()),
                (true, broken) => {
                    search::rebuild_store(&self.path, Some(broken), &*self.dialect, progress)
                }
            }
        })
    }

    /// Its snapshots. They can still be used when this handle is closed.
    pub fn snapshots(&self) -> Snapshots {
        Snapshots::of(&self.path).with_dialect(self.dialect.clone())
    }

    /// As [`Rekey::apply`]. This process's other writes wait for it.
    pub fn rekey(&self, rekey: &Rekey, progress: &Progress) -> Result<Rekeyed> {
        self.enter(|link| {
            self.require_writable().and_then(|()| Inside::refuse_within_a_write())?;
            link.file.condition.look()?;
            link.file.line.alone(|_| rekey.apply(&self.path, &*self.dialect, progress))
        })
    }
}
