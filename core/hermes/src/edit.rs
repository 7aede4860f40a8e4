//! Changing some bytes of a text, and no others.

use std::ops::Range;

/// A range of a text, and what takes its place.
pub type Edit = (Range<usize>, String);

/// `text` with each range replaced. A range that overlaps an earlier one is passed over.
pub fn splice(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut spliced, mut done) = (String::with_capacity(text.len() + 32), 0);
    for (range, new) in edits {
        if let Some(kept) =
            text.get(done..range.start).filter(|_| text.get(range.clone()).is_some())
        {
            spliced.extend([kept, &new]);
            done = range.end;
        }
    }
    spliced + &text[done..]
}
