//! `statekeep snapshot`.

mod by_hand;
mod prune;
mod restore;

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use statekeep::{Error, ErrorKind, Home, RestoreOptions, Result, Root, Snapshot, Verification};

pub use self::prune::describe_spared;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the snapshots, Hermes's too, with how far each is behind
    #[command(after_help = "Example: statekeep -p mybot snapshot list")]
    List {
        /// A folder that `backup --to` wrote [default: the homes]
        dir: Option<PathBuf>,
    },
    /// Prove that a snapshot would restore
    #[command(after_help = "Example: statekeep snapshot verify 20261225-102707")]
    Verify {
        /// A snapshot's id or folder [default: every snapshot]
        id: Option<PathBuf>,
    },
    /// Say what a restore would lose and bring back
    #[command(after_help = "Example: statekeep snapshot diff 20261225-102707")]
    Diff {
        /// A snapshot's id or folder
        id: PathBuf,
    },
    /// Go back to a snapshot, after keeping the present state as one that undoes it
    #[command(after_help = "Example: statekeep snapshot restore 20261225-102707 --merge")]
    Restore {
        /// A snapshot's id or folder
        id: PathBuf,
        /// Add the snapshot's history to the present one, and lose nothing
        #[arg(long)]
        merge: bool,
        /// Put the snapshot's logins in the place of the live ones; they may be spent
        #[arg(long, conflicts_with = "merge")]
        old_logins: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Remove old snapshots, but never the last copy of anything
    Prune(prune::Command),
    /// Keep a snapshot from prune and from the guard's rotation
    #[command(after_help = "Example: statekeep snapshot pin 20261225-102707")]
    Pin {
        /// A snapshot's id or folder
        id: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// Leave a pinned snapshot to the usual rules again
    #[command(after_help = "Example: statekeep snapshot unpin 20261225-102707")]
    Unpin {
        /// A snapshot's id or folder
        id: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// Remove one snapshot for good, even if it is a last copy
    #[command(after_help = "Example: statekeep snapshot remove 20261225-102707")]
    Remove {
        /// The id or folder of a snapshot, or of a store that was set aside
        id: PathBuf,
        #[command(flatten)]
        change: Change,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    match command {
        Command::List { dir } => {
            let (snapshots, mut report, _) = all(&root, dir, context)?;
            report.field("snapshots", &snapshots);
            if snapshots.is_empty() {
                report.line("There are no snapshots. `statekeep backup` takes one.")
            } else {
                report.table(&table(&snapshots))
            };
            Ok(report)
        }
        Command::Verify { id: Some(id) } => {
            verify(vec![find_snapshot(&root, id, context)?], Report::default(), &[], context)
        }
        Command::Verify { id: None } => {
            let (snapshots, report, unreadable) = all(&root, None, context)?;
            verify(snapshots, report, &unreadable, context)
        }
        Command::Diff { id } => {
            let (home, snapshot) = find(&root, id, context)?;
            restore::preview(&root, &home, &snapshot)
        }
        Command::Restore { id, merge, old_logins, change } => {
            let (home, snapshot) = find(&root, id, context)?;
            if merge {
                Ok(super::sessions::merge_report(
                    &root.merge_snapshot(&home, &snapshot, change.into())?,
                    change,
                ))
            } else {
                let mut options = RestoreOptions::default();
                options.old_logins = old_logins;
                restore::run(&root, &home, &snapshot, options, change, context)
            }
        }
        Command::Prune(command) => prune::run(command, &root, context),
        Command::Pin { id, change } => {
            by_hand::pin(&root, &find_snapshot(&root, id, context)?, change)
        }
        Command::Unpin { id, change } => {
            by_hand::unpin(&root, &find_snapshot(&root, id, context)?, change)
        }
        Command::Remove { id, change } => by_hand::remove(&root, id, change, context),
    }
}

fn find_snapshot(root: &Root, id: PathBuf, context: &Context) -> Result<Snapshot> {
    root.snapshot(id, &context.home(root)?, context.global.profile.is_none())
}

/// A snapshot, and the home that it belongs to.
fn find(root: &Root, id: PathBuf, context: &Context) -> Result<(Home, Snapshot)> {
    let snapshot = find_snapshot(root, id, context)?;
    Ok((root.home(&snapshot.profile)?, snapshot))
}

/// Every snapshot that can be read, a report that warns of the others, and what is wrong with those.
fn all(
    root: &Root,
    dir: Option<PathBuf>,
    context: &Context,
) -> Result<(Vec<Snapshot>, Report, Vec<Error>)> {
    let (mut snapshots, mut unreadable, mut report) = (Vec::new(), Vec::new(), Report::default());
    let listings = match dir {
        Some(dir) => vec![Ok(root.snapshots_in(dir)?)],
        None => context.homes(root)?.iter().map(|home| root.snapshots(home)).collect(),
    };
    for listing in listings {
        match listing {
            Ok(listing) => {
                snapshots.extend(listing.snapshots);
                unreadable.extend(listing.unreadable);
            }
            Err(error) => _ = report.fail(&error),
        }
    }
    snapshots.retain(|one| context.global.profile.as_ref().is_none_or(|name| one.profile == *name));
    report.field("unreadable", Vec::from_iter(unreadable.iter().map(Error::to_string)));
    for problem in &unreadable {
        report.warn(problem);
    }
    Ok((snapshots, report, unreadable))
}

fn verify(
    snapshots: Vec<Snapshot>,
    mut report: Report,
    unreadable: &[Error],
    context: &Context,
) -> Result<Report> {
    #[derive(serde::Serialize)]
    struct Verified {
        #[serde(flatten)]
        snapshot: Snapshot,
        #[serde(flatten)]
        verification: Verification,
    }
    let mut verified = Vec::new();
    for snapshot in snapshots {
        let verification = snapshot.verify(context.progress())?;
        let name = format!("{} of {}", snapshot.id, snapshot.profile);
        if verification.ok {
            report.toned(
                Tone::Good,
                format!("{name} would restore; its store is {}.", verification.store.verdict),
            )
        } else {
            report.status(Status::Damaged).toned(
                Tone::Bad,
                format!("{name} would not restore: {}.", verification.problems.join("; ")),
            )
        };
        verified.push(Verified { snapshot, verification });
    }
    // A folder with no manifest never was a snapshot.
    let unverified =
        Vec::from_iter(unreadable.iter().filter(|it| it.kind() != ErrorKind::NotFound));
    for error in &unverified {
        match error.kind() {
            ErrorKind::Invalid => {
                report.status(Status::Damaged).toned(Tone::Bad, "A snapshot's manifest is damaged.")
            }
            _ => report.fail(error),
        };
    }
    if verified.is_empty() && unverified.is_empty() {
        report.line("There are no snapshots. `statekeep backup` takes one.");
    }
    report
        .extend(&json!({ "ok": unverified.is_empty() && verified.iter().all(|one| one.verification.ok) }))
        .field("snapshots", verified);
    Ok(report)
}

pub fn table(snapshots: &[Snapshot]) -> Table {
    let mut table = Table::new(&["PROFILE", "ID", "TAKEN", "BY", "SIZE", "MESSAGES", "STORE", ""]);
    for snapshot in snapshots {
        let store = match snapshot.verdict {
            Some(verdict) => {
                Cell::toned(if snapshot.is_damaged() { Tone::Bad } else { Tone::Plain }, verdict)
            }
            None => Cell::new("unchecked"),
        };
        let behind = snapshot.behind.filter(|behind| *behind > 0);
        let behind = behind.map(|behind| format!("{} behind", text::count(behind, "message")));
        let notes =
            Vec::from_iter(snapshot.pinned.then(|| "pinned".into()).into_iter().chain(behind));
        table.row([
            Cell::new(&snapshot.profile),
            Cell::new(&snapshot.id),
            Cell::new(text::age(snapshot.created)),
            Cell::new(format!("{:?}", snapshot.origin).to_lowercase()),
            Cell::new(text::size(snapshot.size)),
            Cell::new(snapshot.counts.map_or("?".into(), |counts| text::grouped(counts.messages))),
            store,
            Cell::new(notes.join(", ")),
        ]);
    }
    table
}
