//! The `unicode61` and `trigram` tokenizers with their default options.
//!
//! There are no Unicode tables here. What a character folds to is learned from SQLite itself, so
//! the two cannot drift apart.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use super::mix;

/// SQLite cuts longer tokens to this many bytes.
const LONGEST_TOKEN: usize = 32_768;
/// Characters are learned this many at a time.
const BLOCK: u32 = 128;
const REPLACEMENT: u32 = 0xfffd;

/// How text is cut into tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Runs of letters and digits, folded and without diacritics: `unicode61`.
    Words,
    /// Every three characters, folded.
    Trigrams,
}

/// SQLite's own tokenizer for one scheme.
pub trait Oracle {
    /// Why it could not answer.
    type Error;

    /// The tokens of `text`, in order.
    fn tokens(&mut self, text: &str) -> Result<Vec<Vec<u8>>, Self::Error>;
}

/// One token.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    /// A short token itself, since none holds a NUL; or the hash of a long one, with the top bit set.
    pub(super) key: u64,
    /// The token if it is long, else empty.
    pub(super) long: &'a [u8],
}

impl<'a> Token<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let pack = |bytes: &[u8]| bytes.iter().fold(0, |key, byte| key << 8 | u64::from(*byte));
        let Some(last) = bytes.last_chunk::<8>() else { return Self::short(pack(bytes)) };
        let words = bytes.as_chunks::<8>().0.iter().chain([last]);
        let hash =
            words.fold(bytes.len() as u64, |hash, word| mix(hash ^ u64::from_le_bytes(*word)));
        Self { key: hash | 1 << 63, long: bytes }
    }

    #[inline]
    fn short(key: u64) -> Self {
        Self { key, long: &[] }
    }

    pub(super) fn append_to(self, out: &mut Vec<u8>) {
        if self.long.is_empty() {
            out.extend_from_slice(&self.key.to_be_bytes()[self.key.leading_zeros() as usize / 8..]);
        }
        out.extend_from_slice(self.long);
    }
}

/// What one character does in a token.
#[derive(Clone, Copy, Default)]
struct Glyph {
    folded: [u8; 4],
    length: u8,
    starts_word: bool,
    continues_word: bool,
}

impl Glyph {
    fn new(folded: &[u8], starts_word: bool) -> Self {
        let (mut glyph, length) = (Self::default(), folded.len().min(4));
        glyph.folded[..length].copy_from_slice(&folded[..length]);
        Self { length: length as u8, starts_word, continues_word: true, ..glyph }
    }

    fn bytes(&self) -> &[u8] {
        &self.folded[..self.length.into()]
    }
}

/// An ASCII letter or digit in lower case, and 0 for every other byte.
const WORD_BYTES: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte < 128 {
        if byte.is_ascii_alphanumeric() {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

/// Cuts text exactly as SQLite does, whatever bytes it holds.
pub struct Tokenizer<O> {
    scheme: Scheme,
    oracle: O,
    /// By block; empty until learned.
    glyphs: Vec<Vec<Glyph>>,
    word: Vec<u8>,
}

impl<O: Oracle> Tokenizer<O> {
    /// `oracle` must follow the same scheme.
    pub fn new(scheme: Scheme, oracle: O) -> Self {
        let glyphs = vec![Vec::new(); (u32::from(char::MAX) / BLOCK + 1) as usize];
        Self { scheme, oracle, glyphs, word: Vec::new() }
    }

    #[inline]
    pub(super) fn run(&mut self, text: &[u8], emit: impl FnMut(Token<'_>)) -> Result<(), O::Error> {
        match self.scheme {
            Scheme::Words => self.words(text, emit),
            Scheme::Trigrams => self.trigrams(text, emit),
        }
    }

    fn words(&mut self, text: &[u8], mut emit: impl FnMut(Token<'_>)) -> Result<(), O::Error> {
        let (mut at, mut word) = (0, core::mem::take(&mut self.word));
        let folded = |at: usize| text.get(at).map_or(0, |byte| WORD_BYTES[usize::from(*byte)]);
        while let Some(&first) = text.get(at) {
            if first.is_ascii() && folded(at) == 0 {
                at += 1;
                continue;
            }
            let (start, mut key) = (at, 0_u64);
            while folded(at) != 0 {
                (key, at) = (key << 8 | u64::from(folded(at)), at + 1);
            }
            if at - start < 8 && text.get(at).is_none_or(u8::is_ascii) {
                emit(Token::short(key));
                continue;
            }
            word.clear();
            word.extend(text[start..at].iter().map(u8::to_ascii_lowercase));
            let mut started = at > start;
            while let Some(byte) = text.get(at) {
                if byte.is_ascii() {
                    if folded(at) == 0 || !started {
                        break;
                    }
                    word.push(folded(at));
                    at += 1;
                    continue;
                }
                let glyph = self.next_glyph(text, &mut at)?;
                if !if started { glyph.continues_word } else { glyph.starts_word } {
                    break;
                }
                started = true;
                word.extend_from_slice(glyph.bytes());
            }
            if started {
                emit(Token::new(&word[..word.len().min(LONGEST_TOKEN)]));
            }
        }
        self.word = word;
        Ok(())
    }

    fn trigrams(&mut self, text: &[u8], mut emit: impl FnMut(Token<'_>)) -> Result<(), O::Error> {
        // The last bytes seen, and in the low three bytes of `lengths` the last characters' lengths.
        let (mut at, mut window, mut lengths) = (0, 0_u128, 0_u32);
        while let Some(&byte) = text.get(at) {
            if byte.is_ascii() {
                at += 1;
                if byte == 0 {
                    continue;
                }
                window = window << 8 | u128::from(byte.to_ascii_lowercase());
                lengths = lengths << 8 | 1;
                if lengths & 0xff_ffff == 0x01_0101 {
                    emit(Token::short(window as u64 & 0xff_ffff));
                    continue;
                }
            } else {
                let glyph = self.next_glyph(text, &mut at)?;
                window =
                    glyph.bytes().iter().fold(window, |all, byte| all << 8 | u128::from(*byte));
                lengths = lengths << 8 | u32::from(glyph.length);
            }
            if let [_, first @ 1..=4, second, third] = lengths.to_be_bytes() {
                emit(Token::new(&window.to_be_bytes()[usize::from(16 - first - second - third)..]));
            }
        }
        Ok(())
    }

    /// Decodes one character outside ASCII as leniently as SQLite does, and steps past it.
    fn next_glyph(&mut self, text: &[u8], at: &mut usize) -> Result<Glyph, O::Error> {
        let lead = text[*at];
        let mut code = u32::from(lead);
        *at += 1;
        if lead >= 0xc0 {
            code &= 0x7f_u32 >> lead.leading_ones();
            while let Some(byte) = text.get(*at).filter(|byte| **byte & 0xc0 == 0x80) {
                (code, *at) = (code << 6 | u32::from(byte & 0x3f), *at + 1);
            }
            if code < 0x80 || code & !0x7ff == 0xd800 {
                code = REPLACEMENT;
            }
        }
        let block = (code / BLOCK) as usize;
        if self.glyphs.get(block).is_some_and(Vec::is_empty) {
            self.glyphs[block] = self.learn(code / BLOCK * BLOCK)?;
        }
        Ok(match self.glyphs.get(block) {
            Some(glyphs) => glyphs[(code % BLOCK) as usize],
            // Past the end of Unicode everything is a letter, and is written as four bytes.
            None => {
                let six = |shift: u32| 0x80 | (code >> shift & 0x3f) as u8;
                Glyph::new(&[0xf0 | (code >> 18 & 7) as u8, six(12), six(6), six(0)], true)
            }
        })
    }

    #[cold]
    fn learn(&mut self, first: u32) -> Result<Vec<Glyph>, O::Error> {
        let mut probe = String::new();
        for character in (first..first + BLOCK).filter_map(char::from_u32) {
            match self.scheme {
                Scheme::Words => probe.extend(['0', character, '0', ' ', character, '1', ' ']),
                Scheme::Trigrams => probe.extend([character, '0', '0']),
            }
        }
        let tokens = self.oracle.tokens(&probe)?;
        let mut tokens = tokens.iter().map(Vec::as_slice);
        let mut next = |skip| tokens.nth(skip).unwrap_or_default();
        let learned = (0..BLOCK).map(|index| match self.scheme {
            Scheme::Trigrams => {
                let token = next(if index == 0 { 0 } else { 2 });
                Glyph::new(token.strip_suffix(b"00").unwrap_or_default(), true)
            }
            Scheme::Words => match next(0) {
                [b'0', folded @ .., b'0'] => Glyph::new(folded, next(0) != b"1"),
                _ => {
                    // It split the first probe in two, and vanished from the second.
                    next(1);
                    Glyph::default()
                }
            },
        });
        Ok(learned.collect())
    }
}
