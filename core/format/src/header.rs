//! The first hundred bytes of a database, and what can be known when they are gone.

use alloc::vec;
use alloc::vec::Vec;

use crate::page::Page;
use crate::{Bytes, Encoding, be16, be32};

/// The length of the header.
pub const LENGTH: usize = 100;

const MAGIC: &[u8; 16] = b"SQLite format 3\0";
const PAYLOAD_FRACTIONS: [u8; 3] = [64, 32, 32];
const LOCK_BYTE: u64 = 1 << 30;

/// How a file is cut into pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    page_size: usize,
    reserved: u8,
}

impl Geometry {
    /// `None` unless SQLite allows this page size with so many bytes reserved on each page.
    pub fn new(page_size: usize, reserved: u8) -> Option<Self> {
        let allowed = page_size.is_power_of_two() && (512..=65_536).contains(&page_size);
        (allowed && page_size - usize::from(reserved) >= 480)
            .then_some(Self { page_size, reserved })
    }

    /// The bytes in a page.
    pub fn page_size(self) -> usize {
        self.page_size
    }

    /// The bytes of a page that hold data.
    pub fn usable(self) -> usize {
        self.page_size - usize::from(self.reserved)
    }

    /// Where a page starts in the file.
    pub fn offset(self, page: u32) -> u64 {
        u64::from(page.saturating_sub(1)) * self.page_size as u64
    }

    /// The page that holds the lock bytes, and so no data.
    pub fn lock_page(self) -> u32 {
        (LOCK_BYTE / self.page_size as u64) as u32 + 1
    }

    /// The pointer-map pages of an auto-vacuum file of `count` pages.
    pub fn pointer_maps(self, count: u32) -> impl Iterator<Item = u32> {
        let maps = (2..=count).step_by(self.usable() / 5 + 1);
        maps.map(move |page| page + u32::from(page == self.lock_page()))
    }

    /// Finds the geometry under which most of a sample of the file's pages add up exactly.
    ///
    /// `claimed`, the word of a header or a WAL, wins a tie.
    pub fn infer<B: Bytes>(file: &B, claimed: Option<Self>) -> Result<Option<Self>, B::Error> {
        let mut best = (0, claimed);
        let mut candidates = Vec::from_iter(claimed);
        for plain in (9..=16).filter_map(|power| Self::new(1 << power, 0)) {
            candidates.push(plain.with_likeliest_reserve(file)?);
        }
        for geometry in candidates {
            let mut sound = 0;
            geometry.sample(file, |page| sound += u32::from(page.adds_up()))?;
            if sound > best.0 {
                best = (sound, Some(geometry));
            }
        }
        Ok(best.1)
    }

    /// A page's content ends where its reserved bytes begin, so each page has a vote.
    fn with_likeliest_reserve<B: Bytes>(self, file: &B) -> Result<Self, B::Error> {
        let mut votes = [0_u32; 256];
        self.sample(file, |page| {
            let reserved = page.content_end().and_then(|end| self.page_size.checked_sub(end));
            if let Some(count) = reserved.and_then(|reserved| votes.get_mut(reserved)) {
                *count += 1;
            }
        })?;
        let likeliest = (0..=u8::MAX).rev().max_by_key(|reserved| votes[usize::from(*reserved)]);
        Ok(likeliest.and_then(|reserved| Self::new(self.page_size, reserved)).unwrap_or(self))
    }

    /// Visits the b-tree pages among the first of the file and among others spread over the rest.
    fn sample<B: Bytes>(self, file: &B, mut visit: impl FnMut(Page<'_>)) -> Result<(), B::Error> {
        const SAMPLE: u64 = 256;
        let count = (file.size() / self.page_size as u64).min(u32::MAX.into());
        let spread = (SAMPLE + 1..=count).step_by((count / SAMPLE) as usize | 1);
        let mut buffer = vec![0; self.page_size];
        for number in (1..=count.min(SAMPLE)).chain(spread) {
            file.read_at(self.offset(number as u32), &mut buffer)?;
            Page::parse(number as u32, &buffer, self).into_iter().for_each(&mut visit);
        }
        Ok(())
    }
}

/// What a file's first bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// A header that SQLite accepts.
    Sound(Header),
    /// SQLite's magic string, then something that it refuses.
    Garbled,
    /// Nothing, or nothing but zeros.
    Blank,
    /// Anything else.
    Foreign,
}

impl Opening {
    /// Classifies the start of a file.
    pub fn of(bytes: &[u8]) -> Self {
        match Header::parse(bytes) {
            Some(header) => Self::Sound(header),
            None if bytes.starts_with(MAGIC) => Self::Garbled,
            None if bytes.iter().take(LENGTH).all(|byte| *byte == 0) => Self::Blank,
            None => Self::Foreign,
        }
    }
}

/// The fields of a header that matter to a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// How the file is cut into pages.
    pub geometry: Geometry,
    /// Whether the database is in WAL mode.
    pub wal: bool,
    /// The length of the database in pages, if the header's figure is current.
    pub page_count: Option<u32>,
    /// The first freelist trunk page, or 0.
    pub first_trunk: u32,
    /// The number of free pages, trunks included.
    pub free_count: u32,
    /// Changes whenever the schema does.
    pub schema_cookie: u32,
    /// The largest root page if the file has pointer maps (auto-vacuum), else 0.
    pub largest_root: u32,
    /// Whether auto-vacuum waits to be asked.
    pub incremental_vacuum: bool,
    /// Whether text is UTF-8 rather than UTF-16.
    pub utf8: bool,
    /// `PRAGMA user_version`.
    pub user_version: u32,
    /// `PRAGMA application_id`.
    pub application_id: u32,
}

impl Header {
    /// The header of a WAL database about which nothing else is known.
    pub fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            wal: true,
            page_count: None,
            first_trunk: 0,
            free_count: 0,
            schema_cookie: 1,
            largest_root: 0,
            incremental_vacuum: false,
            utf8: true,
            user_version: 0,
            application_id: 0,
        }
    }

    /// Reads a header with which SQLite would read, write and attach the file.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; LENGTH] = bytes.first_chunk()?;
        let versions = bytes[18..20].iter().all(|version| *version <= 2);
        if !bytes.starts_with(MAGIC) || !versions || bytes[21..24] != PAYLOAD_FRACTIONS {
            return None;
        }
        let page_size = be16(bytes, 16).map(|size| if size == 1 { 65_536 } else { size })?;
        let current = be32(bytes, 24) == be32(bytes, 92);
        Some(Self {
            wal: bytes[19] == 2,
            page_count: be32(bytes, 28).filter(|count| current && *count != 0),
            ..Self::tail(bytes, Geometry::new(page_size, bytes[20])?)?
        })
    }

    /// Reads bytes 32 to 100, if they have outlived the start of the header.
    pub fn remains(bytes: &[u8], geometry: Geometry) -> Option<Self> {
        let expansion_is_blank = bytes.get(72..92)?.iter().all(|byte| *byte == 0);
        let is_as_written = matches!(be32(bytes, 44)?, 1..=4) && be32(bytes, 56)? <= 3;
        let header = Self::tail(bytes, geometry).filter(|_| expansion_is_blank && is_as_written)?;
        Some(Self { wal: bytes[18..20] != [1, 1], ..header })
    }

    fn tail(bytes: &[u8], geometry: Geometry) -> Option<Self> {
        // SQLite looks at only the lowest bits of these two numbers.
        let (schema_format, encoding) = (*bytes.get(47)?, bytes.get(59)? & 3);
        // An encoding that is set and names none opens, but cannot be attached.
        (schema_format <= 4 && (encoding != 0 || be32(bytes, 56)? == 0)).then_some(Self {
            first_trunk: be32(bytes, 32)?,
            free_count: be32(bytes, 36)?,
            schema_cookie: be32(bytes, 40)?,
            largest_root: be32(bytes, 52)?,
            utf8: encoding <= 1,
            user_version: be32(bytes, 60)?,
            incremental_vacuum: be32(bytes, 64)? != 0,
            application_id: be32(bytes, 68)?,
            ..Self::new(geometry)
        })
    }

    /// The header as bytes; `None` for UTF-16, whose byte order is not kept.
    pub fn encode(&self) -> Option<[u8; LENGTH]> {
        self.utf8.then(|| self.encode_for(Encoding::Utf8))
    }

    /// The header of a file with this encoding, as bytes.
    pub fn encode_for(&self, encoding: Encoding) -> [u8; LENGTH] {
        let mut bytes = [0; LENGTH];
        bytes[..16].copy_from_slice(MAGIC);
        let page_size = u16::try_from(self.geometry.page_size).unwrap_or(1);
        bytes[16..18].copy_from_slice(&page_size.to_be_bytes());
        bytes[18..20].fill(1 + u8::from(self.wal));
        bytes[20] = self.geometry.reserved;
        bytes[21..24].copy_from_slice(&PAYLOAD_FRACTIONS);
        let (change_counter, schema_format) = (1, 4);
        for (at, value) in [
            (24, change_counter),
            (28, self.page_count.unwrap_or(0)),
            (32, self.first_trunk),
            (36, self.free_count),
            (40, self.schema_cookie),
            (44, schema_format),
            (52, self.largest_root),
            (56, encoding as u32),
            (60, self.user_version),
            (64, self.incremental_vacuum.into()),
            (68, self.application_id),
            (92, change_counter),
        ] {
            bytes[at..at + 4].copy_from_slice(&u32::to_be_bytes(value));
        }
        bytes
    }
}

/// Whether page 2, given its first bytes, is a pointer map: its first entry is then a root page's.
pub fn is_pointer_map(second_page: &[u8]) -> bool {
    second_page.starts_with(&[1, 0, 0, 0, 0])
}

/// Whether a header is of a schema format before 4, in which SQLite ignores `DESC` in an index.
pub fn is_legacy(header: &[u8]) -> bool {
    matches!(be32(header, 44), Some(1..=3))
}
