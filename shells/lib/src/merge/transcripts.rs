//! The transcripts that Hermes writes beside its store, and what the store lacks of them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;
use statekeep_hermes::message::STRUCTURED;
use statekeep_hermes::transcript::{self, Transcript};
use statekeep_sqlite::db::lossy_text;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

/// The largest that is read.
const LIMIT: u64 = 512 << 20;

/// Whether `path` is a transcript or a folder, and not an export.
pub(super) fn are_at(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(path.is_dir());
    }
    Ok(transcript::begins_one(&first_line(path)?))
}

fn first_line(path: &Path) -> Result<String> {
    let lines = BufReader::new(File::open(path).at(path)?.take(LIMIT)).split(b'\n');
    for line in lines {
        let line = line.at(path)?;
        let text = fs::decode(&line).unwrap_or("?").trim();
        if !text.is_empty() {
            return Ok(text.into());
        }
    }
    Ok(String::new())
}

/// Each transcript in `folder` that has messages which `store` lacks. A copy of a whole chat counts
/// only if the store has none of that chat, since its words may differ.
pub(crate) fn in_folder(folder: &Path, store: &Connection) -> Result<Vec<PathBuf>> {
    let mut has_any = store.prepare("SELECT 1 FROM messages WHERE session_id = ?")?;
    let mut found = Vec::new();
    for file in fs::list(folder)?.into_iter().filter(|file| file.is_file()) {
        let Some(id) = fs::name(&file).and_then(transcript::session_of) else { continue };
        let is_known = has_any.exists([id])?;
        let is_mirror =
            || first_line(&file).is_ok_and(|line| line == "{" || line.contains("\"session_meta\""));
        if is_known && is_mirror() {
            continue;
        }
        match lacking(&file, store) {
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            lacking => {
                found.extend(lacking?.filter(|it| !(is_known && it.is_mirror)).map(|_| file))
            }
        }
    }
    Ok(found)
}

/// The transcript in `file` with only the messages that `store` lacks, if there are any. They go by
/// their words, since many have no time. One that was diverted from the store is no older row.
pub(crate) fn lacking(file: &Path, store: &Connection) -> Result<Option<Transcript>> {
    let invalid = |why| {
        Error::new(ErrorKind::Invalid, format!("it is not a transcript: {why}"))
            .at(file)
            .with_hint("correct that place in it")
    };
    let text = fs::read_text(file, LIMIT)?.unwrap_or_default();
    let mut transcript =
        Transcript::parse(fs::name(file).unwrap_or_default(), &text).map_err(invalid)?;
    let mut query =
        store.prepare_cached("SELECT role, content, ifnull(CAST(timestamp AS REAL), 0) FROM messages WHERE session_id = ? ORDER BY 3")?;
    let (mut rows, mut stored) = (query.query([&transcript.id])?, HashMap::<_, Vec<f64>>::new());
    while let Some(row) = rows.next()? {
        let content = lossy_text(row, 1)?.unwrap_or_default();
        let parts =
            content.strip_prefix(STRUCTURED).and_then(|json| serde_json::from_str(json).ok());
        stored
            .entry(said(lossy_text(row, 0)?.as_deref(), &parts.unwrap_or(Value::String(content))))
            .or_default()
            .push(row.get(2)?);
    }
    transcript.messages.retain(|message| {
        let said = said(
            message.get("role").and_then(Value::as_str),
            message.get("content").unwrap_or(&Value::Null),
        );
        let time =
            message.get("timestamp").and_then(Value::as_f64).filter(|_| !transcript.is_mirror);
        let times = stored.entry(said).or_default();
        let same = times.iter().position(|stored| time.is_none_or(|time| *stored > time - 1.0));
        same.map(|at| times.remove(at)).is_none()
    });
    Ok(Some(transcript).filter(|it| !it.messages.is_empty()))
}

fn said(role: Option<&str>, content: &Value) -> blake3::Hash {
    let text = if content.is_null() {
        String::new()
    } else {
        content.as_str().map_or_else(|| content.to_string(), String::from)
    };
    blake3::hash(format!("{role:?}{}", text.trim()).as_bytes())
}
