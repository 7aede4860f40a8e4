//! Reading YAML, and editing it in place so that comments, order and line ends stay as they were.
//!
//! Every edit is parsed again, and refused unless it changed exactly what it meant to.

mod edit;

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle, Span};

/// Why a text cannot be read or edited.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It does not parse, or has the wrong shape.
    #[error("not the YAML that was expected: {why}")]
    Invalid {
        /// What is wrong.
        why: String,
        /// The line with a no-break space, which is then the likely cause.
        no_break_space: Option<usize>,
    },
    /// It parses, and no edit of a few bytes has the wanted effect.
    #[error("its YAML is laid out in a way that we cannot edit")]
    Uneditable,
}

/// The result of reading or editing YAML.
pub type Result<T> = std::result::Result<T, Error>;

const DEEPEST: usize = 64;

/// A parsed document, with the place of each value in its text.
#[derive(Debug)]
pub struct Document<'a> {
    text: &'a str,
    root: Option<Node>,
}

#[derive(Clone, Debug)]
struct Node {
    span: Range<usize>,
    value: Value,
}

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// Never followed, so that nested aliases cannot multiply.
    Alias,
}

/// Nodes are equal when they mean the same, wherever they stand.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Node {
    fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    /// Calls `visit` on each node at `path`, in which `*` stands for every item of a list.
    fn each(&mut self, path: &[&str], visit: &mut impl FnMut(&mut Self)) {
        let Some((step, rest)) = path.split_first() else { return visit(self) };
        match &mut self.value {
            Value::List(items) if *step == "*" => {
                items.iter_mut().for_each(|item| item.each(rest, visit));
            }
            Value::Map(entries) => (entries.iter_mut())
                .filter(|(key, _)| key.text() == Some(step))
                .for_each(|(_, value)| value.each(rest, visit)),
            _ => {}
        }
    }
}

impl<'a> Document<'a> {
    /// Parses one document. `text` has no byte-order mark.
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut offsets = Offsets::new(text);
        let mut open: Vec<(usize, Vec<Node>)> = Vec::new();
        let mut root = None;
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| unparsable(text, error))?;
            let span = offsets.of(span);
            let node = match event {
                Event::Scalar(value, style, ..) => scalar(text, span, &value, style),
                Event::Alias(_) => Node { span, value: Value::Alias },
                Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == DEEPEST => {
                    return Err(invalid(format!("it nests deeper than {DEEPEST}")));
                }
                Event::SequenceStart(..) | Event::MappingStart(..) => {
                    open.push((span.start, Vec::new()));
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let (start, items) = open.pop().unwrap_or_default();
                    let value = if event == Event::SequenceEnd {
                        Value::List(items)
                    } else {
                        let mut items = items.into_iter();
                        Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
                    };
                    Node { span: start..span.start.max(start), value }
                }
                _ => continue,
            };
            match open.last_mut() {
                Some((_, items)) => items.push(node),
                None if root.is_none() => root = Some(node),
                None => return Err(invalid("it holds more than one document")),
            }
        }
        Ok(Self { text, root: root.filter(|root| root.value != Value::Null) })
    }

    /// The texts at `path`, such as `["previous_names", "*"]`.
    pub fn texts(&self, path: &[&str]) -> Vec<String> {
        let mut found = Vec::new();
        if let Some(mut root) = self.root.clone() {
            root.each(path, &mut |node| found.extend(node.text().map(String::from)));
        }
        found
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Invalid { why: why.to_string(), no_break_space: None }
}

/// Text copied from a web page looks right, and the parser may blame a later line.
fn unparsable(text: &str, why: impl std::fmt::Display) -> Error {
    let is_pasted = |line: &str| line.contains(":\u{a0}") || line.starts_with('\u{a0}');
    let no_break_space = text.lines().position(is_pasted).map(|at| at + 1);
    Error::Invalid { why: why.to_string(), no_break_space }
}

/// A scalar whose span covers the value alone; the parser's may run on over a comment.
fn scalar(text: &str, span: Range<usize>, value: &str, style: ScalarStyle) -> Node {
    let written = text.get(span.clone()).unwrap_or_default();
    let length = match style {
        ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => quoted_length(written),
        _ => written.trim_end().len(),
    };
    let is_null = style == ScalarStyle::Plain && ["", "~", "null", "Null", "NULL"].contains(&value);
    let value = if is_null { Value::Null } else { Value::Text(value.into()) };
    Node { span: span.start..span.start + length, value }
}

fn quoted_length(written: &str) -> usize {
    let bytes = written.as_bytes();
    let mut at = 1;
    while let Some(rest) = bytes.get(at..).filter(|rest| !rest.is_empty()) {
        match (bytes[0], rest) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => at += 2,
            (quote, [byte, ..]) if *byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    written.len()
}

/// Turns the parser's lines and columns into byte offsets, in one pass over each line.
struct Offsets<'a> {
    text: &'a str,
    lines: Vec<usize>,
    /// The line, column and offset that were last asked for.
    last: (usize, usize, usize),
}

impl<'a> Offsets<'a> {
    fn new(text: &'a str) -> Self {
        let breaks = text.match_indices(['\n', '\r']).map(|(at, _)| at + 1);
        let starts = breaks.filter(|&next| !text[next - 1..].starts_with("\r\n"));
        Self { text, lines: [0, 0].into_iter().chain(starts).collect(), last: (0, 0, 0) }
    }

    fn of(&mut self, span: Span) -> Range<usize> {
        let [start, end] = [span.start, span.end].map(|mark| self.at(mark.line(), mark.col()));
        start..end.max(start)
    }

    fn at(&mut self, line: usize, column: usize) -> usize {
        let (known_column, known) = match self.last {
            (last, known_column, known) if last == line => (known_column, known),
            _ => (0, self.lines.get(line).copied().unwrap_or(self.text.len())),
        };
        let offset = match column.checked_sub(known_column) {
            Some(ahead) => {
                known + self.text[known..].chars().take(ahead).map(char::len_utf8).sum::<usize>()
            }
            None => {
                let behind = self.text[..known].chars().rev().take(known_column - column);
                known - behind.map(char::len_utf8).sum::<usize>()
            }
        };
        self.last = (line, column, offset);
        offset
    }
}
