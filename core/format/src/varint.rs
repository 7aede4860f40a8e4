//! SQLite's variable-length integers: one to nine bytes, high bits first.

use alloc::vec::Vec;

/// The value at the start of `bytes`, and its length.
#[inline]
pub fn read(bytes: &[u8]) -> Option<(u64, usize)> {
    match *bytes {
        [a, ..] if a < 0x80 => Some((a.into(), 1)),
        [a, b, ..] if b < 0x80 => Some((u64::from(a & 0x7f) << 7 | u64::from(b), 2)),
        _ => read_long(bytes),
    }
}

fn read_long(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(8).enumerate() {
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some((value, index + 1));
        }
    }
    Some((value << 8 | u64::from(*bytes.get(8)?), 9))
}

/// Reads a value from the front of `bytes`, and steps past it.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (value, length) = read(bytes)?;
    *bytes = &bytes[length..];
    Some(value)
}

/// Appends `value`.
#[inline]
pub fn push(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        out.push(value as u8);
    } else if value < 0x4000 {
        out.extend_from_slice(&[(value >> 7) as u8 | 0x80, value as u8 & 0x7f]);
    } else {
        let (bytes, length) = encode(value);
        out.extend_from_slice(&bytes[..length]);
    }
}

/// The bytes of `value`, and how many of them count.
pub fn encode(value: u64) -> ([u8; 9], usize) {
    let (length, mut bytes) = (len(value), [0; 9]);
    let last_bits = if length == 9 { 8 } else { 7 };
    bytes[length - 1] = (value & ((1 << last_bits) - 1)) as u8;
    for (group, byte) in bytes[..length - 1].iter_mut().rev().enumerate() {
        *byte = (value >> (last_bits + 7 * group)) as u8 | 0x80;
    }
    (bytes, length)
}

/// How many bytes `value` takes.
pub fn len(value: u64) -> usize {
    ((value | 1).ilog2() as usize / 7 + 1).min(9)
}
