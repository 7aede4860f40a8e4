//! The life of a profile: listing, creating, renaming and deleting, and what other tools leave.

pub(crate) mod alias;
mod change;
mod create;
pub(crate) mod listing;
mod operation;
mod retire;
mod service;
mod settle;
mod supervised;

use statekeep_core::profile::{Create, Identity, Intent, Options, Retire};
use statekeep_sqlite::Result;

use crate::recovery::Locker;
pub use change::{Contents, ProfileChange, ProfileOptions};
pub use listing::{ProfileDetails, ProfileSummary};
use operation::Operation;

/// Takes the root's lock and records the intent first. After a crash, the same call finishes the job.
pub(crate) fn carry_out(
    locker: Locker<'_>,
    intent: Intent,
    given: ProfileOptions,
) -> Result<ProfileChange> {
    let options = Options { dry_run: given.dry_run, strict: given.strict };
    let operation = Operation::new(locker, intent.clone(), given);
    match &intent {
        Intent::Create { name } => operation.run(Create::new(name, options)),
        Intent::Rename { old, new, .. } => operation.run(Retire::rename(old, new, options)),
        Intent::Delete { name, .. } => operation.run(Retire::delete(name, options)),
        Intent::Migrate { old, new } => operation.run(Identity::migrate(old, new, options)),
        Intent::Purge { name } => operation.run(Identity::purge(name, options)),
    }
}
