//! Merging runs into one segment.

use alloc::collections::BinaryHeap;
use alloc::collections::binary_heap::PeekMut;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::terms::prefix;
use super::writer::SegmentWriter;
use super::{MAIN_INDEX, Segment, Sink};
use crate::{Bytes, varint};

/// Read-ahead for all runs together.
const BUFFERS: usize = 8 << 20;

/// Writes `runs`, each made by a [`RunBuilder`](super::RunBuilder) from later rows than the one
/// before it, as one segment. `None` if they hold no term.
///
/// No two runs have the same term in the same row, so a term's doclist is simply theirs end to end.
pub fn merge<B: Bytes, S: Sink<Error = B::Error>>(
    runs: &[B],
    leaf_size: usize,
    sink: &mut S,
) -> Result<Option<Segment>, B::Error> {
    let read_ahead = (BUFFERS / runs.len().max(1)).clamp(4096, 1 << 18);
    let reader = |run| RunReader { run, read_ahead, offset: 0, buffer: Vec::new(), at: 0 };
    let mut readers: Vec<_> = runs.iter().map(reader).collect();
    let mut heads = BinaryHeap::new();
    for (index, reader) in readers.iter_mut().enumerate() {
        let mut term = Vec::new();
        if reader.next_part(&mut term)? {
            heads.push(Reverse((prefix(&term), term, index)));
        }
    }

    let mut writer = SegmentWriter::new(leaf_size, sink);
    let (mut current, mut doclist) = (Vec::new(), Vec::new());
    while let Some(mut head) = heads.peek_mut() {
        let Reverse((key, term, index)) = &mut *head;
        if current.get(1..) != Some(term) {
            current.clear();
            current.push(MAIN_INDEX);
            current.extend_from_slice(term);
            writer.begin_term(&current)?;
        }
        let reader = &mut readers[*index];
        reader.next_part(&mut doclist)?;
        writer.append(&doclist)?;
        if reader.next_part(term)? {
            *key = prefix(term);
        } else {
            PeekMut::pop(head);
        }
    }
    writer.finish()
}

struct RunReader<'a, B> {
    run: &'a B,
    read_ahead: usize,
    /// Where in the run `buffer` ends.
    offset: u64,
    buffer: Vec<u8>,
    at: usize,
}

impl<B: Bytes> RunReader<'_, B> {
    /// Replaces `out` with the next term or doclist. False at the end.
    fn next_part(&mut self, out: &mut Vec<u8>) -> Result<bool, B::Error> {
        out.clear();
        if self.buffer.len() - self.at < 9 {
            self.buffer.drain(..self.at);
            self.at = 0;
            let mut buffer = core::mem::take(&mut self.buffer);
            self.read_more(&mut buffer, self.read_ahead as u64)?;
            self.buffer = buffer;
        }
        let mut rest = &self.buffer[self.at..];
        let Some(length) = varint::take(&mut rest) else { return Ok(false) };
        let buffered = length.min(rest.len() as u64) as usize;
        out.extend_from_slice(&rest[..buffered]);
        self.at = self.buffer.len() - rest.len() + buffered;
        self.read_more(out, length - buffered as u64)?;
        Ok(true)
    }

    fn read_more(&mut self, out: &mut Vec<u8>, wanted: u64) -> Result<(), B::Error> {
        let (start, length) = (out.len(), wanted.min(self.run.size() - self.offset));
        if length > 0 {
            out.resize(start + length as usize, 0);
            self.run.read_at(self.offset, &mut out[start..])?;
            self.offset += length;
        }
        Ok(())
    }
}
