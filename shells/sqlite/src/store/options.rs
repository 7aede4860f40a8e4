//! How to open a store.

use rusqlite::Connection;

use crate::db::hook::OnConnect;
use crate::error::Result;
use crate::progress::Progress;

/// How to open a [`Store`](super::Store).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreOptions {
    /// Whether a search index that fails its probe is rebuilt at open, which is the default, or
    /// left for [`StoreFor::heal`](super::StoreFor::heal).
    pub heal: bool,
    /// How many writes may wait before [`StoreFor::queue`](super::StoreFor::queue) refuses more.
    /// The default is 1,024.
    pub queue: usize,
    /// Watches, and can cancel, healing, snapshots and the waits for locks.
    pub progress: Progress,
    /// What runs on each connection.
    pub on_connect: Option<OnConnect>,
}

impl StoreOptions {
    /// The same, with a hook that registers functions and sets pragmas: see [`OnConnect`].
    pub fn on_connect(
        self,
        hook: impl Fn(&mut Connection) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { on_connect: Some(OnConnect::new(hook)), ..self }
    }
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { heal: true, queue: 1024, progress: Progress::default(), on_connect: None }
    }
}
