//! How a file keeps its text.

use alloc::string::String;

use crate::be32;

/// One of SQLite's three encodings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8.
    #[default]
    Utf8 = 1,
    /// UTF-16, low byte first.
    Utf16Le = 2,
    /// UTF-16, high byte first.
    Utf16Be = 3,
}

impl Encoding {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Utf8, Self::Utf16Le, Self::Utf16Be];

    /// The one that a header names.
    pub fn of_header(header: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|encoding| be32(header, 56).map(|it| it & 3) == Some(*encoding as u32))
    }

    /// The likeliest for these texts. In UTF-16 every length is even, and ASCII has a zero beside it.
    pub fn guess<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let (mut odd, mut even, mut zeros) = (0_u64, 0_u64, [0_u64; 2]);
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            *if text.len() % 2 == 1 { &mut odd } else { &mut even } += 1;
            for (at, _) in text.iter().enumerate().filter(|(_, byte)| **byte == 0) {
                zeros[at % 2] += 1;
            }
        }
        match zeros {
            [first, second] if odd * 16 > even || (first + second) * 4 <= even => Self::Utf8,
            [first, second] if first > second => Self::Utf16Be,
            _ => Self::Utf16Le,
        }
    }

    /// Its name in `PRAGMA encoding`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16Le => "UTF-16le",
            Self::Utf16Be => "UTF-16be",
        }
    }

    /// The text, with what is not valid replaced.
    pub fn decode(self, bytes: &[u8]) -> String {
        let unit = match self {
            Self::Utf8 => return String::from_utf8_lossy(bytes).into(),
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }

    /// Text whose end is lost, less the bytes of a last character that is not whole.
    pub fn whole_characters(self, text: &[u8]) -> &[u8] {
        let broken_end = match self {
            Self::Utf8 => text.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()),
            _ => text.len() % 2,
        };
        &text[..text.len() - broken_end]
    }
}
