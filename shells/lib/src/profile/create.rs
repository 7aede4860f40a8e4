//! Performing the steps of a create.

use statekeep_core::World;
use statekeep_core::health::{Obstacle, Signal};
use statekeep_core::profile::{Create, CreateEffect, Reply};
use statekeep_hermes::files::BLANK_SECRETS;
use statekeep_sqlite::sys::draft::Draft;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::alias;
use super::operation::Operation;
use crate::home::{birth, folder};
use crate::identity;

const FOLDERS: [&str; 9] =
    ["memories", "sessions", "skills", "skins", "logs", "plans", "workspace", "cron", "home"];

impl World<Create> for Operation<'_> {
    fn perform(&mut self, effect: CreateEffect) -> Reply {
        let (name, dir) = (self.intent.subject().clone(), self.subject_dir());
        match effect {
            CreateEffect::Lock => self.lock(),
            CreateEffect::Survey => self.stoppable_step("Looking at the profiles", |this| {
                let survey = this.survey()?;
                this.note_inherited_routes();
                Ok(Reply::Surveyed(survey))
            }),
            CreateEffect::Record => {
                self.act("Recording the intent", |this| this.record(&this.intent))
            }
            CreateEffect::Stage => self.act("Building the folder", |this| this.stage()),
            CreateEffect::Sweep => self.act("Sweeping an empty folder", |_| folder::sweep(&dir)),
            CreateEffect::Install => {
                self.act("Moving the folder", |this| this.draft().publish(&dir))
            }
            CreateEffect::LiftTombstone => self.act("Lifting the tombstone", |this| {
                // A run that was killed may not have synced its move.
                fs::sync_dir(fs::parent(&dir))?;
                fs::remove_file(&this.layout.tombstone(&name))
            }),
            CreateEffect::MakeAlias => self.act("Making the alias", |this| {
                match alias::create(this.layout, &name) {
                    Ok(Some(path)) => this.change.aliases.push(path),
                    Ok(None) => this.change.notes.push(format!(
                        "no alias was made, since {name} is another command; use `hermes -p {name}`"
                    )),
                    // A user with no folder, or a read-only one, can still have profiles.
                    Err(error) if is_lasting(&error) => {
                        this.change.notes.push(format!("no alias was made: {error}"));
                    }
                    Err(error) => return Err(error),
                }
                Ok(())
            }),
            CreateEffect::Announce => self.announce(),
            CreateEffect::Clear => self.clear(),
        }
    }
}

impl Operation<'_> {
    fn draft(&self) -> Draft {
        Draft::at(self.subject_dir().with_file_name(format!(".{}.staging", self.intent.subject())))
    }

    fn stage(&self) -> Result<()> {
        let draft = self.draft();
        draft.begin_folder(self.layout.dir())?;
        for folder in FOLDERS {
            fs::create_dirs(draft.path(), &draft.path().join(folder))?;
        }
        if fs::exists(&self.layout.tombstone(self.intent.subject()))? {
            birth::note(draft.path())?;
        }
        // This file makes the folder a profile. There is no `state.db`: Hermes makes its own.
        fs::write_atomic(&draft.path().join(".env"), BLANK_SECRETS.as_bytes())
    }

    fn note_inherited_routes(&mut self) {
        let (name, mut tally) = (self.intent.subject(), identity::Tally::default());
        let mut job = self.job(identity::Part::All);
        job.dry_run = true;
        job.home(self.layout.dir(), &mut tally);
        if !tally.references.is_empty() {
            self.change.notes.push(format!(
                "the root still has routes of an earlier {name}, and the new profile inherits them"
            ));
        }
    }
}

/// Whether trying again would not help, as it may after a full disk or an I/O error.
fn is_lasting(error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
        || error.signal() == Some(Signal::Obstructed(Obstacle::Permission))
}
