//! Showing how a text file has changed, without its secrets.

use std::time::Duration;

use similar::TextDiff;

const MASK: &str = "****";
/// A setting whose name has one of these in it is a secret.
const SECRET: [&str; 8] =
    ["key", "token", "secret", "passw", "auth", "credential", "cookie", "webhook"];

/// The lines that differ, in the unified format, with every likely secret masked.
pub fn unified(path: &str, old: &str, new: &str) -> Vec<String> {
    let path = path.to_lowercase();
    let is_all_secret = path.contains(".env")
        || ["vault/", ".pem", ".ssh/"].iter().chain(&SECRET).any(|word| path.contains(word));
    let [old, new] =
        [old, new].map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(&old, &new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
        lines.push(hunk.header().to_string());
        lines.extend(hunk.iter_changes().map(|change| {
            format!("{}{}", change.tag(), masked(change.value().trim_end(), is_all_secret))
        }));
    }
    lines
}

fn masked(line: &str, is_all_secret: bool) -> String {
    let is_secret = |name: &str| SECRET.iter().any(|word| name.to_lowercase().contains(word));
    let mut separators = line.match_indices(['=', ':']).map(|(at, _)| at + 1);
    let value = separators.find(|at| is_all_secret || is_secret(&line[..*at]));
    let (shown, rest) = match value.map(|at| line.split_at(at)) {
        Some((name, value)) if has_words(value) => (name, MASK),
        // Such a line may be part of a value, whose end looks like a name if it is padded with `=`.
        _ if is_all_secret && has_words(line) && !line.ends_with(['{', '[']) => ("", MASK),
        _ => (line, ""),
    };
    let words = shown.split_inclusive([' ', '"', '\'', '=', ',', '\t']);
    words.map(|word| if looks_secret(word) { "**** " } else { word }).chain([rest]).collect()
}

fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

/// A long run of letters and digits, a well-known prefix, or an address with a login in it.
fn looks_secret(word: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 16 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic)
    };
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
        || ["sk-", "xox", "ghp_", "AIza", "hf_"].iter().any(|start| word.starts_with(start))
        || (word.contains("://") && word.contains('@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_shows_and_a_secret_does_not() {
        let lines = unified(".env", "A=hunter2\nB=1\n", "A=swordfish\r\nB=1\r\nc2hvcnQ=\r\n");
        assert_eq!(lines[1..], ["-A=****", "+A=****", " B=****", "+****"]);
        let new =
            "model: large\napi_key: plain\nurl: https://me:pw@host\nnote: a1b2c3d4e5f6g7h8i9\n";
        assert_eq!(
            unified("config.yaml", "model: small\n", new)[1..],
            ["-model: small", "+model: large", "+api_key:****", "+url: **** ", "+note: **** "]
        );
    }
}
