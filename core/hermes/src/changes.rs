//! Showing how a text file has changed, without its secrets.

use std::time::Duration;

use similar::TextDiff;

const MASK: &str = "****";
/// A setting whose name has one of these in it is a secret.
const SECRET: [&str; 11] = [
    "key",
    "token",
    "secret",
    "pass",
    "pwd",
    "_pw",
    "_pat ",
    "auth",
    "credential",
    "cookie",
    "webhook",
];

/// The lines that differ, in the unified format, with every likely secret masked.
pub fn unified(path: &str, old: &str, new: &str) -> Vec<String> {
    let path = path.to_lowercase();
    let is_all_secret = path.contains(".env")
        || ["vault/", ".pem", ".ssh/"].iter().chain(&SECRET).any(|word| path.contains(word));
    let [old, new] =
        [old, new].map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(&old, &new);
    let (mut lines, [old_secrets, new_secrets]) =
        (Vec::new(), [&old, &new].map(|text| continued_secrets(text)));
    for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
        lines.push(hunk.header().to_string());
        lines.extend(hunk.iter_changes().map(|change| {
            let is_in = |secrets: &[bool], at: Option<usize>| {
                at.and_then(|at| secrets.get(at)) == Some(&true)
            };
            let line = change.value().trim_end();
            if is_in(&old_secrets, change.old_index()) || is_in(&new_secrets, change.new_index()) {
                return format!(
                    "{}{}{MASK}",
                    change.tag(),
                    &line[..line.len() - line.trim_start().len()]
                );
            }
            format!("{}{}", change.tag(), masked(line, is_all_secret))
        }));
    }
    lines
}

fn is_secret(name: &str) -> bool {
    let name = format!("{} ", name.to_lowercase().replace([':', '='], " "));
    let name = name.replace("author ", " ").replace("passthrough", " ");
    SECRET.iter().any(|word| name.contains(word))
        || name.contains(" -u ")
        || name.contains("--user ")
}

/// For each line, whether it is the value of a secret that an earlier line names: it is indented
/// below that, or is the argument after such an option.
fn continued_secrets(text: &str) -> Vec<bool> {
    let (mut secret_at, mut follows_option) = (None, false);
    let each = text.split_inclusive('\n').map(|line| {
        let item = line.trim_start().trim_start_matches("- ").trim_start_matches(['"', '\'']);
        let indent = line.len() - item.len();
        secret_at.take_if(|at| indent <= *at && has_words(line));
        let is_continued = secret_at.is_some() || follows_option;
        let last =
            item.trim_end().trim_end_matches(['\\', ' ']).rsplit(' ').next().unwrap_or_default();
        follows_option = last.starts_with("--") && is_secret(last) && !last.contains('=');
        secret_at =
            secret_at.or(item.split_once(':').filter(|(name, _)| is_secret(name)).map(|_| indent));
        is_continued && has_words(line)
    });
    each.collect()
}

fn masked(line: &str, is_all_secret: bool) -> String {
    let follows_option =
        |at: usize| line[..at].rsplit(' ').next().is_some_and(|word| word.contains("--"));
    let is_separator = |(at, found): &(usize, &str)| *found != " " || follows_option(*at);
    let mut separators =
        line.match_indices(['=', ':', ' ']).filter(is_separator).map(|(at, _)| at + 1);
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
    let is_uuid = |run: &str| run.len() >= 36 && run.contains('-');
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
        || word.split(|c: char| !c.is_ascii_hexdigit() && c != '-').any(is_uuid)
        || ["sk-", "xox", "ghp_", "AIza", "hf_"].iter().any(|start| word.starts_with(start))
        || (word.contains("://") && word.contains('@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_yaml_puts_it() {
        for text in [
            "DB_PASS: hunter2\n",
            "args:\n  - --token\n  - hunter2\n",
            "command: serve --token hunter2\n",
            "api_key: >-\n  hunter2\n",
            "api_keys:\n- hunter2\n",
            "GH_PAT: hunter2\nDB_PW: hunter2\n",
            "run: curl -u bob:hunter2\n",
            "run: |\n  serve --password \\\n    hunter2\n",
            "url: https://hunter2.example/123e4567-e89b-12d3-a456-426614174000/sse\n",
        ] {
            let shown = unified("config.yaml", "", &format!("{text}model: large\n")).join("\n");
            assert!(!shown.contains("hunter2") && shown.ends_with("+model: large"), "{shown}");
        }
    }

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
