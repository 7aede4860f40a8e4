//! The rekey of JSON in place, against the same edit of a parsed tree.

use serde_json::Value;
use statekeep_hermes::edit::splice;
use statekeep_hermes::rekey::Rule;
use statekeep_hermes::{json, places};

/// The old name goes from exactly the fields that hold it, and no other byte changes.
pub fn check(input: &[u8]) {
    let rule = Rule::new("old".parse().unwrap(), "new".parse().unwrap(), Vec::new());
    let mut columns = places::STORE.tables.iter().flat_map(|table| table.columns);
    let rekeyed = rule.column(columns.find(|column| column.0 == "entry_json").unwrap().1, input);
    let Ok(mut expected @ Value::Object(_)) = serde_json::from_slice(input) else { return };
    let text = str::from_utf8(input).unwrap();

    let mut rest = expected.as_object().unwrap().clone();
    rest.retain(|key, _| key.len() % 2 == 0);
    let members = json::members(text).unwrap();
    let goes = |at: usize| json::string(members[at].key).is_some_and(|key| key.len() % 2 == 1);
    let purged = splice(text, json::removals(text, &members, goes));
    assert_eq!(serde_json::from_str::<Value>(&purged).unwrap(), Value::Object(rest));

    // Hermes never escapes ASCII, and the quick test for the name relies on that.
    if text.contains("\\u00") {
        return;
    }
    for pointer in ["/origin/profile", "/transport_profile"] {
        expected
            .pointer_mut(pointer)
            .into_iter()
            .filter(|it| **it == "old")
            .for_each(|it| *it = "new".into());
    }
    if let Some(rest) =
        expected["session_key"].as_str().and_then(|key| key.strip_prefix("agent:old:"))
    {
        expected["session_key"] = format!("agent:new:{rest}").into();
    }
    let rekeyed = rekeyed.as_deref().unwrap_or(text);
    assert_eq!(serde_json::from_str::<Value>(rekeyed).unwrap(), expected);
    if !text.contains('\\') {
        assert_eq!(rekeyed.replace("new", "old"), text.replace("new", "old"));
    }
}

/// Entries of the routing index.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        r#"{"session_key": "agent:old:tg:1", "origin": {"profile": "old", "chat": "old"}, "n": 1.50}"#,
        r#" {"transport_profile":"old","origin":["old"],"session_key":"agent:older:\n\u4e2d"}"#,
    ])
}
