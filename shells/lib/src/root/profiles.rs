//! Profiles. Each change records its intent first, so after a crash the same call finishes it.

use statekeep_core::profile::{Intent, ProfileName};
use statekeep_sqlite::Result;
use statekeep_sqlite::sys::fs;

use super::Root;
use crate::home::meta;
use crate::home::names::command;
use crate::profile::{self, ProfileChange, ProfileDetails, ProfileOptions, ProfileSummary};

impl Root {
    /// Sets what a profile is shown as, or with blank text clears it. Nothing refers to a profile
    /// by this. Returns the name as it is kept.
    pub fn set_display_name(
        &self,
        name: &ProfileName,
        text: &str,
        dry_run: bool,
    ) -> Result<Option<String>> {
        let text = meta::checked_display_name(text)?;
        let _lock = (!dry_run).then(|| self.layout.lock(&self.progress)).transpose()?;
        meta::edit(self.home(name)?.dir(), dry_run, |document| document.set("display_name", text))?;
        Ok(text.map(String::from))
    }

    /// Makes a profile, with no store yet, and the command that runs it.
    pub fn create_profile(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        profile::carry_out(self.locker(), Intent::Create { name: name.clone() }, options)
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
        profile::carry_out(
            self.locker(),
            Intent::Rename { old: old.clone(), new: new.clone(), moved: false },
            options,
        )
    }

    /// Destroys a profile's folder and drops its routes. Its sessions in the root's store stay.
    pub fn delete_profile(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        profile::carry_out(
            self.locker(),
            Intent::Delete { name: name.clone(), moved: false },
            options,
        )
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
        profile::carry_out(
            self.locker(),
            Intent::Migrate { old: old.clone(), new: new.clone() },
            options,
        )
    }

    /// Drops the routes of a dead name, abandons its undelivered replies, and keeps its history.
    ///
    /// Each file succeeds or fails alone: see [`ProfileChange::retry`].
    pub fn purge_identity(
        &self,
        name: &ProfileName,
        options: ProfileOptions,
    ) -> Result<ProfileChange> {
        profile::carry_out(self.locker(), Intent::Purge { name: name.clone() }, options)
    }

    /// Lifts the tombstone from a profile that has been made again; see [`Self::homes_on_disk`].
    /// Returns whether it had one.
    pub fn unhide_profile(&self, name: &ProfileName, dry_run: bool) -> Result<bool> {
        let _lock = (!dry_run).then(|| self.layout.lock(&self.progress)).transpose()?;
        let is_hidden = self.layout.is_hidden(self.layout.home_on_disk(name)?.name())?;
        if !dry_run {
            fs::remove_file(&self.layout.tombstone(name))?;
        }
        Ok(is_hidden)
    }

    /// Makes a live profile the one that commands act on when given no `-p`.
    pub fn use_profile(&self, name: &ProfileName) -> Result<()> {
        let _lock = self.layout.lock(&self.progress)?;
        self.layout.set_active(self.home(name)?.name())
    }

    /// The command that finishes each profile operation that was interrupted or left rows behind.
    pub fn unfinished_commands(&self) -> Result<Vec<String>> {
        Ok(self.layout.unfinished()?.iter().map(command).collect())
    }

    /// The default profile, the other live ones, then the names that were renamed or deleted.
    pub fn profiles(&self) -> Result<Vec<ProfileSummary>> {
        profile::listing::all(&self.layout)
    }

    /// A live profile. For any other name, the error says what became of it.
    pub fn profile(&self, name: &ProfileName) -> Result<ProfileDetails> {
        profile::listing::details(&self.layout, name)
    }
}
