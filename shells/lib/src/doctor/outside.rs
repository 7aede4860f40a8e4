//! History that lies outside the store. A file is judged by what is in it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use statekeep_core::restore::compare::history;
use statekeep_core::restore::loss::is_large;
use statekeep_hermes::files::{self, STORE};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::replace::{rescue, set_aside};
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Advice, Depth, ErrorKind, Result, compact, db};

use super::{Finding, Visit};
use crate::hermes::{self, chats, compare};
use crate::merge::{sources, transcripts};
use crate::repair;
use crate::snapshot::contents::modified_ms;

/// A damaged file of up to so many bytes is salvaged, to see what it has.
const LARGEST_TRIED: u64 = 200_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    /// As a matter of course, so that it soon has what was deleted on purpose.
    Routinely,
    /// By a repair of ours, which took all that it could.
    Salvaged,
    Otherwise,
}

pub(super) fn stores(visit: &Visit<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (file, kept) in
        visit.counts.map(|_| candidates(visit.home.dir())).transpose()?.into_iter().flatten()
    {
        if fs::exists(&file)? {
            findings.extend(
                visit.unless_accepted(&sources::identity(&file)?, || judge(visit, &file, kept))?,
            );
        } else if fs::size(&fs::suffixed(&file, "-wal"))? > 0 && kept == Kept::Otherwise {
            // Hermes copies only a small store to go with it.
            let message =
                format!("{} has commits that never reached the store", fs::parent(&file).display());
            let copy = format!(
                "with Hermes stopped: cp {} {} && ",
                quoted(visit.home.store()),
                quoted(&file)
            );
            let finding = visit.warning(
                "set-aside-history",
                &file,
                message,
                Advice::from(copy).and(Action::MergeSalvaged(file.display().to_string())),
            );
            findings.extend(
                visit.unless_accepted(fs::name(fs::parent(&file)).unwrap_or_default(), || {
                    Ok(Some(finding))
                })?,
            );
        }
    }
    Ok(findings)
}

/// Each file that we have set aside, and each beside the store that may once have been one.
fn candidates(home: &Path) -> Result<Vec<(PathBuf, Kept)>> {
    let mut all = Vec::new();
    for (dir, receipt) in set_aside::list(home)?.into_iter().filter(|(_, it)| it.file == STORE) {
        all.push((
            dir.join(STORE),
            match receipt.reason.as_str() {
                compact::REASON => Kept::Routinely,
                "restore" | rescue::REASON => Kept::Otherwise,
                _ => Kept::Salvaged,
            },
        ));
    }
    let store = paths::real_path(&home.join(STORE));
    for path in fs::list(home)?.into_iter().filter(|it| paths::real_path(it) != store) {
        let Some(name) =
            fs::name(&path).filter(|name| !paths::SIDECARS.iter().any(|end| name.ends_with(end)))
        else {
            continue;
        };
        let is_named = name.starts_with(STORE)
            && files::is_old_copy(name)
            && !name.ends_with(".lock")
            && !name.ends_with(".json");
        if path.is_dir() && is_named {
            all.push((path.join(STORE), Kept::Otherwise));
        } else if path.is_file() && (is_named || db::has_header(&path).unwrap_or(false)) {
            let kept = if name.contains("pre-update") { Kept::Routinely } else { Kept::Otherwise };
            all.push((path, kept));
        }
    }
    Ok(all)
}

fn judge(visit: &Visit<'_>, file: &Path, kept: Kept) -> Result<Option<Finding>> {
    let (store, progress, name) =
        (visit.home.store(), visit.locker.progress, file.display().to_string());
    let finding =
        |message: String, action: Action| visit.warning("set-aside-history", file, message, action);
    let is_sound = || {
        hermes::check_copy(file, Depth::Pages, progress).is_ok_and(|it| it.verdict.rows_are_sound())
    };
    let is_store = fs::name(file).is_some_and(|name| name.starts_with(STORE));
    match compare::behind(&store, file) {
        Ok(0) => return Ok(None),
        Ok(_) if kept == Kept::Routinely && !shows_a_loss(visit, file) => return Ok(None),
        Ok(lacking) if is_sound() => {
            return Ok(Some(finding(
                format!("{name} holds {} that the store lacks", messages(lacking)),
                Action::Merge(name),
            )));
        }
        // Another database that is damaged has a finding of its own.
        Err(_) if !is_store && files::is_named_as_database(fs::name(file).unwrap_or_default()) => {
            return Ok(None);
        }
        _ if kept == Kept::Salvaged => return Ok(None),
        _ => {}
    }
    let message = match salvageable(visit, file) {
        Ok(Some(0)) => return Ok(None),
        Ok(Some(lacking)) => {
            format!("{name} is damaged, and still holds {} that the store lacks", messages(lacking))
        }
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        _ if !is_store => return Ok(None),
        _ => format!("{name} is damaged, and may hold history that the store lacks"),
    };
    Ok(Some(finding(message, Action::MergeSalvaged(name))))
}

/// Whether the store lacks more of a routine copy than a chat or two, and those that came of age.
fn shows_a_loss(Visit { home, .. }: &Visit<'_>, file: &Path) -> bool {
    let [mut before, now] =
        [file, &home.store()].map(|it| chats::conversations(it).ok().flatten().unwrap_or_default());
    let made = fs::metadata(file).ok().flatten().map_or(0, |it| modified_ms(&it) / 1000);
    let expired = chats::expired(home, made, Timestamp::now().as_second());
    before.retain(|_, chat| !expired.contains(&chat.1));
    history(STORE, [&before, &now], 0, expired)
        .is_some_and(|it| it.is_large || it.conversations > 2)
}

/// How many messages a salvage of `file` would add; `None` if it is too large to try.
fn salvageable(visit: &Visit<'_>, file: &Path) -> Result<Option<u64>> {
    if copy::footprint(file)? > LARGEST_TRIED {
        return Ok(None);
    }
    let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
    let found = scratch.path().join("found.db");
    repair::salvage(visit.locker.layout, file, &found, visit.locker.progress)?;
    compare::behind(&visit.home.store(), &found).map(Some)
}

pub(super) fn transcripts(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let folder = home.dir().join("sessions");
    let found =
        visit.counts.map(|_| chats::read(&home.store(), |db| transcripts::in_folder(&folder, db)));
    let files = found.transpose()?.flatten().unwrap_or_default();
    let Some(first) = files.first().and_then(|it| fs::name(it)) else { return Ok(Vec::new()) };
    let message = format!(
        "transcripts that hold messages which the store lacks: {}, such as sessions/{first}",
        files.len()
    );
    let finding = visit.warning(
        "transcript-history",
        &folder,
        message,
        Action::Import(folder.display().to_string()),
    );
    let all = files.iter().map(|file| sources::identity(file)).collect::<Result<String>>()?;
    Ok(Vec::from_iter(
        visit.unless_accepted(&format!("transcripts {}", blake3::hash(all.as_bytes())), || {
            Ok(Some(finding))
        })?,
    ))
}

/// An installer may start a new root, and leave the history in the other usual place.
pub(super) fn other_root(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let (layout, mut findings) = (visit.locker.layout, Vec::new());
    let Some((user, own)) =
        layout.user_home().zip(visit.counts).filter(|_| home.name().is_default())
    else {
        return Ok(findings);
    };
    for root in [".hermes", "AppData/Local/hermes"].map(|it| user.join(it)) {
        let store = root.join(STORE);
        let finding = || {
            let [_, theirs] =
                chats::totals(&store).ok().flatten().filter(|it| it[1] > own.messages)?;
            let lacking =
                compare::behind(&home.store(), &store).ok().filter(|it| is_large(*it, theirs))?;
            let message = format!(
                "another home, {}, has {lacking} messages that this one lacks",
                root.display()
            );
            Some(visit.warning(
                "other-home",
                &store,
                message,
                Action::Merge(store.display().to_string()),
            ))
        };
        if paths::real_path(&store) != paths::real_path(&home.store()) {
            findings.extend(visit.unless_accepted(&store.display().to_string(), || Ok(finding()))?);
        }
    }
    Ok(findings)
}

fn messages(count: u64) -> String {
    if count == 1 { "1 message".into() } else { format!("{count} messages") }
}
