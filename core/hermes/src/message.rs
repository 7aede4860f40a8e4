//! How a message is stored, and when two are the same.

use statekeep_core::restore::align::Entry;
use statekeep_core::restore::join::{Message, Visibility};

/// Marks `content` that is JSON and not prose.
pub const STRUCTURED: &str = "\0json:";

/// The end of the `content` of a message that was kept in part.
pub const PARTIAL_MARK: &str = "\n\n[statekeep: the rest of this message was lost]";

/// The `source` of a session that stands in for a lost one.
pub const PLACEHOLDER_SOURCE: &str = "statekeep-placeholder";

/// Whether a message with this `content` was kept in part.
pub fn is_partial(content: &[u8]) -> bool {
    content.ends_with(PARTIAL_MARK.as_bytes())
}

/// The columns of a message that say what it is. NULL is no bytes.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    /// `role`.
    pub role: &'a [u8],
    /// `content`.
    pub content: &'a [u8],
    /// `tool_calls`.
    pub tool_calls: &'a [u8],
    /// `tool_call_id`.
    pub tool_call_id: &'a [u8],
    /// `message_uid`.
    pub uid: &'a [u8],
}

impl Columns<'_> {
    /// The message as two stores are compared by. An export and an import do not change that.
    pub fn message(self, id: i64, time: f64, visibility: Visibility) -> Message {
        let role = self.role.trim_ascii().to_ascii_lowercase();
        let words = digest(&[
            &role,
            &as_exported(self.content),
            &canonical(self.tool_calls).unwrap_or_else(|| self.tool_calls.to_vec()),
            self.tool_call_id,
        ]);
        let content = digest(&[&time.to_le_bytes(), &words.to_le_bytes()]);
        let identity = (!self.uid.is_empty()).then(|| digest(&[self.uid]));
        Message {
            entry: Entry { id, time, content, identity },
            words,
            visibility,
            is_prompt: role == b"user",
        }
    }
}

/// Content in the form that survives an export and an import.
fn as_exported(content: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(content);
    let structured =
        text.strip_prefix(STRUCTURED).and_then(|json| match json.as_bytes().first()? {
            b'"' => serde_json::from_str(json).ok().map(String::into_bytes),
            b'[' | b'{' => canonical(json.as_bytes()),
            _ => None,
        });
    structured.unwrap_or_else(|| text.into_owned().into_bytes())
}

/// JSON in one spelling, since an export and an import respell it. An empty list is no calls.
fn canonical(json: &[u8]) -> Option<Vec<u8>> {
    let mut value: serde_json::Value = serde_json::from_slice(json).ok()?;
    value.sort_all_objects();
    if value.as_array().is_some_and(Vec::is_empty) {
        Some(Vec::new())
    } else {
        serde_json::to_vec(&value).ok()
    }
}

fn digest(parts: &[&[u8]]) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.len().to_le_bytes()).update(part);
    }
    let mut first = [0; 16];
    hasher.finalize_xof().fill(&mut first);
    u128::from_le_bytes(first)
}

/// The `content` of a message of which only `start` was kept.
pub fn mark_as_partial(start: &[u8]) -> Vec<u8> {
    // Structured content is no longer JSON once it is cut or marked, so it becomes plain text.
    [start.strip_prefix(STRUCTURED.as_bytes()).unwrap_or(start), PARTIAL_MARK.as_bytes()].concat()
}
