//! `statekeep profile`.

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use statekeep::{Lifecycle, Prefer, ProfileName, ProfileOptions, Result, Root};

use super::profile_report::{self, Verb};
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text::{count, one_line};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the profiles, and the names that were renamed or deleted
    #[command(after_help = "Example: statekeep profile list")]
    List,
    /// Show one profile
    #[command(after_help = "Example: statekeep profile show mybot")]
    Show {
        /// The profile
        name: String,
    },
    /// Make a profile
    #[command(after_help = "Example: statekeep profile create mybot")]
    Create {
        /// Lower-case letters, digits, - and _
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Choose the profile that commands act on
    #[command(after_help = "Example: statekeep profile use mybot")]
    Use {
        /// The profile, or `default`
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Rename a profile and all that refers to it; `default` gets only a display name
    #[command(after_help = "Example: statekeep profile rename mybot helper")]
    Rename {
        /// Its present name
        old: String,
        /// The name that it gets
        new: String,
        /// Refuse if any row's new key is taken
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Give a profile the rows that still carry its old name
    #[command(after_help = "Example: statekeep profile migrate-identity mybot helper")]
    MigrateIdentity {
        /// The name that it had
        old: String,
        /// Its present name
        new: String,
        /// Which row stays where both names have one; the other is kept in a receipt
        #[arg(long)]
        prefer: Option<Side>,
        #[command(flatten)]
        change: Change,
    },
    /// Destroy a profile, with the history in its own store
    #[command(after_help = "Example: statekeep profile delete mybot --dry-run")]
    Delete {
        /// The profile
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Lift the tombstone from a deleted profile that Hermes has made again
    #[command(after_help = "Example: statekeep profile unhide mybot")]
    Unhide {
        /// The profile
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Drop the routes of a profile that is gone, and keep its history
    #[command(after_help = "Example: statekeep profile purge-identity mybot")]
    PurgeIdentity {
        /// The name that the profile had
        name: String,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Side {
    /// The row that comes from the old name
    Renamed,
    /// The row that is already under the new name
    Existing,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let is_look = matches!(command, Command::List | Command::Show { .. } | Command::Use { .. });
    let root = if is_look { context.root() } else { context.root_without_reminder() }?;
    let options = |change: Change| options_for(change.dry_run);
    let mut copies = None;
    let (verb, done) = match command {
        Command::List => return list(&root),
        Command::Show { name } => return show(&root, &name.parse()?),
        Command::Use { name, change } => return choose(&root, &name.parse()?, change),
        Command::Unhide { name, change } => return unhide(&root, &name.parse()?, change),
        Command::Create { name, change } => {
            (Verb::Create, root.create_profile(&name.parse()?, options(change))?)
        }
        Command::Rename { old, new, strict, change } => {
            let old: ProfileName = old.parse()?;
            if old.is_default() {
                return show_as(&root, &old, &new, change);
            }
            let (new, mut options) = (new.parse()?, options(change));
            options.strict = strict;
            if !strict && !change.dry_run {
                warn_of_collisions(context, &root, &old, &new);
            }
            (Verb::Rename, root.rename_profile(&old, &new, options)?)
        }
        Command::MigrateIdentity { old, new, prefer, change } => {
            let mut options = options(change);
            options.prefer = prefer.map(|side| match side {
                Side::Renamed => Prefer::Renamed,
                Side::Existing => Prefer::Existing,
            });
            (Verb::Migrate, root.migrate_identity(&old.parse()?, &new.parse()?, options)?)
        }
        Command::Delete { name, change } => {
            let name = name.parse()?;
            let copies = copies.insert(profile_report::copies_elsewhere(&root, &name));
            if !change.dry_run && !change.yes {
                let plan = root.delete_profile(&name, options_for(true))?;
                context.confirm(
                    change,
                    &format!("{}\n{copies}", profile_report::loss(&plan)),
                    name.as_str(),
                )?;
            }
            (Verb::Delete, root.delete_profile(&name, options(change))?)
        }
        Command::PurgeIdentity { name, change } => {
            (Verb::Purge, root.purge_identity(&name.parse()?, options(change))?)
        }
    };
    context.remind(&root, done.retry.as_deref());
    let mut report = profile_report::of(verb, &done, &root);
    copies.iter().for_each(|line| _ = report.line(line));
    Ok(report)
}

fn options_for(dry_run: bool) -> ProfileOptions {
    let mut options = ProfileOptions::default();
    options.dry_run = dry_run;
    options
}

/// A refusal is left for the real run to report, since that also tidies the journal.
fn warn_of_collisions(context: &Context, root: &Root, old: &ProfileName, new: &ProfileName) {
    let collisions = root.rename_profile(old, new, options_for(true)).map(|plan| plan.collisions);
    if let Ok([first, rest @ ..]) = collisions.as_deref() {
        let keys = count(rest.len() as u64 + 1, "key");
        context.warn(format!("{new} already has {keys} of {old}'s, such as {}", first.key));
    }
}

fn list(root: &Root) -> Result<Report> {
    let profiles = root.profiles()?;
    let mut table = Table::new(&["", "PROFILE", "STATE", "DISPLAY NAME"]);
    for profile in &profiles {
        table.row([
            Cell::new(if profile.active { "*" } else { "" }),
            Cell::new(&profile.name),
            match &profile.state {
                Lifecycle::Live => Cell::toned(Tone::Good, "live"),
                Lifecycle::Renamed { renamed_to } => Cell::new(format!("renamed to {renamed_to}")),
                Lifecycle::Tombstoned | Lifecycle::Absent => Cell::new("deleted"),
            },
            Cell::new(profile.display_name.as_deref().unwrap_or_default()),
        ]);
    }
    let mut report = Report::new(&json!({ "profiles": profiles }));
    report.table(&table);
    Ok(report)
}

fn show(root: &Root, name: &ProfileName) -> Result<Report> {
    let profile = root.profile(name)?;
    let previous: Vec<_> = profile.previous_names.iter().map(ProfileName::as_str).collect();
    let aliases: Vec<_> = profile.aliases.iter().map(|path| path.to_string_lossy()).collect();
    let mut table = Table::default();
    for (label, value) in [
        ("Profile", format!("{name}{}", if profile.summary.active { " (active)" } else { "" })),
        ("Display name", profile.summary.display_name.clone().unwrap_or_default()),
        ("Description", profile.description.clone().unwrap_or_default()),
        ("Previous names", previous.join(", ")),
        ("Folder", profile.path.display().to_string()),
        ("Holds", profile_report::contents(&profile.contents)),
        ("Aliases", aliases.join(", ")),
        ("Own gateway", if profile.gateway_running { "running" } else { "not running" }.into()),
    ] {
        if !value.is_empty() {
            table.row([Cell::toned(Tone::Heading, label), Cell::new(value)]);
        }
    }
    let mut report = Report::new(&profile);
    report.table(&table);
    Ok(report)
}

fn unhide(root: &Root, name: &ProfileName, change: Change) -> Result<Report> {
    let was_hidden = root.unhide_profile(name, change.dry_run)?;
    let mut report =
        Report::new(&json!({ "name": name, "was_hidden": was_hidden, "dry_run": change.dry_run }));
    report.line(match (was_hidden, change.dry_run) {
        (false, _) => format!("{name} has no tombstone."),
        (true, true) => format!("Would lift the tombstone of {name}."),
        (true, false) => format!("Lifted the tombstone of {name}."),
    });
    Ok(report)
}

fn choose(root: &Root, name: &ProfileName, change: Change) -> Result<Report> {
    root.home(name)?;
    if !change.dry_run {
        root.use_profile(name)?;
    }
    let mut report = Report::new(&json!({ "name": name, "dry_run": change.dry_run }));
    report.line(format!(
        "The active profile {} {name}.",
        if change.dry_run { "would be" } else { "is" }
    ));
    Ok(report)
}

fn show_as(root: &Root, name: &ProfileName, text: &str, change: Change) -> Result<Report> {
    let shown = root.set_display_name(name, text, change.dry_run)?;
    let mut report =
        Report::new(&json!({ "name": name, "display_name": shown, "dry_run": change.dry_run }));
    let (is, shown) = (if change.dry_run { "would be" } else { "is now" }, shown.as_deref());
    let shown = one_line(shown.unwrap_or(name.as_str()));
    report.line(format!("The default profile {is} shown as {shown}. Its name stays default."));
    Ok(report)
}
