//! What a home's files hold, counted so that a large loss shows and an edit does not.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use jiff::Timestamp;
use serde_json::Value;
use statekeep_core::restore::compare::{Kind, Weight};
use statekeep_core::restore::loss::Entries;

use crate::files;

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

/// The same for whole folders.
#[rustfmt::skip]
const PASSING_FOLDERS: [&str; 13] = [
    "logs", "tmp", "runtime", "state", "telemetry", "pending", "pending_messages", "spawn-trees",
    "terminal-sessions", "moa-traces", "serve_restart_pending", "skills/.hub", "skills/.curator_state",
];

/// Whether what a file holds is meant to come and go, so that it counts for nothing.
pub fn is_passing_file(path: &str) -> bool {
    let is_note = path.starts_with('.') && !path.contains('/') && !path.contains("env");
    let is_tick = path.starts_with("cron/") && (path.contains("tick") || path.contains("/."));
    PASSING.iter().any(|end| path.ends_with(end))
        || PASSING_FOLDERS.iter().any(|folder| files::is_within(path, folder))
        || (is_note && !path.contains("oauth"))
        || is_tick
        || (!path.contains('/') && [".log", "_cache.", "_seen_"].iter().any(|it| path.contains(it)))
}

/// The folder among whose files this one counts as one entry; `None` if its own entries count.
/// Updates remove a bundled skill now and then, and that is no large loss.
pub fn counted_in(path: &str) -> Option<&str> {
    path.split_once('/').map(|(top, _)| top).filter(|_| !files::is_quick(path))
}

/// What the file or folder `path` holds.
pub fn kind(path: &str, is_database: bool) -> Kind {
    let (noun, weight, shows_names) = match path {
        _ if is_database => ("rows", Weight::Together, true),
        ".env" => ("keys", Weight::Each, true),
        "cron/jobs.json" => ("cron jobs", Weight::Each, false),
        "skills/" => ("skills", Weight::Each, true),
        "scripts/" | "hooks/" | "plugins/" => ("files", Weight::Together, true),
        _ if path.starts_with("memories/") => ("entries", Weight::Each, false),
        _ if path.ends_with('/') => ("files", Weight::Unknown, true),
        _ if path == "SOUL.md" || files::is_quick(path) => ("entries", Weight::Together, false),
        _ => ("entries", Weight::Unknown, false),
    };
    Kind { noun, weight, shows_names, is_seldom_rewritten: path == ".env" }
}

/// The entries of a folder with these files. A skill is one, and stays itself wherever it is moved.
pub fn of_folder(folder: &str, paths: &[&str]) -> Entries {
    let skills = paths.iter().filter_map(|path| path.strip_suffix("/SKILL.md"));
    let skills = BTreeSet::from_iter(skills.filter(|_| folder == "skills"));
    if skills.is_empty() {
        return paths
            .iter()
            .filter_map(|it| Some((it.get(folder.len() + 1..)?.into(), 1)))
            .collect();
    }
    let name_starts = |skill: &str| skill.rfind('/').map_or(0, |slash| slash + 1);
    let part = |path: &&str| {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        Some(path[name_starts(folders.rfind(|it| skills.contains(it))?)..].to_owned())
    };
    Entries::from_iter(skills.iter().map(|skill| (skill[name_starts(skill)..].into(), 1)))
        .with_parts(paths.iter().filter(|path| !path.ends_with("/SKILL.md")).filter_map(part))
}

/// The file or folder, with a `/` at its end, in whose entries this plain file counts.
pub fn subject(path: &str) -> String {
    counted_in(path).map_or(path.into(), |folder| format!("{folder}/"))
}

/// The entries of the text file `name`, as of the time `now`.
pub fn of_text(name: &str, text: &str, now: Timestamp) -> Entries {
    let text = text.trim_start_matches('\u{feff}');
    match name.rsplit('.').next().unwrap_or_default() {
        "env" => variables(text).with_digests(digests(uncommented(text))),
        "yaml" => settings(text).with_digests(digests(uncommented(text))),
        "json" => {
            serde_json::from_str(text).map_or_else(|_| lines(text), |json| values(&json, now))
        }
        _ if name.starts_with("memories/") => memories(text),
        _ => lines(text),
    }
}

/// So many entries that have no names.
pub fn unnamed(count: usize) -> Entries {
    Entries::from_iter([(String::new(), count as u64)])
}

/// What tells one entry from another.
pub fn digest(of: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(of)
}

/// Of the lines with any word in them: Hermes puts a line with only `§` between two memories.
fn digests<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = u64> {
    lines.filter(|line| line.contains(char::is_alphanumeric)).map(|line| digest(line.trim()))
}

/// Hermes's templates are mostly comments, and it drops them when it saves a setting.
fn uncommented(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim_start().starts_with('#'))
}

fn lines(text: &str) -> Entries {
    unnamed(digests(text.lines()).count()).with_digests(digests(text.lines()))
}

/// A memory may have many lines.
fn memories(text: &str) -> Entries {
    let all = Vec::from_iter(text.lines());
    let each = all.split(|line| line.trim() == "§");
    unnamed(each.filter(|it| digests(it.iter().copied()).next().is_some()).count())
        .with_digests(digests(text.lines()))
}

/// Those that have a value.
fn variables(text: &str) -> Entries {
    let set = text.lines().filter_map(|line| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let is_set = !name.starts_with('#') && !value.trim_matches([' ', '"', '\'']).is_empty();
        is_set.then(|| (name.trim().to_owned(), 1))
    });
    set.collect()
}

/// Each key and list item, under the keys that it is indented below. That needs no parser, so it
/// also counts a file that does not parse.
fn settings(text: &str) -> Entries {
    let mut path: Vec<(usize, &str)> = Vec::new();
    let named = text.lines().filter_map(|line| {
        let item = line.trim_start_matches([' ', '-']);
        let indent = line.len() - item.len();
        let key = match item.split_once(':') {
            _ if item.starts_with('#') => return None,
            Some((key, _)) => key,
            None if line.trim_start().starts_with('-') => "-",
            None => return None,
        };
        path.retain(|(outer, _)| *outer < indent);
        path.push((indent, key));
        Some((Vec::from_iter(path.iter().map(|(_, key)| *key)).join("/"), 1))
    });
    named.collect()
}

/// Each value that is set, under its path. A cron job is one entry.
fn values(json: &Value, now: Timestamp) -> Entries {
    let (mut named, mut pending) = (Vec::new(), vec![(String::new(), json)]);
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(_) if is_meant_to_go(value, now) || does_nothing(value) => {}
            Value::Object(job) if job.contains_key("schedule") => {
                let id = job.get("id").unwrap_or(&Value::Null);
                named.push((format!("{path}/{id}"), id));
            }
            Value::Object(fields) => {
                let fields = fields.iter().filter(|(key, _)| !is_passing(key));
                pending.extend(fields.map(|(key, inner)| (format!("{path}/{key}"), inner)));
            }
            Value::Array(items) => pending.extend(items.iter().map(|item| (path.clone(), item))),
            _ if value.is_null() || value == "" => {}
            _ => named.push((path, value)),
        }
    }
    Entries::from_iter(named.iter().map(|(path, _)| (path.clone(), 1)))
        .with_digests(named.iter().map(|(path, value)| digest((path, value.to_string()))))
}

fn does_nothing(job: &Value) -> bool {
    let is_set =
        |key| job[key].as_str().is_some_and(|it| !it.is_empty()) || job[key][0].is_string();
    job["schedule"].is_object()
        && job["prompt"] == ""
        && !["script", "skill", "skills"].into_iter().any(is_set)
}

/// A reminder whose time has come, or a cron job that can have had its last run by now.
fn is_meant_to_go(job: &Value, now: Timestamp) -> bool {
    let time = |value: &Value| Some(value.as_str()?.parse::<Timestamp>().ok()?.as_second());
    let (schedule, repeat) = (&job["schedule"], &job["repeat"]);
    let last_run = || {
        if schedule["kind"] == "once" {
            return time(&schedule["run_at"]);
        }
        let left =
            repeat["times"].as_i64()?.checked_sub(repeat["completed"].as_i64().unwrap_or(0))?;
        let cron = || fewest_minutes_apart(schedule["expr"].as_str().unwrap_or_default());
        let seconds = schedule["minutes"].as_i64().unwrap_or_else(cron).checked_mul(60)?;
        match left {
            ..=0 => Some(i64::MIN),
            _ => time(&job["next_run_at"])?.checked_add((left - 1).checked_mul(seconds)?),
        }
    };
    last_run().is_some_and(|time| time <= now.as_second())
}

/// A lower bound on the time between two runs of a cron expression.
fn fewest_minutes_apart(expression: &str) -> i64 {
    let is_one = |field: &str| field.chars().all(|it| it.is_ascii_alphanumeric());
    // A change of the clocks may take an hour.
    let days = |count: i64| (count * 24 - 1) * 60;
    match Vec::from_iter(expression.split_whitespace())[..] {
        [minute, hour, day, _, weekday] if is_one(minute) => match (day, weekday) {
            _ if !is_one(hour) => 60,
            ("*", weekday) if is_one(weekday) => days(7),
            (day, "*") if is_one(day) => days(28),
            _ => days(1),
        },
        _ => 1,
    }
}

/// Whether a key or a table holds what Hermes sets and clears as it goes.
pub fn is_passing(name: &str) -> bool {
    name.starts_with("last_")
        || name.starts_with("sqlite_")
        || ["updated_at", "kanban_notify_subs", "task_events"].contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(name: &str, text: &str) -> Entries {
        of_text(name, text, "2026-01-01T00:00:00Z".parse().unwrap())
    }

    fn each(count: u8, line: fn(u8) -> String) -> String {
        (0..count).map(line).collect()
    }

    #[test]
    fn a_cron_job_counts_until_it_can_have_had_its_last_run() {
        for (expression, times, counts) in [
            ("* * * * *", 30, false),
            ("0 * * * *", 30, true),
            ("0 9,21 * * *", 2, false),
            ("0 9 * * 1-5", 2, false),
            ("0 9 * * *", 3, true),
            ("0 9 * * mon", 2, true),
            ("0 9 1 * *", 2, true),
        ] {
            let jobs = format!(
                r#"{{"jobs": [{{"id": 1, "schedule": {{"expr": "{expression}"}}, "repeat": {{"times": {times}}}, "next_run_at": "2025-12-31T00:00:00Z"}}]}}"#
            );
            assert_eq!(entries("jobs.json", &jobs).total() > 0, counts, "{expression}");
        }
    }

    #[test]
    fn losing_entries_counts_and_editing_them_does_not() {
        let job = |id, year| {
            format!(
                r#"{{"id": "{id}", "schedule": {{"kind": "once", "run_at": "{year}-01-01T09:00:00+01:00"}}}}"#
            )
        };
        let jobs =
            |list: &[String]| format!(r#"{{"jobs": [{}], "updated_at": 1}}"#, list.join(","));
        let (pending, done) = (job("a", 9000), job("b", 2001));
        let both = &jobs(&[pending.clone(), done.clone()]);
        let limited = |times: u32| {
            format!(
                r#"{{"id": {times}, "schedule": {{"minutes": 60}}, "repeat": {{"times": {times}}}, "next_run_at": "2025-12-31T00:00:00Z"}}"#
            )
        };
        let config = |count| {
            each(40, |n| format!("key{n}: 1\n"))
                + "list:\n"
                + &each(count, |n| format!("- name: {n}\n"))
        };
        let login =
            |token| format!(r#"{{"version": 1, "providers": {{"a": {{"token": {token}}}}}}}"#);
        let comments = each(60, |n| format!("# help {n}\n"));
        let keys = &(comments.clone() + &each(6, |n| format!("KEY{n}=secret\n")));
        let memories = &each(6, |n| format!("memory {n}\n§\n"));
        for (name, before, edited, lost) in [
            (".env", "A=1\nB=2\n", "\u{feff}export B=3\r\n\r\nA=4\r\n", "A=1\nC=2\n# B=2\n"),
            (".env", "A=1\n", "A='2'\n", "A=\"\"\n"),
            ("config.yaml", "a:\n  b: 1\n", "# note\na:\n    b: 2\nc: 3\n", "{}\n"),
            (".env", keys, &keys.replace('#', "##"), &keys.replace("secret", "your-key-here")),
            ("config.yaml", &(comments + "a: 1\n"), "a: 1\n", "b: 1\n"),
            ("config.yaml", &config(6), &config(5), &config(1)),
            ("jobs.json", both, &jobs(&[pending]), &jobs(&[done])),
            (
                "jobs.json",
                &jobs(&[limited(2), limited(365)]),
                &jobs(&[limited(365)]),
                &jobs(&[limited(2)]),
            ),
            ("jobs.json", both, both, "{\"jobs\": [{\"id\""),
            ("auth.json", &login("1"), &login("2"), &login("null")),
            ("memories/USER.md", "a\nb\nc\n§\nd\n", "abc\r\n§\r\nd\r\n", "a\nb\nc\n"),
            ("USER.md", "one\n", "two\n", "\0\0\0\n"),
            (
                "MEMORY.md",
                memories,
                &memories.replace(['1', '2'], "new"),
                &memories.replace('m', "n"),
            ),
        ] {
            let is_loss = |after| entries(name, before).largely_gone_from(&entries(name, after));
            assert!(!is_loss(edited) && is_loss(lost), "{name}: {before}");
        }
        assert!(is_passing_file("telegram-pending.json"));
    }

    #[test]
    fn as_many_other_entries_are_not_the_lost_ones_back() {
        for (name, texts) in [
            ("MEMORY.md", ["one\ntwo\n", "three\nfour\n"]),
            ("auth.json", [r#"{"pool": [{"token": 1}]}"#, r#"{"pool": [{"token": 2}]}"#]),
        ] {
            let [lost, others] = texts.map(|text| entries(name, text));
            assert!(lost.are_back_in(&lost) && !lost.are_back_in(&others), "{name}");
        }
    }
}
