//! Rewriting one JSON or YAML file. Only the bytes that hold the name change.

use std::path::Path;
use std::time::Duration;

use statekeep_hermes::places::TextFile;
use statekeep_hermes::rekey::Clash;
use statekeep_sqlite::Result;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::lock::FileLock;

use super::{Collision, Reference, Rewrite, Tally};
use crate::yaml;

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn apply(job: &Rewrite, path: &Path, file: &TextFile, tally: &mut Tally) -> Result<()> {
    let is_yaml = file.file.ends_with(".yaml");
    let read = || fs::read(path, if is_yaml { yaml::LIMIT } else { fs::JSON_LIMIT });
    if job.purging && !file.is_routes {
        return Ok(());
    }
    // A file that does not mention the name is none of our business, however broken it is.
    let Some(mut bytes) = read()?.filter(|bytes| job.rule.is_mentioned_in(bytes)) else {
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
    let (mut new, mut count) = match (job.purging, is_yaml) {
        (true, _) => job.rule.purge_routes(text)?,
        _ if file.fields.is_empty() => (text.into(), 0),
        (false, true) => job.rule.yaml_file(text, file).map_err(yaml::error)?,
        (false, false) => job.rule.json_file(&settle_keys(job, path, text, file, tally)?, file)?,
    };
    if file.has_paths {
        let paths;
        (new, paths) = job.rule.paths(&new);
        count += paths;
    }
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

/// Takes out the losing side of each pair of members that would end with one name.
fn settle_keys(
    job: &Rewrite,
    path: &Path,
    text: &str,
    file: &TextFile,
    tally: &mut Tally,
) -> Result<String> {
    let first = tally.collisions.len();
    for Clash { key, .. } in job.rule.clashes(text, file)? {
        tally.collisions.push(Collision { path: path.into(), place: String::new(), key });
    }
    if tally.collisions.len() == first || job.dry_run {
        return Ok(text.into());
    }
    let (text, displaced) = job.rule.settle(text, file, job.settle(&tally.collisions[first..])?)?;
    tally.receipts.push(job.keep_receipt(path, displaced)?);
    Ok(text)
}
