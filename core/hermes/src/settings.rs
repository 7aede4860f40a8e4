//! The files that Hermes must be able to parse.

use serde::de::IgnoredAny;

use crate::yaml::Document;
use crate::{entries, files, json};

/// Whether Hermes goes without its settings, logins or jobs if this file does not parse.
pub fn must_parse(path: &str) -> bool {
    has_syntax(path) && files::is_quick(path) && !entries::is_passing_file(path)
}

/// Whether its name says how it is parsed.
fn has_syntax(path: &str) -> bool {
    [".json", ".yaml", ".yml"].iter().any(|end| path.ends_with(end))
}

/// Why the file `path` with these bytes does not parse. It quotes none of them: they may be secret.
pub fn flaw(path: &str, bytes: &[u8]) -> Option<String> {
    let text = match str::from_utf8(bytes) {
        _ if !has_syntax(path) => return None,
        Ok(text) if !text.contains('\0') => text.trim_start_matches('\u{feff}'),
        _ => return Some("it is not UTF-8 text".into()),
    };
    if path.ends_with(".json") {
        let error = serde_json::from_str::<IgnoredAny>(&json::strict(text)).err()?;
        return Some(format!("it is not JSON: {error}"));
    }
    Document::parse(text).err().map(|error| error.to_string())
}

/// Whether nobody would empty this file on purpose, as far as its place tells.
pub fn is_meant_to_stay(path: &str) -> bool {
    let is_known = entries::counted_in(path)
        .is_none_or(|top| ["skills", "scripts", "hooks", "plugins"].contains(&top));
    is_known
        && !entries::is_passing_file(path)
        && files::bulk(path).is_none()
        && !path.ends_with("__init__.py")
}

/// Whether a file that had the bytes `before` has been emptied, or no longer parses.
pub fn is_broken(path: &str, before: &[u8], now: &[u8]) -> bool {
    let is_blank = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace());
    !is_blank(before)
        && flaw(path, before).is_none()
        && (is_blank(now) || flaw(path, now).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_whole_can_be_broken() {
        for (path, before, now, is) in [
            ("config.yaml", "a: 1", "", true),
            ("config.yaml", "a: 1", "a: [1", true),
            ("config.yaml", "a: 1", "\u{feff}b: 2\r\n", false),
            ("jobs.json", "{}", "{\"a\": NaN}", false),
            ("jobs.json", "{", "", false),
            ("SOUL.md", "Be kind.", "\0\0\0", true),
            ("SOUL.md", "\n", "", false),
        ] {
            assert_eq!(is_broken(path, before.as_bytes(), now.as_bytes()), is, "{path}: {now:?}");
        }
    }
}
