//! What interrupted runs and other tools leave behind.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use statekeep_core::profile::{AliasFate, Ghost, Intent, Lifecycle, Prefer, ProfileName};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, ErrorKind, Result};

use crate::doctor::{Finding, Severity};
use crate::home::meta::Meta;
use crate::home::names::command;
use crate::home::{Home, Layout, folder};
use crate::identity::{self, Rewrite, Tally};
use crate::profile::{ProfileOptions, alias};
use crate::recovery::Locker;

/// Unfinished operations, ghost folders, dangling pointers, and rows under dead names.
///
/// With `fix` it finishes the first, and clears the next two where they hold no data. It takes the
/// root's lock itself, so the caller must not hold it.
pub(super) fn findings(
    locker @ Locker { layout, .. }: Locker<'_>,
    fix: bool,
) -> Result<Vec<Finding>> {
    let mut doctor = Doctor { layout, locker, fix, findings: Vec::new(), heirs: BTreeMap::new() };
    doctor.unfinished()?;
    let _lock = fix.then(|| layout.lock(locker.progress)).transpose()?;
    let (homes, journal) = (layout.homes()?, layout.unfinished()?);
    // What an unfinished operation is about is that operation's to tidy.
    let is_dead = |name: &ProfileName| {
        let is_moving = |it: &Intent| it.subject() == name || it.target() == Some(name);
        !layout.is_live(name) && !journal.iter().any(is_moving)
    };
    let mut dead = layout.dead_names()?;
    for home in &homes {
        dead.extend(doctor.read_home(home));
    }
    dead.retain(is_dead);
    for name in &dead {
        doctor.ghost_folder(name)?;
        doctor.rows(name, &homes)?;
    }
    if let Some(name) = layout.chosen_name()?.filter(is_dead)
        && !layout.is_hidden(&name)?
    {
        doctor.active_profile(&name)?;
    }
    for alias in
        alias::all(layout)?.iter().filter(|it| is_dead(&it.profile) && !it.chooses_its_root())
    {
        doctor.alias(alias)?;
    }
    Ok(doctor.findings)
}

struct Doctor<'a> {
    layout: &'a Layout,
    locker: Locker<'a>,
    fix: bool,
    findings: Vec<Finding>,
    /// The profiles whose own store has sessions of a name: older releases note no previous names.
    heirs: BTreeMap<ProfileName, Vec<ProfileName>>,
}

impl Doctor<'_> {
    fn unfinished(&mut self) -> Result<()> {
        for intent in self.layout.unfinished()? {
            let (name, next) = (intent.subject(), Action::from(&intent));
            let path = self.layout.place_of(name).dir().to_owned();
            let message = format!("`{}` is unfinished", command(&intent));
            let mut finding =
                Finding::new("unfinished", Severity::Problem, name, &path, message, next);
            if self.fix {
                let cause = match crate::profile::carry_out(
                    self.locker,
                    intent.clone(),
                    ProfileOptions::default(),
                ) {
                    Ok(change) => change.problems.into_iter().next(),
                    Err(error) => Some(error),
                };
                let journal = self.layout.unfinished()?;
                finding.fixed = journal.iter().all(|entry| entry.subject() != name);
                if let Some(cause) = cause {
                    finding.message = format!("{}: {cause}", finding.message);
                    finding = finding.advised(cause.advice());
                    if cause.kind() == ErrorKind::Busy {
                        finding.severity = Severity::Busy;
                    }
                }
            }
            self.findings.push(finding);
        }
        Ok(())
    }

    /// The names that a home holds. A store that cannot be read is the health check's to report.
    fn read_home(&mut self, home: &Home) -> Vec<ProfileName> {
        let mut names = Vec::new();
        let routed = identity::routed_names(home).map(|routed| names.extend(routed));
        let unreadable = [Meta::read(home.dir()).err(), routed.err()];
        for error in unreadable.iter().flatten().filter(|error| error.kind() == ErrorKind::Invalid)
        {
            let path = error.path().unwrap_or(home.dir());
            let finding = Finding::new(
                "unreadable",
                Severity::Warning,
                home.name(),
                path,
                error,
                error.advice(),
            );
            self.findings.push(finding);
        }
        if !home.name().is_default() {
            // A store with the default profile's sessions was once a root's, and had everyone's.
            let owners = identity::owners_in(home).ok().filter(|_| !identity::was_a_roots(home));
            for name in owners.into_iter().flatten() {
                self.heirs.entry(name.clone()).or_default().push(home.name().clone());
                names.push(name);
            }
        }
        // Hermes's label for a home outside `profiles/`, which no profile ever had.
        names.retain(|name| name.as_str() != "custom");
        names
    }

    fn heir(&self, name: &ProfileName) -> Result<Option<ProfileName>> {
        Ok(match (self.layout.lifecycle(name)?, self.heirs.get(name).map(Vec::as_slice)) {
            (Lifecycle::Renamed { renamed_to }, _) => Some(renamed_to),
            (Lifecycle::Absent, Some([only])) => Some(only.clone()),
            _ => None,
        })
    }

    fn ghost_folder(&mut self, name: &ProfileName) -> Result<()> {
        let dir = self.layout.place_of(name).dir().to_owned();
        let delete = Intent::Delete { name: name.clone(), moved: false };
        let (kind, severity, message, next) = match self.layout.sight(name)?.ghost() {
            None => return Ok(()),
            Some(Ghost::Shell) => {
                let message = "a late write brought this folder back; it holds no data";
                self.fixable("ghost-folder", name, &dir, message, || folder::sweep(&dir));
                return Ok(());
            }
            Some(Ghost::Stray) => (
                "stray-folder",
                Severity::Warning,
                "this folder is no profile, but it holds files",
                Advice::new("move out what you want, then `{}`", &delete),
            ),
            Some(Ghost::Hidden) => (
                "hidden-profile",
                Severity::Problem,
                "a tombstone hides this profile from newer releases; lift it, or delete the profile again",
                Action::Unhide(name.clone()).into(),
            ),
        };
        self.findings.push(Finding::new(kind, severity, name, &dir, message, next));
        Ok(())
    }

    fn rows(&mut self, name: &ProfileName, homes: &[Home]) -> Result<()> {
        if self.layout.sight(name)?.ghost() == Some(Ghost::Hidden) {
            return Ok(());
        }
        let (heir, mut tally) = (self.heir(name)?, Tally::default());
        let mut job = match &heir {
            Some(new) => Rewrite::rename(self.layout, name, new, self.locker.progress),
            None => Rewrite::purge(self.layout, name, self.locker.progress),
        };
        job.dry_run = true;
        homes.iter().for_each(|home| job.home(home.dir(), &mut tally));
        let Some(first) = tally.references.first() else { return Ok(()) };
        let count: u64 = tally.references.iter().map(|reference| reference.count).sum();
        self.findings.push(match heir {
            Some(new) => {
                let message = format!("{name} is now {new}; references to the old name: {count}");
                // What is under the new name is what the profile has used since.
                let prefer = (!tally.collisions.is_empty()).then_some(Prefer::Existing);
                let next = Action::Change(Intent::Migrate { old: name.clone(), new }, prefer);
                Finding::new("stale-identity", Severity::Problem, name, &first.path, message, next)
            }
            None => {
                let message =
                    format!("{name} is no profile; routes and topics left under it: {count}");
                let next = Action::from(&Intent::Purge { name: name.clone() });
                Finding::new("stale-routes", Severity::Warning, name, &first.path, message, next)
            }
        });
        Ok(())
    }

    fn active_profile(&mut self, name: &ProfileName) -> Result<()> {
        let (layout, heir) =
            (self.layout, self.heir(name)?.unwrap_or_else(ProfileName::default_profile));
        let message =
            format!("the active profile, {name}, does not exist; {heir} can take its place");
        let path = layout.dir().join("active_profile");
        self.fixable("dangling-active-profile", name, &path, message, || layout.set_active(&heir));
        Ok(())
    }

    fn alias(&mut self, alias: &alias::Alias) -> Result<()> {
        let (name, path) = (&alias.profile, &alias.path);
        let message = format!("this command runs {name}, which does not exist");
        let (sighting, heir) = (self.layout.sight(name)?, self.heir(name)?);
        let fate =
            AliasFate::of(sighting, heir.is_some(), self.layout.is_usual(), alias.is_plain());
        match (fate, heir) {
            (AliasFate::Ignore, _) => {}
            (AliasFate::Repoint, Some(new)) => {
                self.fixable("dangling-alias", name, path, message, || {
                    alias.repoint(&new).map(drop)
                })
            }
            (AliasFate::Remove, _) => {
                self.fixable("dangling-alias", name, path, message, || fs::remove_file(path))
            }
            _ => {
                let next = "edit or remove the script";
                self.findings.push(Finding::new(
                    "dangling-alias",
                    Severity::Warning,
                    name,
                    path,
                    message,
                    next,
                ));
            }
        }
        Ok(())
    }

    fn fixable(
        &mut self,
        kind: &'static str,
        name: &ProfileName,
        path: &Path,
        message: impl Display,
        cure: impl FnOnce() -> Result<()>,
    ) {
        let mut finding = Finding::new(kind, Severity::Warning, name, path, message, Action::Fix);
        match self.fix.then(cure) {
            Some(Ok(())) => finding.fixed = true,
            Some(Err(error)) => {
                finding = finding.advised(Advice::from(format!("{error}: ")).and(error.advice()))
            }
            None => {}
        }
        self.findings.push(finding);
    }
}

#[cfg(test)]
#[path = "names_tests.rs"]
mod tests;
