//! Rewriting one JSON or YAML file. Only the bytes that hold the name change.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::places::{KEY, Kind, TextFile};
use super::{Collision, Reference, Rewrite, Tally, json, splice};
use crate::sys::fs;
use crate::sys::lock::FileLock;
use crate::{Result, yaml};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn apply(job: &Rewrite, path: &Path, file: &TextFile, tally: &mut Tally) -> Result<()> {
    let is_yaml = file.file.ends_with(".yaml");
    let read = || fs::read(path, if is_yaml { yaml::LIMIT } else { fs::JSON_LIMIT });
    if job.purging && !file.is_routes {
        return Ok(());
    }
    // A file that does not mention the name is none of our business, however broken it is.
    let Some(mut bytes) = read()?.filter(|bytes| mentions(bytes, job.rule.old.as_str())) else {
        return Ok(());
    };
    let lock =
        file.lock.filter(|_| !job.dry_run && !job.staged).map(|lock| path.with_file_name(lock));
    let lock =
        lock.map(|lock| FileLock::acquire(&lock, LOCK_PATIENCE, &job.progress)).transpose()?;
    if lock.is_some() {
        bytes = read()?.unwrap_or_default();
    }
    let text = fs::decode(&bytes)?;
    let (new, count) = match (job.purging, is_yaml) {
        (true, _) => purge(job, text)?,
        (false, true) => rekey_yaml(job, text, file)?,
        (false, false) => rekey_json(job, path, text, file, tally)?,
    };
    if new != text && !job.dry_run {
        let byte_order_mark = &bytes[..bytes.len() - text.len()];
        fs::replace_with(path, |file| {
            std::io::Write::write_all(file, byte_order_mark)?;
            Ok(std::io::Write::write_all(file, new.as_bytes())?)
        })?;
    }
    if count > 0 {
        tally.references.push(Reference { path: path.into(), place: String::new(), count });
    }
    Ok(())
}

/// In any case, and also in UTF-16.
fn mentions(bytes: &[u8], name: &str) -> bool {
    let folded: Vec<_> =
        bytes.iter().filter(|byte| **byte != 0).map(u8::to_ascii_lowercase).collect();
    memchr::memmem::find(&folded, name.as_bytes()).is_some()
}

fn purge(job: &Rewrite, text: &str) -> Result<(String, u64)> {
    let strict = json::strict(text);
    let routes = json::members_at(&strict, &[])?;
    let is_dead = |index: usize| {
        json::string(routes[index].key).and_then(|key| job.rule.value(Kind::Key, &key)).is_some()
    };
    let edits = json::removals(&strict, &routes, is_dead);
    let count = edits.len() as u64;
    Ok((splice(text, edits), count))
}

fn rekey_yaml(job: &Rewrite, text: &str, file: &TextFile) -> Result<(String, u64)> {
    let (mut text, mut count) = (text.to_owned(), 0);
    for (path, kind) in file.fields {
        let follow = |old: &str| job.rule.value(*kind, old).inspect(|_| count += 1);
        text = yaml::Document::parse(&text)?.rewrite(path, follow)?;
    }
    Ok((text, count))
}

fn rekey_json(
    job: &Rewrite,
    path: &Path,
    text: &str,
    file: &TextFile,
    tally: &mut Tally,
) -> Result<(String, u64)> {
    let settled = settle_keys(job, path, text, file, tally)?;
    let text = settled.as_deref().unwrap_or(text);
    let edits = json::edits(text, file.fields, &job.rule)?;
    let count = edits.len() as u64;
    Ok((splice(text, edits), count))
}

/// Takes out the losing side of each pair of members that would end with one name.
fn settle_keys(
    job: &Rewrite,
    path: &Path,
    text: &str,
    file: &TextFile,
    tally: &mut Tally,
) -> Result<Option<String>> {
    let keyed =
        file.fields.iter().find_map(|(path, kind)| Some((path.strip_suffix(&[KEY])?, *kind)));
    let Some((object, kind)) = keyed else { return Ok(None) };
    let strict = json::strict(text);
    let members = json::members_at(&strict, object)?;
    let names: Vec<_> =
        members.iter().map(|member| json::string(member.key).unwrap_or_default()).collect();
    let mut taken: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
    let (first, mut pairs) = (tally.collisions.len(), Vec::new());
    for (renamed, name) in names.iter().enumerate() {
        let Some(key) = job.rule.value(kind, name) else { continue };
        let existing = *taken.entry(key.clone().into()).or_insert(renamed);
        if existing != renamed {
            tally.collisions.push(Collision { path: path.into(), place: String::new(), key });
            pairs.push((renamed, existing));
        }
    }
    if pairs.is_empty() || job.dry_run {
        return Ok(None);
    }
    let prefer = job.settle(&tally.collisions[first..])?;
    let loser = |(renamed, existing)| prefer.loser(renamed, existing);
    let losers: BTreeSet<usize> = pairs.into_iter().map(loser).collect();
    let written = |index: usize| &text[json::span(&strict, members[index].value)];
    let displaced =
        losers.iter().map(|&index| json!({ "key": names[index], "json": written(index) }));
    tally.receipts.push(job.keep_receipt(path, displaced.collect())?);
    Ok(Some(splice(text, json::removals(&strict, &members, |index| losers.contains(&index)))))
}
