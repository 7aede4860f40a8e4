//! Performing the steps of a rename or a delete.

use std::collections::BTreeSet;
use std::path::PathBuf;

use statekeep_core::profile::{Folder, ProfileName, Reply, Retire, RetireEffect, Sighting, Survey};
use statekeep_core::{Holders, World};
use statekeep_sqlite::sys::{fs, holders};
use statekeep_sqlite::{Action, Advice, Result};

use super::operation::Operation;
use super::{Contents, alias, service};
use crate::gateway;
use crate::home::{folder, meta};
use crate::identity::Part;

impl World<Retire> for Operation<'_> {
    fn perform(&mut self, effect: RetireEffect) -> Reply {
        use RetireEffect as E;
        let (name, from, to) =
            (self.intent.subject().clone(), self.subject_dir(), self.destination());
        let tombstone = self.layout.tombstone(&name);
        match effect {
            E::Lock => self.lock(),
            E::Survey => self.stoppable_step("Looking at the profiles", Self::first_survey),
            E::Record => self.act("Recording the intent", |this| {
                if this.intent.target().is_none() {
                    // What an earlier delete left there would pass for this one's folder.
                    fs::remove_tree(&to)?;
                }
                this.record(&this.intent)
            }),
            E::StopGateway => self.stoppable_step("Stopping the gateway", |this| {
                this.stop_services()?;
                this.change.stopped_gateway =
                    gateway::find(&from).map(|own| own.stop()).transpose()?;
                Ok(Reply::Done)
            }),
            E::Tombstone => self.act("Writing the tombstone", |this| {
                fs::create_dirs(this.layout.dir(), fs::parent(&tombstone))?;
                fs::write_atomic(&tombstone, b"deleted\n")
            }),
            E::Release => self.act("Asking the gateway to let go", |this| {
                if let Some(client) = gateway::find(this.layout.dir()).and_then(|it| it.client) {
                    let agreed = client.rescan(&name).unwrap_or(false);
                    this.released_by = client.pid.filter(|_| agreed);
                }
                Ok(())
            }),
            E::FindHolders => self.stoppable_step("Looking for holders", |this| {
                Ok(Reply::Held(this.holders_besides(&[this.released_by])))
            }),
            E::SweepTarget => self.act("Sweeping an empty folder", |_| folder::sweep(&to)),
            E::Move => self.act("Moving the folder", |_| fs::rename(&from, &to)),
            E::Resurvey => self.step("Looking at the profiles", |this| {
                let resumed = this.change.resumed;
                let survey = this.places();
                this.change.resumed = resumed;
                survey.map(Reply::Surveyed)
            }),
            E::RecordMoved => self.act("Recording the move", |this| {
                fs::sync_dir(fs::parent(&from))?;
                // From here the report tells what was done, not what was planned.
                this.change.collisions.clear();
                this.record(&this.intent.after_move())
            }),
            E::LiftTargetTombstone => self.act("Lifting the new name's tombstone", |this| {
                this.intent
                    .target()
                    .map_or(Ok(()), |new| fs::remove_file(&this.layout.tombstone(new)))
            }),
            E::NotePreviousName => {
                self.act("Noting the old name", |_| meta::note_previous_name(&to, &name))
            }
            E::RemoveService => self.act("Moving the service", |this| this.move_services(&name)),
            E::Repoint => self.act("Updating aliases", |this| this.repoint(&name)),
            E::Settle(effect) => self.settle(effect),
            E::Erase => self.act("Erasing the folder", |_| fs::remove_tree(&to)),
            E::LookBack => self.step("Looking for late writes", |this| {
                let seen = this.layout.sight(&name)?;
                if matches!(seen.folder, Folder::Stray | Folder::Profile) && seen.tombstone {
                    let note =
                        Advice::new("a process wrote to it again; see `{}`", Action::Examine);
                    this.change.notes.push(format!("{}: {note}", from.display()));
                }
                Ok(Reply::Seen(seen))
            }),
            E::SweepSubject => self.act("Sweeping an empty folder", |_| folder::sweep(&from)),
            E::LiftTombstone => self.act("Lifting the tombstone", |_| fs::remove_file(&tombstone)),
            E::Announce => {
                self.announce();
                self.act("Starting the service", Self::restart_services)
            }
            E::Remember => {
                self.act("Recording what is left", |this| this.record(&this.intent.remainder()))
            }
            E::Clear => self.clear(),
        }
    }
}

impl Operation<'_> {
    /// Where the folder goes: to its new name, or out of sight until it is erased.
    pub(super) fn destination(&self) -> PathBuf {
        match self.intent.target() {
            Some(new) => self.layout.place_of(new).dir().into(),
            None => {
                self.subject_dir().with_file_name(format!(".{}.deleting", self.intent.subject()))
            }
        }
    }

    fn places(&mut self) -> Result<Survey> {
        let mut survey = self.survey()?;
        if self.intent.target().is_none() {
            let is_aside = fs::exists(&self.destination())?;
            let folder = if is_aside { Folder::Stray } else { Folder::Absent };
            survey.target = Sighting { folder, tombstone: false };
        }
        Ok(survey)
    }

    fn first_survey(&mut self) -> Result<Reply> {
        let mut survey = self.places()?;
        let home = self.layout.place_of(self.intent.subject());
        let own = gateway::find(home.dir()).and_then(|own| own.pid());
        let multiplexer = gateway::find(self.layout.dir()).and_then(|it| it.client?.pid);
        survey.strangers = self.holders_besides(&[own, multiplexer]);
        self.describe(home.name())?;

        let mut homes = self.homes.clone();
        if self.intent.target().is_some() {
            // The old name will be noted there, so a file that does not parse must stop us now.
            meta::Meta::read(home.dir())?;
            homes.push(home.clone());
        } else {
            self.change.contents = Some(Contents::of(&home));
        }
        if self.options.dry_run || self.options.strict {
            let mut plan = self.plan(&homes);
            survey.collisions = !plan.collisions.is_empty();
            // A strict run cannot promise anything about a file that it could not read.
            if let Some(error) = self.options.strict.then(|| plan.errors.pop()).flatten() {
                return Err(error);
            }
            if !self.options.dry_run {
                plan.references.clear();
            }
            self.absorb(plan);
        }
        Ok(Reply::Surveyed(survey))
    }

    /// Fills in what the report says beside the rows.
    fn describe(&mut self, name: &ProfileName) -> Result<()> {
        let dir = self.subject_dir();
        if self.options.dry_run {
            let (aliases, services) =
                (alias::of(self.layout, name)?, service::of(self.layout, name, &dir)?);
            self.change.aliases = aliases.into_iter().map(|alias| alias.path).collect();
            self.change.services = services.into_iter().map(|service| service.path).collect();
            self.change.stopped_gateway = gateway::find(&dir).and_then(|own| own.pid());
        }
        if let Some(unit) = service::system_wide(self.layout, name)? {
            self.change.notes.push(format!(
                "{}: as root, run `systemctl disable --now hermes-gateway-{name}` and remove it",
                unit.display()
            ));
        }
        if self.intent.target().is_some() {
            let job = self.job(Part::All);
            let notes =
                BTreeSet::from_iter(job.left_alone(self.layout.dir()).chain(job.left_alone(&dir)));
            self.change.notes.extend(notes);
        } else if let Ok(target) = dir.read_link() {
            let note = format!("the profile is a link; {} is not touched", target.display());
            self.change.notes.push(note);
        }
        Ok(())
    }

    fn holders_besides(&mut self, excused: &[Option<u32>]) -> Holders {
        let store = self.layout.place_of(self.intent.subject()).store();
        if fs::exists(&store).is_ok_and(|exists| !exists) {
            return Holders::None;
        }
        let mut scan = holders::of_store(&store);
        scan.seen.retain(|holder| !excused.contains(&Some(holder.pid)));
        let holders = scan.holders_assuming(self.layout.assume_stopped);
        self.obstacle = (holders != Holders::None).then(|| scan.in_use(&store));
        holders
    }

    fn repoint(&mut self, name: &ProfileName) -> Result<()> {
        let heir = self.intent.target().cloned();
        if self.layout.chosen_name()?.as_ref() == Some(name) {
            self.layout.set_active(&heir.clone().unwrap_or_else(ProfileName::default_profile))?;
        }
        for alias in alias::of(self.layout, name)? {
            match &heir {
                _ if alias.chooses_its_root() => self.change.notes.push(format!(
                    "{}: this script runs {name} in a root of its own choosing; edit it if that is this one",
                    alias.path.display()
                )),
                Some(new) => self.change.aliases.push(alias.repoint(new)?),
                None if alias.is_plain() => {
                    fs::remove_file(&alias.path)?;
                    self.change.aliases.push(alias.path);
                }
                None => self.change.notes.push(format!(
                    "{}: this script runs {name}, and is kept since it does more",
                    alias.path.display()
                )),
            }
        }
        Ok(())
    }
}
