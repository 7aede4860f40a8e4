//! The life of a profile: listing, creating, renaming and deleting, and what other tools leave.

mod alias;
mod change;
mod create;
mod findings;
mod folder;
mod guarded;
mod listing;
mod meta;
mod operation;
mod retire;
mod service;
mod settle;

use statekeep_core::profile::{Create, Identity, Intent, Options, Retire};

pub use change::{Contents, ProfileChange, ProfileOptions};
pub(crate) use findings::findings;
pub(crate) use guarded::home_around;
pub use guarded::{create_dirs_guarded, edit_yaml_guarded, write_guarded, write_json_guarded};
pub use listing::{ProfileDetails, ProfileSummary};
pub(crate) use meta::{note_previous_name, previous_names};
use operation::Operation;

use crate::journal::Journal;
use crate::sys::fs;
use crate::{ProfileName, Result, Root};

/// Each of these takes the root's lock and records its intent first. After a crash, the same call
/// finishes the job.
impl Root {
    /// Makes a profile, with no store yet, and the command that runs it.
    pub fn create_profile(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        self.carry_out(Intent::Create { name: name.clone() }, options)
    }

    /// Renames a profile, and everything that refers to it.
    ///
    /// Rows that cannot be rewritten just now do not fail it: see [`ProfileChange::retry`].
    pub fn rename_profile(
        &self,
        old: &ProfileName,
        new: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        self.carry_out(Intent::Rename { old: old.clone(), new: new.clone(), moved: false }, options)
    }

    /// Destroys a profile's folder and drops its routes. Its sessions in the root's store stay.
    pub fn delete_profile(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        self.carry_out(Intent::Delete { name: name.clone(), moved: false }, options)
    }

    /// Gives the live profile `new` all that still carries the dead name `old`.
    ///
    /// Each file succeeds or fails alone: see [`ProfileChange::retry`].
    pub fn migrate_identity(
        &self,
        old: &ProfileName,
        new: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        self.carry_out(Intent::Migrate { old: old.clone(), new: new.clone() }, options)
    }

    /// Drops the routes of a dead name, abandons its undelivered replies, and keeps its history.
    ///
    /// Each file succeeds or fails alone: see [`ProfileChange::retry`].
    pub fn purge_identity(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        self.carry_out(Intent::Purge { name: name.clone() }, options)
    }

    /// Makes a live profile the one that commands act on when given no `-p`.
    pub fn use_profile(&self, name: &ProfileName) -> Result<()> {
        let _lock = Journal::lock(self)?;
        self.set_active(self.home(name)?.name())
    }

    /// The command that finishes each profile operation that was interrupted or left rows behind.
    pub fn unfinished_commands(&self) -> Result<Vec<String>> {
        Ok(operation::unfinished(self)?.iter().map(change::command).collect())
    }

    fn carry_out(&self, intent: Intent, given: ProfileOptions) -> Result<ProfileChange> {
        let options = Options { dry_run: given.dry_run, strict: given.strict };
        let operation = Operation::new(self, intent.clone(), given);
        match &intent {
            Intent::Create { name } => operation.run(Create::new(name, options)),
            Intent::Rename { old, new, .. } => operation.run(Retire::rename(old, new, options)),
            Intent::Delete { name, .. } => operation.run(Retire::delete(name, options)),
            Intent::Migrate { old, new } => operation.run(Identity::migrate(old, new, options)),
            Intent::Purge { name } => operation.run(Identity::purge(name, options)),
        }
    }

    /// The name in `active_profile`, whatever `HERMES_HOME` says.
    fn chosen_name(&self) -> Result<Option<ProfileName>> {
        let bytes = fs::read_if_ours(&self.dir().join("active_profile"), 4096)?;
        Ok(bytes.and_then(|bytes| fs::decode(&bytes).ok()?.parse().ok()))
    }

    fn set_active(&self, name: &ProfileName) -> Result<()> {
        let path = self.dir().join("active_profile");
        match name.is_default() {
            true => fs::remove_file(&path),
            false => fs::write_atomic(&path, format!("{name}\n").as_bytes()),
        }
    }

    /// Where this user's Hermes keeps its root when told nothing else.
    pub(crate) fn usual_dir(&self) -> Option<std::path::PathBuf> {
        Some(self.user_home()?.join(if cfg!(windows) {
            "AppData\\Local\\hermes"
        } else {
            ".hermes"
        }))
    }

    pub(crate) fn is_usual(&self) -> bool {
        let leads_here =
            |dir: &std::path::Path| fs::resolve(dir).is_ok_and(|dir| dir == self.dir());
        self.usual_dir().is_some_and(|dir| dir == self.dir() || leads_here(&dir))
    }

    /// The user's folder, if its aliases and settings for `name` mean this root's profile. They
    /// name no root, so work on a copy of a home must leave those of the original alone.
    fn user_home_for(&self, name: &ProfileName) -> Option<&std::path::Path> {
        let elsewhere = self.usual_dir()?.join("profiles").join(name.as_str());
        self.user_home().filter(|_| self.is_usual() || matches!(fs::metadata(&elsewhere), Ok(None)))
    }
}
