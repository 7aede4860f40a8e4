//! What the `trigram` tokenizer does at a NUL, which changed between releases of SQLite.

use alloc::borrow::Cow;

use crate::varint;

/// A way of indexing text that holds a NUL. A row must be taken out in the way that it went in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NulRule {
    /// It is passed over, as by SQLite 3.50.
    Skips,
    /// It ends the text, as in SQLite 3.47 and before.
    Stops,
    /// It is read as a space. An index that keeps its copy of the text so is right for any SQLite.
    Blanks,
}

impl NulRule {
    /// The text that a tokenizer which skips NULs is given, so as to follow this rule.
    pub fn apply(self, text: &[u8]) -> Cow<'_, [u8]> {
        if self == Self::Skips || !text.contains(&0) {
            return text.into();
        }
        if self == Self::Stops {
            return text.split(|byte| *byte == 0).next().unwrap_or(text).into();
        }
        text.iter().map(|byte| if *byte == 0 { b' ' } else { *byte }).collect()
    }

    /// Which of SQLite's two rules gave a row's columns these `sizes`, if only one would.
    pub fn of_row(texts: &[&[u8]], sizes: &[u8]) -> Option<Self> {
        if !texts.iter().any(|text| text.contains(&0)) {
            return None;
        }
        let fits = |rule: Self| {
            let mut rest = sizes;
            texts.iter().all(|text| varint::take(&mut rest) == Some(trigrams(&rule.apply(text))))
        };
        match (fits(Self::Skips), fits(Self::Stops)) {
            (true, false) => Some(Self::Skips),
            (false, true) => Some(Self::Stops),
            _ => None,
        }
    }
}

fn trigrams(text: &[u8]) -> u64 {
    let characters = text.iter().filter(|byte| **byte != 0 && **byte & 0xc0 != 0x80);
    characters.count().saturating_sub(2) as u64
}
