//! The edits. Each returns the new text.

use std::fmt::Write;

use super::{Document, Error, Node, Result, Value, invalid};
use crate::edit::{Edit, splice};

impl Document<'_> {
    /// Replaces each text at `path` for which `change` has a new one.
    pub fn rewrite(
        &self,
        path: &[&str],
        mut change: impl FnMut(&str) -> Option<String>,
    ) -> Result<String> {
        let (mut expected, mut edits) = (self.root.clone(), Vec::new());
        if let Some(root) = &mut expected {
            root.each(path, &mut |node| {
                if let Some(new) = node.text().and_then(&mut change) {
                    edits.push((node.span.clone(), self.spell_like(node, &new)));
                    node.value = Value::Text(new);
                }
            });
        }
        self.checked(edits, expected)
    }

    /// Sets a top-level key to a text, or with `None` removes it.
    pub fn set(&self, key: &str, text: Option<&str>) -> Result<String> {
        let mut entries = self.entries()?;
        let index = entries.iter().rposition(|(name, _)| name.text() == Some(key));
        let edit = match (index, text) {
            (None, None) => return Ok(self.text.into()),
            (None, Some(text)) => {
                let edit = self.new_entry(key, &spell(text));
                entries.push((node(key), node(text)));
                edit
            }
            (Some(index), Some(text)) => {
                let edit = self.new_value(&entries[index], &spell(text));
                entries[index].1 = node(text);
                edit
            }
            (Some(index), None) => {
                let (name, value) = entries.remove(index);
                let last = if value.value == Value::Null { name.span.end } else { value.span.end };
                (self.line_start(name.span.start)..self.next_line(last), String::new())
            }
        };
        self.checked(vec![edit], map(entries))
    }

    /// Adds a text to the end of the list under a top-level key, making the list if need be.
    pub fn push(&self, key: &str, text: &str) -> Result<String> {
        let mut entries = self.entries()?;
        let list = |items| Node { span: 0..0, value: Value::List(items) };
        let item = spell(text);
        let Some(index) = entries.iter().rposition(|(name, _)| name.text() == Some(key)) else {
            entries.push((node(key), list(vec![node(text)])));
            return self.checked(vec![self.new_entry(key, &format!("[{item}]"))], map(entries));
        };
        let value = &entries[index].1;
        let (edit, mut items) = match &value.value {
            Value::Null => (self.new_value(&entries[index], &format!("[{item}]")), Vec::new()),
            Value::List(items) => (self.new_item(value, items.last(), &item), items.clone()),
            _ => return Err(invalid(format!("{key} is not a list"))),
        };
        items.push(node(text));
        entries[index].1 = list(items);
        self.checked(vec![edit], map(entries))
    }

    fn entries(&self) -> Result<Vec<(Node, Node)>> {
        match self.root.as_ref().map(|root| &root.value) {
            None => Ok(Vec::new()),
            Some(Value::Map(entries)) => Ok(entries.clone()),
            Some(_) => Err(invalid("it is not a mapping")),
        }
    }

    fn new_entry(&self, key: &str, value: &str) -> Edit {
        let entry = format!("{}: {value}", spell(key));
        let Some(Node { span, value: Value::Map(entries) }) = &self.root else {
            return self.new_line(self.text.len(), &entry);
        };
        match (self.text[span.start..].starts_with('{'), entries.first().zip(entries.last())) {
            (true, Some((_, (_, last)))) if last.text().is_some() => {
                (last.span.end..last.span.end, format!(", {entry}"))
            }
            (true, Some(_)) => (span.end..span.end, format!(", {entry}")),
            (false, Some(((first, _), _))) => {
                let indent = &self.text[self.line_start(first.span.start)..first.span.start];
                self.new_line(self.text.len(), &format!("{indent}{entry}"))
            }
            (_, None) => {
                let close = self.text[span.start..].find('}').map_or(0, |at| at + 1);
                (span.start..span.start + close, entry)
            }
        }
    }

    fn new_value(&self, (key, old): &(Node, Node), value: &str) -> Edit {
        let colon = key.span.end + self.text[key.span.end..].find(':').map_or(0, |at| at + 1);
        let is_written = old.span.start >= colon && !old.span.is_empty();
        (colon..if is_written { old.span.end } else { colon }, format!(" {value}"))
    }

    fn new_item(&self, list: &Node, last: Option<&Node>, item: &str) -> Edit {
        let is_flow = self.text[list.span.start..].starts_with('[');
        match last {
            Some(last) if is_flow => (last.span.end..last.span.end, format!(", {item}")),
            Some(last) => {
                let dash = &self.text[self.line_start(last.span.start)..last.span.start];
                self.new_line(self.next_line(last.span.end), &format!("{dash}{item}"))
            }
            None => (list.span.end..list.span.end, item.into()),
        }
    }

    fn new_line(&self, at: usize, line: &str) -> Edit {
        let end = ["\r\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n");
        let unfinished = if at == 0 || self.text[..at].ends_with(['\n', '\r']) { "" } else { end };
        (at..at, format!("{unfinished}{line}{end}"))
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind(['\n', '\r']).map_or(0, |end| end + 1)
    }

    fn next_line(&self, at: usize) -> usize {
        let Some(end) = self.text[at..].find(['\n', '\r']) else { return self.text.len() };
        at + end + if self.text[at + end..].starts_with("\r\n") { 2 } else { 1 }
    }

    /// Keeps the old value's quotes, if the new one needs no escapes.
    fn spell_like(&self, old: &Node, text: &str) -> String {
        let spelled = spell(text);
        match self.text[old.span.start..].chars().next() {
            Some(quote @ ('"' | '\'')) if spelled == text => format!("{quote}{text}{quote}"),
            _ => spelled,
        }
    }

    fn checked(&self, edits: Vec<Edit>, expected: Option<Node>) -> Result<String> {
        let text = splice(self.text, edits);
        if Document::parse(&text).is_ok_and(|edited| edited.root == expected) {
            return Ok(text);
        }
        Err(Error::Uneditable)
    }
}

fn node(text: &str) -> Node {
    Node { span: 0..0, value: Value::Text(text.into()) }
}

fn map(entries: Vec<(Node, Node)>) -> Option<Node> {
    (!entries.is_empty()).then_some(Node { span: 0..0, value: Value::Map(entries) })
}

/// `text` as a scalar that YAML 1.1 and 1.2 both read back as the same text.
fn spell(text: &str) -> String {
    const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    if text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _-".contains(c))
        && !NOT_TEXT.contains(&text.to_lowercase().as_str())
    {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let unprintable =
            matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            _ if unprintable || c.is_control() => write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => write!(quoted, "{c}"),
        };
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn document(text: &str) -> Document<'_> {
        Document::parse(text).unwrap()
    }

    #[test]
    fn a_rewrite_keeps_comments_quotes_and_line_ends() {
        let text =
            "# é\r\nr:\r\n- p: 'old' # é old\r\n- {é: é, p: old}\r\n- p: older\r\np: old\r\n";
        let to = |new: &str| {
            document(text).rewrite(&["r", "*", "p"], |was| (was == "old").then(|| new.into()))
        };
        assert_eq!(
            to("new").unwrap(),
            "# é\r\nr:\r\n- p: 'new' # é old\r\n- {é: é, p: new}\r\n- p: older\r\np: old\r\n"
        );
        assert!(to("no").unwrap().contains("p: \"no\"}"));
    }

    #[test]
    fn setting_a_key_touches_only_its_value() {
        for (before, after) in [
            ("", "k: v\n"),
            ("# note", "# note\nk: v\n"),
            ("{}\n", "k: v\n"),
            ("{a: b}\n", "{a: b, k: v}\n"),
            ("a: b\r\n", "a: b\r\nk: v\r\n"),
            ("k: \"o\\\"ld\"  # why\na: b\n", "k: v  # why\na: b\n"),
            ("k: # why\na: b\n", "k: v # why\na: b\n"),
            ("k: null\n", "k: v\n"),
            ("k: two\n  lines\na: b\n", "k: v\na: b\n"),
            ("k: |\n  block\na: b\n", "k: v\na: b\n"),
        ] {
            assert_eq!(document(before).set("k", Some("v")).unwrap(), after, "{before:?}");
        }
        assert_eq!(document("# c\nk: v\na: b\n").set("k", None).unwrap(), "# c\na: b\n");
    }

    #[test]
    fn pushing_follows_the_style_of_the_list() {
        for (before, after) in [
            ("a: b\n", "a: b\nk: [v]\n"),
            ("k: []\n", "k: [v]\n"),
            ("k:\n", "k: [v]\n"),
            ("k: [u] # c\n", "k: [u, v] # c\n"),
            ("k:\n  - u # c\na: b\n", "k:\n  - u # c\n  - v\na: b\n"),
            ("k:\r- u\ra: b\r", "k:\r- u\r- v\ra: b\r"),
            ("k:\r\n- u\r\na: b", "k:\r\n- u\r\n- v\r\na: b"),
            ("k:\n- u", "k:\n- u\n- v\n"),
        ] {
            assert_eq!(document(before).push("k", "v").unwrap(), after, "{before:?}");
        }
    }

    #[test]
    fn what_is_not_one_shallow_mapping_is_refused() {
        assert!(document("- a\n").set("k", Some("v")).is_err());
        assert!(Document::parse("a: 1\n---\nb: 2\n").is_err());
        assert!(Document::parse(&"- ".repeat(100)).unwrap_err().to_string().contains("deeper"));
    }

    #[test]
    fn a_space_that_only_looks_like_one_is_named() {
        let error = Document::parse("a: 1\nb:\u{a0}2\nc: 3\n").unwrap_err();
        assert!(matches!(error, Error::Invalid { no_break_space: Some(2), .. }), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn any_text_reads_back_as_itself(text in any::<Vec<char>>()) {
            let text = String::from_iter(text);
            let edited = document("a: b\n").set("k", Some(&text)).unwrap();
            prop_assert_eq!(document(&edited).texts(&["k"]), [text]);
        }

        #[test]
        fn an_edit_of_anything_works_or_is_refused(text in "(k:|[-ké:#'\"{}\\[\\],&*|>?!~ \r\n]){0,14}") {
            let Ok(parsed) = Document::parse(&text) else { return Ok(()) };
            let _ = (parsed.set("k", None), parsed.push("k", "v"));
            if let Ok(edited) = parsed.set("k", Some("v")) {
                prop_assert_eq!(document(&edited).texts(&["k"]).pop(), Some("v".into()));
            }
        }
    }
}
