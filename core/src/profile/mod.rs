//! Profiles: their names, and what may happen to them.
//!
//! Three machines change a profile: [`Create`], [`Retire`] (rename and delete) and [`Identity`]
//! (migrate and purge). Each records its [`Intent`] before its first change and is made of steps
//! that can be repeated, so running it again after a crash finishes the job.

mod create;
mod identity;
mod intent;
mod key;
mod leftovers;
mod lifecycle;
mod name;
mod protocol;
mod retire;
mod routing;
mod settle;
mod write_guard;

pub use create::{Create, CreateEffect};
pub use identity::{Identity, IdentityEffect};
pub use intent::{Intent, Standing};
pub use key::{InvalidKey, RoutingKey};
pub use leftovers::{AliasFate, IDENTITY_FILES, is_disposable, is_plain_alias};
pub use lifecycle::{Folder, Ghost, Lifecycle, Sighting};
pub use name::{InvalidName, ProfileName};
pub use protocol::{Gateway, Options, Outcome, Refusal, Reply, Survey};
pub use retire::{Retire, RetireEffect};
pub use routing::{Prefer, Route, RouteCollision, RoutingIndex};
pub use settle::SettleEffect;
pub use write_guard::{GuardedWrite, WriteEffect, WriteOutcome, enclosing_home};
