//! Performing the steps that rewrite or purge one home's rows.

use std::time::SystemTime;

use statekeep_core::profile::{Gateway, Reply, SettleEffect};
use statekeep_sqlite::{Advice, Error, ErrorKind, Result};

use super::operation::Operation;
use crate::gateway;
use crate::home::Home;
use crate::identity::{Part, Rewrite, Tally};

/// The size and time of each file that holds routes.
pub(super) type Stamp = [Option<(u64, SystemTime)>; 3];

fn stamp(home: &Home) -> Stamp {
    ["state.db", "state.db-wal", "sessions/sessions.json"].map(|file| {
        let found = home.dir().join(file).metadata().ok()?;
        Some((found.len(), found.modified().ok()?))
    })
}

impl Operation<'_> {
    pub(super) fn settle(&mut self, effect: SettleEffect) -> Reply {
        use SettleEffect::*;
        let (task, index) = match effect {
            FindGateway(home) => ("Looking for a gateway", home),
            AskGateway(home) => ("Asking the gateway", home),
            RewriteAll(home) | RewriteUnowned(home) => ("Rewriting rows", home),
            CheckRoutes(home) => ("Checking the routes", home),
        };
        self.step(task, |this| {
            let home = this.homes.get(index).cloned();
            let home = home.ok_or_else(|| Error::new(ErrorKind::NotFound, "no such home"))?;
            let problems = this.change.problems.len();
            let reply = match effect {
                FindGateway(_) => this.find_gateway(&home),
                AskGateway(_) => this.ask_gateway(),
                RewriteAll(_) => this.rewrite(&home, Part::All),
                RewriteUnowned(_) => this.rewrite(&home, Part::Unowned),
                CheckRoutes(_) => this.check_routes(&home),
            };
            // These go into the report, and do not end the operation.
            let failure = this.change.problems.get(problems).map(Error::failure);
            Ok(failure.filter(|_| reply == Reply::Done).map_or(reply, Reply::Failed))
        })
    }

    /// What rewriting `homes` would find.
    pub(super) fn plan(&self, homes: &[Home]) -> Tally {
        let (mut job, mut tally) = (self.job(Part::All), Tally::default());
        job.dry_run = true;
        homes.iter().for_each(|home| self.apply(&job, home, &mut tally));
        tally
    }

    pub(super) fn job(&self, part: Part) -> Rewrite {
        let old = self.intent.subject();
        let mut job = match self.intent.target() {
            Some(new) => Rewrite::rename(self.layout, old, new, self.locker.progress),
            None => Rewrite::purge(self.layout, old, self.locker.progress),
        };
        (job.part, job.prefer) = (part, self.options.prefer);
        job
    }

    fn apply(&self, job: &Rewrite, home: &Home, tally: &mut Tally) {
        job.home(home.dir(), tally);
        let user_home = self.layout.user_home_for(self.intent.subject());
        if let Some(user_home) = user_home.filter(|_| home.name().is_default()) {
            job.user_files(user_home, tally);
        }
    }

    fn find_gateway(&mut self, home: &Home) -> Reply {
        self.gateway = gateway::find(home.dir());
        let found = match &self.gateway {
            None => return Reply::Found(Gateway::Stopped),
            Some(running) if running.client.is_some() => Gateway::Listening,
            Some(_) => Gateway::Deaf,
        };
        if self.routes_stamp.take().is_some() && found == Gateway::Deaf {
            self.left_to_gateway(home, "a gateway started meanwhile, and may have the old routes");
        }
        Reply::Found(found)
    }

    fn ask_gateway(&mut self) -> Reply {
        let name = self.intent.subject();
        let client = self.gateway.as_ref().and_then(|running| running.client.as_ref());
        let asked: Result<()> = match (client, self.intent.target()) {
            (Some(client), Some(new)) => client.migrate(name, new),
            (Some(client), None) => client.purge(name),
            (None, _) => Err(Error::new(ErrorKind::Busy, "the gateway has no control socket")),
        };
        self.change.delegated |= asked.is_ok();
        let advice = self.stop_and_retry();
        self.change.problems.extend(asked.err().map(|error| error.with_advice(advice)));
        Reply::Done
    }

    fn rewrite(&mut self, home: &Home, part: Part) -> Reply {
        let mut tally = Tally::default();
        self.apply(&self.job(part), home, &mut tally);
        self.routes_stamp = (part == Part::All && tally.errors.is_empty()).then(|| stamp(home));
        self.absorb(tally);
        Reply::Done
    }

    fn check_routes(&mut self, home: &Home) -> Reply {
        if self.routes_stamp.take() == Some(stamp(home)) {
            return Reply::RoutesLeft(false);
        }
        let (mut job, mut tally) = (self.job(Part::Routes), Tally::default());
        job.dry_run = true;
        job.home(home.dir(), &mut tally);
        let is_left = !tally.references.is_empty() || !tally.errors.is_empty();
        if !tally.references.is_empty() {
            let name = self.intent.subject();
            self.left_to_gateway(
                home,
                &format!("a live gateway owns the routes, and some still name {name}"),
            );
        }
        self.change.collisions.extend(tally.collisions);
        self.change.problems.extend(tally.errors);
        Reply::RoutesLeft(is_left)
    }

    fn left_to_gateway(&mut self, home: &Home, message: &str) {
        let error = Error::new(ErrorKind::Busy, message).at(&home.store());
        self.change.problems.push(error.with_advice(self.stop_and_retry()));
    }

    fn stop_and_retry(&self) -> Advice {
        Advice::new("stop the gateway, then run `{}`", &self.intent.remainder())
    }
}
