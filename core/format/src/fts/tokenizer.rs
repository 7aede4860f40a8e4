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

/// Letters and digits differ from their lower case at most in this bit.
const LOWER_CASE: u64 = 0x2020_2020_2020_2020;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

/// A bit for each byte that may be part of a word: ASCII letters and digits, and all that is not ASCII.
#[inline]
fn word_bits(block: &[u8; 64]) -> u64 {
    let flags = block.map(|byte| u8::from(byte.is_ascii_alphanumeric() | !byte.is_ascii()));
    // The product gathers eight flags in its top byte.
    let gather =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | gather(flags))
}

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

    /// Finds the ends of words 64 bytes at a time: a branch for each byte would often be mispredicted.
    fn words(&mut self, text: &[u8], mut emit: impl FnMut(Token<'_>)) -> Result<(), O::Error> {
        let ((blocks, tail), mut last) = (text.as_chunks::<64>(), [0; 64]);
        last[..tail.len()].copy_from_slice(tail);
        let (mut start, mut inside) = (0, false);
        for (base, block) in (0..).step_by(64).zip(blocks.iter().chain([&last])) {
            let bits = word_bits(block);
            let mut edges = bits ^ (bits << 1 | u64::from(inside));
            while edges != 0 {
                let at = base + edges.trailing_zeros() as usize;
                (edges, inside) = (edges & (edges - 1), !inside);
                if inside {
                    start = at;
                } else if let (spare @ 1.., Some(bytes)) =
                    (8_usize.saturating_sub(at - start), text[start..].first_chunk())
                    && let key = (u64::from_be_bytes(*bytes) | LOWER_CASE) >> (8 * spare)
                    && key & HIGH_BITS == 0
                {
                    emit(Token::short(key));
                } else {
                    self.unusual_words(&text[start..at], &mut emit)?;
                }
            }
        }
        Ok(())
    }

    /// Cuts a stretch in which every ASCII character is a letter or a digit.
    #[inline(never)]
    fn unusual_words(
        &mut self,
        text: &[u8],
        emit: &mut impl FnMut(Token<'_>),
    ) -> Result<(), O::Error> {
        let mut end_word = |word: &[u8]| emit(Token::new(&word[..word.len().min(LONGEST_TOKEN)]));
        self.word.clear();
        if text.is_ascii() {
            self.word.extend(text.iter().map(|byte| byte | LOWER_CASE as u8));
            end_word(&self.word);
            return Ok(());
        }
        let (mut at, mut started) = (0, false);
        while let Some(byte) = text.get(at) {
            let glyph = if byte.is_ascii() {
                at += 1;
                Glyph::new(&[byte.to_ascii_lowercase()], true)
            } else {
                self.next_glyph(text, &mut at)?
            };
            if glyph.starts_word || (started && glyph.continues_word) {
                self.word.extend_from_slice(glyph.bytes());
                started = true;
            } else if core::mem::take(&mut started) {
                end_word(&self.word);
                self.word.clear();
            }
        }
        if started {
            end_word(&self.word);
        }
        Ok(())
    }

    fn trigrams(&mut self, text: &[u8], mut emit: impl FnMut(Token<'_>)) -> Result<(), O::Error> {
        // The last bytes seen, and in the low three bytes of `lengths` the last characters' lengths.
        let (mut at, mut window, mut lengths) = (0, 0_u128, 0_u32);
        while let Some(&byte) = text.get(at) {
            if lengths & 0xff_ffff == 0x01_0101 && (1..0x80).contains(&byte) {
                let mut key = window as u64;
                for byte in text[at..].iter().take_while(|byte| (1..0x80).contains(*byte)) {
                    key = (key << 8 | u64::from(byte.to_ascii_lowercase())) & 0xff_ffff;
                    emit(Token::short(key));
                    at += 1;
                }
                window = key.into();
                continue;
            }
            if byte.is_ascii() {
                at += 1;
                if byte == 0 {
                    continue;
                }
                window = window << 8 | u128::from(byte.to_ascii_lowercase());
                lengths = lengths << 8 | 1;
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
