//! Following a root that has moved: paths into the old one become paths into the new.

use crate::edit::splice;
use crate::{entries, files};

/// One move.
#[derive(Clone, Debug)]
pub struct Move {
    /// The folder that the root had.
    pub old: String,
    /// The one that it has now.
    pub new: String,
}

/// What becomes of a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Moved {
    /// It has no path into the old root.
    Unconcerned,
    /// It gets this text.
    To(String),
    /// It has one, and the new path would need quoting there, which only its author can get right.
    ByHand,
}

impl Move {
    /// Whether paths in this file are followed. Logs and transcripts say what was, and a workspace is
    /// the user's own.
    pub fn covers(path: &str) -> bool {
        let is_run = files::bulk(path).is_none_or(|bulk| ["bin", "mcp-installs"].contains(&bulk));
        is_run && (files::is_quick(path) || !entries::is_passing_file(path))
    }

    /// The file `path`, which has this text.
    pub fn file(&self, path: &str, text: &str) -> Moved {
        let is_json = path.ends_with(".json");
        let takes_spaces =
            [".yaml", ".yml", ".env", ".md", ".txt"].iter().any(|it| path.ends_with(it));
        let is_plain =
            |c: char| c.is_alphanumeric() || "/._-".contains(c) || (c == ' ' && takes_spaces);
        match if is_json { self.json(text) } else { self.text(text) } {
            None => Moved::Unconcerned,
            Some(new) if is_json || self.new.chars().all(is_plain) => Moved::To(new),
            Some(_) => Moved::ByHand,
        }
    }

    /// Plain text with its paths moved; `None` if it has none.
    pub fn text(&self, text: &str) -> Option<String> {
        replace(text, &self.old, &self.new)
    }

    /// The same in JSON, where Python writes what is not ASCII as escapes.
    pub fn json(&self, text: &str) -> Option<String> {
        let escaped = |path: &str| {
            let quoted = serde_json::Value::from(path).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let (old, new) = (escaped(&self.old), escaped(&self.new));
        let as_ascii = old.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        replace(text, &old, &new).or_else(|| replace(text, &String::from_iter(as_ascii), &new))
    }
}

fn replace(text: &str, old: &str, new: &str) -> Option<String> {
    let is_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let is_whole = |place: &std::ops::Range<usize>| {
        let (before, after) = (&text[..place.start], &text[place.end..]);
        let starts =
            before.ends_with("\\n") || !before.ends_with(|c| is_name(c) || ".~".contains(c));
        starts && !after.strip_prefix('.').unwrap_or(after).starts_with(is_name)
    };
    let places = text.match_indices(old).map(|(at, _)| at..at + old.len()).filter(is_whole);
    let edits = Vec::from_iter(places.map(|place| (place, new.to_owned())));
    (old.len() > 1 && !edits.is_empty()).then(|| splice(text, edits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_into_the_old_root_move_and_the_new_one_stays_text() {
        let moved = Move { old: "/h/é".into(), new: "/new \"home\"".into() };
        let others = "/h/é2 /h/é.bak /copy/h/é";
        assert_eq!(
            moved.text(&format!("/h/é/x {others}")),
            Some(format!("{}/x {others}", moved.new))
        );
        assert_eq!(
            moved.file("a.json", r#"["/h/\u00e9"]"#),
            Moved::To(r#"["/new \"home\""]"#.into())
        );
        assert_eq!(moved.file("run.sh", "cd /h/é"), Moved::ByHand);
        assert_eq!(moved.file("run.sh", others), Moved::Unconcerned);
    }
}
