//! Just enough of SQL's words to read the statements of a schema. SQLite does the parsing.

use alloc::string::String;
use alloc::vec::Vec;

/// SQLite's white space has the vertical tab, which Rust's ASCII white space lacks.
pub(crate) const SPACE: [char; 6] = [' ', '\t', '\n', '\x0b', '\x0c', '\r'];
const QUOTES: [(&str, &str); 4] = [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]")];

/// A word, a quoted text or one other character.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    text: &'a str,
    start: usize,
    /// How many brackets are around it.
    pub(crate) depth: usize,
}

impl Token<'_> {
    pub(crate) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// All but spaces and comments.
pub(crate) fn tokens(sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let through = |from: usize, end: &str| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
        let (length, counts) = match first {
            '-' if rest.starts_with("--") => (through(2, "\n"), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '[' => (through(1, "]"), true),
            '\'' | '"' | '`' => {
                // A quote that is doubled stands for itself.
                let mut length = through(1, &rest[..1]);
                while rest[length..].starts_with(first) {
                    length = through(length + 1, &rest[..1]);
                }
                (length, true)
            }
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (1, !SPACE.contains(&first)),
        };
        depth = depth.saturating_sub(usize::from(first == ')'));
        tokens.extend(counts.then(|| Token { text: &rest[..length], start, depth }));
        depth += usize::from(first == '(');
        start += length;
    }
    tokens
}

/// The name that a word or a quoted text stands for.
pub(crate) fn unquote(text: &str) -> String {
    let text = text.trim_matches(SPACE);
    let inside = |(open, close): (&str, &str)| {
        Some(text.strip_prefix(open)?.strip_suffix(close)?.replace(&close.repeat(2), close))
    };
    QUOTES.into_iter().find_map(inside).unwrap_or(text.into())
}

/// The items between the bracket with which `tokens` begin and the one that closes it.
fn items<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    let depth = tokens.first().map_or(0, |open| open.depth) + 1;
    let inner = tokens.get(1..).unwrap_or_default();
    let inner = &inner[..inner.iter().take_while(|token| token.depth >= depth).count()];
    inner.split(move |token| token.depth == depth && token.is(",")).filter(|item| !item.is_empty())
}

/// Every collation that a statement names.
pub fn collations(sql: &str) -> Vec<String> {
    let tokens = tokens(sql);
    tokens
        .windows(2)
        .filter(|pair| pair[0].is("COLLATE"))
        .map(|pair| unquote(pair[1].text))
        .collect()
}

/// Whatever a statement may call, with the number of arguments. Names of tables and types that
/// have a bracket after them are among these.
pub fn calls(sql: &str) -> Vec<(String, usize)> {
    // For each bracket that is open: where its call is, if it is a call's.
    let (tokens, mut calls, mut open) = (tokens(sql), Vec::<(String, usize)>::new(), Vec::new());
    for (before, token) in tokens.iter().zip(tokens.iter().skip(1)) {
        if token.is("REGEXP") || token.is("MATCH") {
            calls.push((token.text.to_ascii_lowercase(), 2));
        } else if token.is("(") {
            open.push(calls.len());
            calls.push((unquote(before.text), 0));
        } else if let Some(call) = open.last().and_then(|at| calls.get_mut(*at))
            && (token.is(",") || (token.is(")") && !before.is("(")))
        {
            call.1 += 1;
        }
        if token.is(")") {
            open.pop();
        }
    }
    calls
}

/// The module of a virtual table, in lower case, and its arguments as they are written.
pub fn module(sql: &str) -> Option<(String, Vec<&str>)> {
    let tokens = tokens(sql);
    let using = tokens.iter().position(|token| token.is("USING"));
    let using = using.filter(|_| tokens.get(1).is_some_and(|token| token.is("VIRTUAL")))?;
    let name = unquote(tokens.get(using + 1)?.text).to_ascii_lowercase();
    let span = |item: &[Token<'_>]| &sql[item[0].start..item[item.len() - 1].end()];
    Some((name, items(&tokens[using + 2..]).map(span).collect()))
}

/// A `CREATE TABLE` that stores the same columns and computes none: one that is generated and
/// stored takes the value that it is given, and a virtual one is NULL.
pub fn without_generation(sql: &str) -> String {
    let tokens = tokens(sql);
    let open = tokens.iter().position(|token| token.is("(")).unwrap_or(tokens.len());
    let mut edits = Vec::new();
    for column in items(&tokens[open..]) {
        let own = Vec::from_iter(column.iter().filter(|token| token.depth == 1));
        let Some(at) = own.windows(3).position(|it| it[0].is("AS") && it[1].is("(")) else {
            continue;
        };
        if let Some(stored) = own.get(at + 3).filter(|token| token.is("STORED")) {
            let first = if at >= 2 && own[at - 1].is("ALWAYS") { at - 2 } else { at };
            edits.push((own[first].start, stored.end(), ""));
            continue;
        }
        edits.push((own[at + 1].start, own[at + 2].end(), "(NULL)"));
        let nots = own.windows(2).filter(|pair| pair[0].is("NOT") && pair[1].is("NULL"));
        edits.extend(nots.map(|pair| (pair[0].start, pair[0].end(), "")));
    }
    edits.sort_unstable();
    let (mut edited, mut done) = (String::new(), 0);
    for (start, end, new) in edits {
        edited.extend([sql.get(done..start).unwrap_or_default(), new]);
        done = end;
    }
    edited + &sql[done..]
}
