//! `statekeep snapshot`.

mod by_hand;
mod list;
mod prune;
pub mod restore;
mod versions;

use std::path::PathBuf;

use clap::Subcommand;
use statekeep::{Listing, ProfileName, Result, Root, Snapshot};

pub use self::list::table;
pub use self::prune::describe_spared;
use crate::args::{Change, Place};
use crate::context::Context;
use crate::report::Report;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the snapshots, Hermes's too, with how far each is behind
    #[command(after_help = "Example: statekeep -p mybot snapshot list")]
    List {
        /// A repository, or a folder that `backup --to` wrote [default: the homes, and all that are remembered]
        dir: Option<PathBuf>,
    },
    /// Prove that a snapshot would restore
    #[command(after_help = "Example: statekeep snapshot verify 20261225-102707")]
    Verify {
        /// A snapshot's id or folder [default: every snapshot]
        id: Option<PathBuf>,
        #[command(flatten)]
        place: Place,
    },
    /// Say what a restore would lose and bring back, or how one text file has changed
    #[command(after_help = "Example: statekeep snapshot diff latest config.yaml")]
    Diff {
        /// A snapshot's id or folder, or `latest`
        id: PathBuf,
        /// A file of the home; whatever looks like a secret in it is masked
        file: Option<PathBuf>,
        #[command(flatten)]
        place: Place,
    },
    /// List the versions of one file that the snapshots have
    #[command(after_help = "Example: statekeep snapshot log memories/MEMORY.md")]
    Log {
        /// A file of the home
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Go back to a snapshot, after keeping the present state as one that undoes it
    Restore(restore::Command),
    /// Remove old snapshots, but never the last copy of anything
    Prune(prune::Command),
    /// Keep a snapshot from prune and from the guard's rotation
    #[command(after_help = "Example: statekeep snapshot pin 20261225-102707")]
    Pin {
        /// A snapshot's id or folder
        id: PathBuf,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        change: Change,
    },
    /// Leave a pinned snapshot to the usual rules again
    #[command(after_help = "Example: statekeep snapshot unpin 20261225-102707")]
    Unpin {
        /// A snapshot's id or folder
        id: PathBuf,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        change: Change,
    },
    /// Remove one snapshot for good, even if it is a last copy
    #[command(after_help = "Example: statekeep snapshot remove 20261225-102707")]
    Remove {
        /// The id or folder of a snapshot, or of a store that was set aside
        id: PathBuf,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        change: Change,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = &if command.needs_a_home() { context.root() } else { context.root_or_its_place() }?;
    match command {
        Command::List { dir } => {
            let (all, report) = list::all(root, dir.as_deref(), context)?;
            Ok(list::list(&all, report))
        }
        Command::Verify { id, place } => verify(root, id, place, context),
        Command::Diff { id, file, place } => {
            let snapshot = find(root, id, &place, context)?;
            let home = root.home_for(&snapshot, true)?;
            match file {
                Some(file) => versions::changes(root, &home, &snapshot, &file),
                None => restore::preview(root, &home, &snapshot),
            }
        }
        Command::Log { file, place } => {
            versions::log(root, &context.home(root)?, &file, place.from.as_deref())
        }
        Command::Restore(command) => restore::run(
            root,
            &find(root, command.id.clone(), &command.place, context)?,
            &command,
            context,
        ),
        Command::Prune(command) => prune::run(command, root, context),
        Command::Pin { id, place, change } => {
            by_hand::pin(root, &find(root, id, &place, context)?, change)
        }
        Command::Unpin { id, place, change } => {
            by_hand::unpin(root, &find(root, id, &place, context)?, change)
        }
        Command::Remove { id, place, change } if place.from.is_some() => {
            by_hand::remove(root, find(root, id, &place, context)?.path, change, context)
        }
        Command::Remove { id, change, .. } => by_hand::remove(root, id, change, context),
    }
}

impl Command {
    /// Snapshots that lie elsewhere are wanted most where the home is gone.
    fn needs_a_home(&self) -> bool {
        let (id, place) = match self {
            Self::List { dir } => return dir.is_none(),
            Self::Verify { id, place } => (id.as_ref(), place),
            Self::Restore(command) => (Some(&command.id), &command.place),
            _ => return true,
        };
        place.from.is_none() && id.is_none_or(|id| id.iter().count() == 1 && !id.exists())
    }
}

fn verify(root: &Root, id: Option<PathBuf>, place: Place, context: &Context) -> Result<Report> {
    let is_repository =
        |id: &PathBuf| id.is_dir() && root.destination(id).is_ok_and(|it| it.is_repository);
    let (all, report) = match id {
        Some(id) if place.from.is_none() && is_repository(&id) => {
            list::all(root, Some(&id), context)?
        }
        Some(id) => {
            let mut one = Listing::default();
            one.snapshots.push(find(root, id, &place, context)?);
            (one, Report::default())
        }
        None => list::all(root, place.from.as_deref(), context)?,
    };
    list::verify(root, all, report)
}

fn find(root: &Root, id: PathBuf, place: &Place, context: &Context) -> Result<Snapshot> {
    let given = context.global.profile.clone();
    let Some(place) = &place.from else {
        return root.snapshot(id, &context.home(root)?, given.is_none());
    };
    let active = || {
        root.active_home()
            .map_or_else(|_| ProfileName::default_profile(), |home| home.name().clone())
    };
    root.snapshot_in(place, id, &given.clone().unwrap_or_else(active), given.is_none())
}
