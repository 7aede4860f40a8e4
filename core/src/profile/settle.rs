//! Rewriting or dropping a name's rows in every home, never behind a gateway's back.
//!
//! A gateway writes all of its routes back from memory, so an edit made behind it is undone.

use super::{Gateway, Intent, Reply};

/// One step in one home, which is given by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SettleEffect {
    /// Look for the home's gateway. Answered by [`Reply::Found`].
    FindGateway(usize),
    /// Ask the gateway to migrate or purge the routes that it owns.
    AskGateway(usize),
    /// Rewrite the home's stores and files, routes included.
    RewriteAll(usize),
    /// Rewrite them, except for the routes.
    RewriteUnowned(usize),
    /// Look for routes that still carry the name. Answered by [`Reply::RoutesLeft`].
    CheckRoutes(usize),
}

/// The part that [`Retire`](super::Retire) and [`Identity`](super::Identity) share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Settle {
    /// Hermes's verbs take the name `main` for the default profile, so it is never sent.
    may_ask: bool,
    homes: usize,
    rewritten: bool,
    complete: bool,
}

impl Settle {
    pub(super) const FIRST: SettleEffect = SettleEffect::FindGateway(0);

    pub(super) fn new(intent: &Intent) -> Self {
        let mut names = core::iter::once(intent.subject()).chain(intent.target());
        let may_ask = names.all(|name| name.as_str() != "main");
        Self { may_ask, homes: 1, rewritten: false, complete: true }
    }

    pub(super) fn cover(&mut self, homes: usize) {
        self.homes = homes;
    }

    /// Whether every step so far left nothing behind.
    pub(super) fn is_complete(&self) -> bool {
        self.complete
    }

    /// The step after `effect`, or `None` after the last home. A failure never stops the rest.
    pub(super) fn after(&mut self, effect: SettleEffect, reply: Reply) -> Option<SettleEffect> {
        use SettleEffect::*;
        match (effect, reply) {
            (FindGateway(home), Reply::Found(Gateway::Stopped)) if self.rewritten => {
                Some(CheckRoutes(home))
            }
            (FindGateway(home), Reply::Found(Gateway::Stopped)) => Some(RewriteAll(home)),
            (FindGateway(home), Reply::Found(Gateway::Listening)) if self.may_ask => {
                Some(AskGateway(home))
            }
            (FindGateway(home), _) => {
                // One that started during the rewrite may have loaded the old routes, and the
                // disk cannot show that.
                self.complete &= !self.rewritten && matches!(reply, Reply::Found(_));
                Some(RewriteUnowned(home))
            }
            (RewriteAll(home), Reply::Done) => {
                self.rewritten = true;
                Some(FindGateway(home))
            }
            (AskGateway(home), _) => {
                self.complete &= reply == Reply::Done;
                Some(RewriteUnowned(home))
            }
            (RewriteUnowned(home), Reply::Done) => Some(CheckRoutes(home)),
            (RewriteAll(home) | RewriteUnowned(home) | CheckRoutes(home), _) => {
                self.complete &= (effect, reply) == (CheckRoutes(home), Reply::RoutesLeft(false));
                self.rewritten = false;
                (home + 1 < self.homes).then_some(FindGateway(home + 1))
            }
        }
    }
}
