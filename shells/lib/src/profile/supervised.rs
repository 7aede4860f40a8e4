//! What a rename or a delete does with the profile's services.

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::Result;

use super::operation::Operation;
use super::service::{self, Service};
use crate::identity::Part;

/// The journal's note that a service ran before it was stopped. Only its being there counts.
#[derive(Serialize, Deserialize)]
struct Ran {}

impl Stored for Ran {
    const VERSION: u32 = 1;
}

impl Operation<'_> {
    pub(super) fn stop_services(&mut self) -> Result<()> {
        let services = service::of(self.layout, self.intent.subject(), &self.subject_dir())?;
        if services.iter().any(Service::is_running) {
            self.locked()?.record(&self.ran_entry(), &Ran {})?;
        }
        services.iter().for_each(|service| _ = service.stop());
        Ok(())
    }

    /// Takes the old name's services away, and in a rename gives them to the new one.
    pub(super) fn move_services(&mut self, name: &ProfileName) -> Result<()> {
        let Some(user_home) = self.layout.user_home() else { return Ok(()) };
        let (new, mut needs_install) = (self.intent.target().cloned(), false);
        for service in service::of(self.layout, name, &self.destination())? {
            let copy = match new.as_ref().map(|_| self.job(Part::All)) {
                Some(rename) if service.is_twin_taken(&rename)? => {
                    // That one is someone else's to start.
                    self.locked()?.clear(&self.ran_entry())?;
                    let kept = service.keep()?;
                    self.change.notes.push(format!(
                        "another service has the new name; the old one is kept at {}",
                        kept.display()
                    ));
                    None
                }
                Some(rename) => service.copy(&rename)?,
                None => None,
            };
            needs_install |= copy.is_none();
            service.remove(user_home)?;
            self.change.services.push(service.path);
            self.change.services.extend(copy);
        }
        let by_hand = self.change.services.is_empty() && self.change.stopped_gateway.is_some();
        self.change.notes.extend(match new {
            Some(new) if needs_install => {
                Some(format!("install the new service with `hermes -p {new} gateway install`"))
            }
            Some(new) if by_hand => {
                Some(format!("start its gateway again with `hermes -p {new} gateway run`"))
            }
            _ => None,
        });
        Ok(())
    }

    /// Starts what ran, under the name that the profile has now: the old one, if it was not moved.
    pub(super) fn restart_services(&mut self) -> Result<()> {
        if !self.locked()?.may_hold(&self.ran_entry()) {
            return Ok(());
        }
        let names = [Some(self.intent.subject()), self.intent.target()].into_iter().flatten();
        if let Some(name) = names.rev().find(|name| self.layout.is_live(name)) {
            for service in service::of(self.layout, name, self.layout.place_of(name).dir())? {
                self.change.notes.push(if service.start() {
                    format!("its service was started again, as {name}")
                } else {
                    format!("its service did not start again; run `hermes -p {name} gateway start`")
                });
            }
        }
        self.locked()?.clear(&self.ran_entry())
    }

    fn ran_entry(&self) -> String {
        format!("service-{}", self.intent.subject())
    }
}
