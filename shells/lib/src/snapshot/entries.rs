//! What a home's files hold, counted so that a large loss shows and an edit does not.

use std::path::Path;

use serde_json::Value;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::loss::Entries;

use super::contents;
use crate::sqlite::{self, quote};
use crate::sys::fs;
use crate::{ErrorKind, Result, search};

/// Logs, caches and waiting lists, by the ends of their paths. Hermes empties them as it goes.
const PASSING: [&str; 10] = [
    "gateway_state.json",
    "processes.json",
    "channel_directory.json",
    "sessions/sessions.json",
    "-pending.json",
    "_rate_limits.json",
    "cron/executions.db",
    "response_store.db",
    "verification_evidence.db",
    "discord_message_recovery.db",
];

/// The entries of `file`, which lies in `dir`.
pub(super) fn of(dir: &Path, file: &InsidePath) -> Result<Entries> {
    let (path, name) = (dir.join(file.as_str()), file.as_str());
    if PASSING.iter().any(|end| name.ends_with(end)) {
        return Ok(Entries::default());
    }
    if contents::is_database(file) {
        return sqlite::checked_reads(|| rows(&path));
    }
    let bytes = match fs::read(&path, fs::JSON_LIMIT) {
        // Too large to read: all that counts is that it is there.
        Err(error) if error.kind() == ErrorKind::Invalid => return Ok(unnamed(1)),
        bytes => bytes?.unwrap_or_default(),
    };
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    Ok(match name.rsplit('.').next().unwrap_or_default() {
        "env" => keys(text, '='),
        "yaml" => keys(text, ':'),
        "json" => serde_json::from_str(text).map_or_else(|_| lines(text), |json| members(&json)),
        _ => lines(text),
    })
}

fn unnamed(count: usize) -> Entries {
    Entries::from_iter([(String::new(), count as u64)])
}

/// Hermes puts a line with only `§` between two memories.
fn lines(text: &str) -> Entries {
    unnamed(text.lines().filter(|line| !["", "§"].contains(&line.trim())).count())
}

fn keys(text: &str, separator: char) -> Entries {
    let settings = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let keys = settings.filter_map(|line| Some(line.split_once(separator)?.0));
    keys.map(|key| (key.trim_start_matches("export ").trim().to_owned(), 1)).collect()
}

/// The members of its lists and objects, such as the jobs under `jobs`; with none, its own.
fn members(json: &Value) -> Entries {
    let groups = json.as_object().into_iter().flatten();
    let inner: Vec<_> = groups.flat_map(|(key, group)| members_of(key, group)).collect();
    Entries::from_iter(if inner.is_empty() { members_of("", json) } else { inner })
}

fn members_of(group: &str, json: &Value) -> Vec<(String, u64)> {
    let names: Vec<String> = match json {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(items) => {
            let name = |(at, item): (usize, &Value)| {
                item.get("id").map_or(at.to_string(), Value::to_string)
            };
            items.iter().enumerate().map(name).collect()
        }
        _ => Vec::new(),
    };
    names.into_iter().map(|name| (format!("{group}/{name}"), 1)).collect()
}

fn rows(path: &Path) -> Result<Entries> {
    let db = sqlite::open_source(path)?;
    let schema = sqlite::schema(&db)?;
    let indexes = search::indexes(&schema);
    let tables = search::real_tables(&schema, &indexes);
    let count = |name: &String| {
        let sql = format!("SELECT count(*) FROM {}", quote(name));
        Ok((name.clone(), db.query_row(&sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs()))
    };
    tables.map(|table| &table.name).filter(|name| !name.starts_with("sqlite_")).map(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_loss(name: &str, before: &str, after: &str) -> bool {
        let dir = tempfile::tempdir().unwrap();
        let entries = |text| {
            std::fs::write(dir.path().join(name), text).unwrap();
            of(dir.path(), &name.to_owned().try_into().unwrap()).unwrap()
        };
        entries(before).largely_gone_from(&entries(after))
    }

    #[test]
    fn losing_entries_counts_and_editing_them_does_not() {
        let jobs = r#"{"jobs": [{"id": "a", "at": 1}, {"id": "b"}], "updated_at": 1}"#;
        let ran = r#"{"jobs": [{"id": "b"}, {"id": "a", "at": 2}], "updated_at": 2}"#;
        for (name, before, edited, lost) in [
            (".env", "A=1\nB=2\n", "\u{feff}export B=3\r\n\r\nA=4\r\n", "A=1\nC=2\n# B=2\n"),
            ("config.yaml", "a:\n  b: 1\n", "# note\na:\n    b: 2\nc: 3\n", "{}\n"),
            ("jobs.json", jobs, ran, r#"{"jobs": [], "updated_at": 2}"#),
            ("jobs.json", jobs, jobs, "{\"jobs\": [{\"id\""),
            ("MEMORY.md", "one\n§\ntwo\n", "one\n§\n2\n", "one\n§\n"),
        ] {
            assert!(!is_loss(name, before, edited), "{name}");
            assert!(is_loss(name, before, lost), "{name}");
        }
        assert!(!is_loss("telegram-pending.json", r#"{"code": {"user": 1}}"#, "{}"));
    }
}
