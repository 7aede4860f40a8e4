//! The transcripts in a home's `sessions` folder.
//!
//! Up to 0.13, `session_ID.json` and `ID.jsonl` mirror a chat, in words that may differ from the
//! store's. From 0.21, `ID.jsonl` has the messages that could not be written to the store.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

/// One chat, or a part of one.
#[derive(Debug)]
pub struct Transcript {
    /// Its session's id.
    pub id: String,
    /// Whether it is a copy of the whole chat, which says nothing new if the store has that chat.
    pub is_mirror: bool,
    /// Its messages.
    pub messages: Vec<Map<String, Value>>,
    /// What it says of the session.
    head: Map<String, Value>,
}

/// The session that a file of this name would be a transcript of.
pub fn session_of(name: &str) -> Option<&str> {
    name.strip_suffix(".jsonl").or_else(|| name.strip_prefix("session_")?.strip_suffix(".json"))
}

/// Whether a file that begins with this line is a transcript, and not an export.
pub fn begins_one(line: &str) -> bool {
    let is_one =
        |it: Map<String, Value>| it.contains_key("role") || it.contains_key("session_start");
    line.trim() == "{" || serde_json::from_str(line).is_ok_and(is_one)
}

impl Transcript {
    /// Reads the file `name`, or says why it is no transcript.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut records = Vec::new();
        for record in serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>() {
            match record {
                // Its writer died in the last line.
                Err(error) if error.is_eof() && !records.is_empty() => break,
                record => records.push(record.map_err(|error| error.to_string())?),
            }
        }
        let is_head = |it: &Map<String, Value>| {
            it.get("role").is_none_or(|role| role == "session_meta") && !it.contains_key("content")
        };
        let mut head = records.iter().find(|it| is_head(it)).cloned().unwrap_or_default();
        let is_mirror = !head.is_empty();
        if let Some(listed) = head.remove("messages") {
            records = serde_json::from_value(listed).map_err(|error| error.to_string())?;
        }
        records.retain(|it| it.contains_key("role") && !is_head(it));
        let named = session_of(name).or(name.split('.').next()).unwrap_or(name);
        let id = head.get("session_id").and_then(Value::as_str).unwrap_or(named).to_owned();
        Ok(Self { id, is_mirror, messages: records, head })
    }

    /// As a line of an export. Its times are of the local `zone`; one that has none was `written` then.
    pub fn export(mut self, zone: &TimeZone, written: f64) -> String {
        let time = |value: Option<&Value>| {
            let Some(text) = value?.as_str() else { return value?.as_f64() };
            let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
            Some(text.parse::<Timestamp>().ok().or_else(local)?.as_millisecond() as f64 / 1000.0)
        };
        let first = self.messages.iter().find_map(|it| time(it.get("timestamp")));
        let started = time(self.head.get("session_start")).or(first).unwrap_or(written);
        let mut last = started;
        for message in &mut self.messages {
            // Hermes sorts by time in places, so no two get the same.
            last = time(message.get("timestamp")).unwrap_or(last + 0.001);
            message.insert("timestamp".into(), last.into());
            message.remove("id");
        }
        let Self { id, messages, head, .. } = self;
        let source = head.get("platform").and_then(Value::as_str).unwrap_or("cli");
        json!({ "id": id, "source": source, "model": head.get("model"), "started_at": started, "message_count": messages.len(), "messages": messages })
            .to_string()
    }
}
