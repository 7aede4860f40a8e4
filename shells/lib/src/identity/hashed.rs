//! Moving what is filed under a hash of the name or of a path: sandboxes and checkpoints.

use std::path::Path;

use serde_json::Value;
use statekeep_hermes::places::Kind;
use statekeep_hermes::rekey::hashed;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::{Reference, Rewrite, Tally, each_file};

pub(super) fn apply(job: &Rewrite, home: &Path, tally: &mut Tally) {
    let moved = move_sandbox(job, home, tally);
    tally.errors.extend(moved.err());
    each_file(home, "checkpoints/store/projects/*", tally, |project, tally| {
        move_checkpoints(job, project, tally)
    });
}

fn move_sandbox(job: &Rewrite, home: &Path, tally: &mut Tally) -> Result<()> {
    let [old, new] = [&job.rule.old, &job.rule.new].map(|name| home.join(hashed::sandbox(name)));
    if !fs::exists(&old)? {
        return Ok(());
    }
    if fs::exists(&new)? {
        return Err(taken(&new).at(&old));
    }
    if !job.dry_run {
        fs::rename(&old, &new)?;
    }
    tally.references.push(Reference { path: old, place: String::new(), count: 1 });
    Ok(())
}

/// The old project's file goes last, so that a run which is cut short finds it again.
fn move_checkpoints(job: &Rewrite, project: &Path, tally: &mut Tally) -> Result<()> {
    let store = fs::parent(fs::parent(project));
    let text = fs::read_text(project, fs::JSON_LIMIT)?.unwrap_or_default();
    let Ok(mut record) = serde_json::from_str::<Value>(&text) else { return Ok(()) };
    let was = record["workdir"].as_str().unwrap_or_default().to_owned();
    let Some(workdir) = job.rule.value(Kind::Path, &was) else { return Ok(()) };
    let [old, new] = [&was, &workdir].map(|folder| hashed::checkpoints(folder));
    let (tip, other_tip) = (Tip::of(store, &old)?, Tip::of(store, &new)?);
    if tip.commit.is_some() && other_tip.commit.is_some() && tip.commit != other_tip.commit {
        return Err(taken(&store.join(other_tip.name)).at(project));
    }
    tally.references.push(Reference { path: project.into(), place: String::new(), count: 1 });
    if job.dry_run {
        return Ok(());
    }
    record["workdir"] = workdir.into();
    fs::write_atomic(
        &project.with_file_name(format!("{new}.json")),
        record.to_string().as_bytes(),
    )?;
    let [old_ledger, ledger] = [&old, &new].map(|hash| store.join(format!("ledgers/{hash}.json")));
    if let Some(text) = fs::read_text(&old_ledger, fs::JSON_LIMIT)? {
        fs::write_atomic(&ledger, job.rule.paths(&text).0.as_bytes())?;
    }
    if let Some(commit) = &tip.commit {
        let file = store.join(other_tip.name);
        fs::create_dirs(store, fs::parent(&file))?;
        fs::write_atomic(&file, format!("{commit}\n").as_bytes())?;
    }
    tip.remove(store)?;
    // Git's index is a cache, which Hermes makes again.
    [&old_ledger, &store.join("indexes").join(&old), project]
        .into_iter()
        .try_for_each(fs::remove_file)
}

/// A Git ref, which is a file of its own or else a line of `packed-refs`.
struct Tip {
    name: String,
    commit: Option<String>,
}

impl Tip {
    fn of(store: &Path, hash: &str) -> Result<Self> {
        let name = format!("refs/hermes/{hash}");
        let loose = fs::read_text(&store.join(&name), 4096)?;
        let packed = fs::read_text(&store.join("packed-refs"), fs::JSON_LIMIT)?.unwrap_or_default();
        let commit =
            loose.as_deref().or_else(|| packed.lines().find_map(|line| line.strip_suffix(&name)));
        Ok(Self { commit: commit.map(|it| it.trim().into()), name })
    }

    fn remove(&self, store: &Path) -> Result<()> {
        let file = store.join("packed-refs");
        if let Some(packed) =
            fs::read_text(&file, fs::JSON_LIMIT)?.filter(|it| it.contains(&self.name))
        {
            let others =
                packed.split_inclusive('\n').filter(|line| !line.trim_end().ends_with(&self.name));
            fs::write_atomic(&file, String::from_iter(others).as_bytes()).at(&file)?;
        }
        fs::remove_file(&store.join(&self.name))
    }
}

fn taken(place: &Path) -> Error {
    Error::new(ErrorKind::Refused, format!("it is not moved, since {} exists", place.display()))
        .with_hint("move one of the two out of the way")
}
