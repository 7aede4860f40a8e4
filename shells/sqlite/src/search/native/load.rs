//! Merging runs and writing the staged indexes, a few megabytes to a transaction.

use std::sync::mpsc::{self, SyncSender};
use std::thread;

use rusqlite::{Connection, params};
use statekeep_format::fts::{self, Separator, Sink, Structure, Totals};
use statekeep_format::{Bytes, varint};

use super::IndexPlan;
use super::invert::Inverted;
use super::stage::{self, Pacer};
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;

const BYTES_IN_TRANSACTION: usize = 8 << 20;
const COPIES_IN_TRANSACTION: usize = 512;

/// Rows for one staged index.
#[derive(Default)]
struct Batch {
    plan: usize,
    /// Each block's id and its end in `bytes`.
    blocks: Vec<(i64, usize)>,
    bytes: Vec<u8>,
    separators: Vec<(u32, Separator)>,
    sizes: Vec<(i64, Vec<u8>)>,
}

pub(super) fn load(
    db: &mut Connection,
    plans: &[IndexPlan],
    inverted: &[Inverted],
    pacer: Pacer,
    progress: &Progress,
) -> Result<()> {
    let total = inverted.iter().flat_map(|index| &index.runs).map(Bytes::size).sum();
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(1);
        for (plan, inverted) in inverted.iter().enumerate() {
            let (columns, sender) = (plans[plan].values.len(), sender.clone());
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut outbox =
                    Outbox { batch: Batch { plan, ..Batch::default() }, sender, late: Vec::new() };
                if let Err(error) = outbox.send_index(inverted, columns) {
                    let _ = outbox.sender.send(Err(error));
                }
            })?;
        }
        drop(sender);
        let mut done = 0;
        for batch in batches {
            let batch = batch?;
            progress.report("Writing search indexes", done.min(total), total)?;
            pacer.write(db, |db| insert(db, &plans[batch.plan], &batch))?;
            done += batch.bytes.len() as u64;
        }
        Ok::<_, Error>(())
    })?;
    for (plan, inverted) in plans.iter().zip(inverted) {
        for ids in inverted.miscopied.chunks(COPIES_IN_TRANSACTION) {
            progress.check()?;
            pacer.write(db, |db| ids.iter().try_for_each(|id| stage::copy_text(db, plan, *id)))?;
        }
    }
    Ok(())
}

fn insert(db: &Connection, plan: &IndexPlan, batch: &Batch) -> Result<()> {
    let into = |suffix, slots| {
        db.prepare(&format!("INSERT OR REPLACE INTO {} VALUES ({slots})", plan.staged(suffix)))
    };
    let (mut data, mut start) = (into("_data", "?, ?")?, 0);
    for &(id, end) in &batch.blocks {
        data.execute(params![id, &batch.bytes[start..end]])?;
        start = end;
    }
    let mut idx = into("_idx", "?, ?, ?")?;
    for (segment, separator) in &batch.separators {
        idx.execute(params![segment, separator.term, separator.pgno()])?;
    }
    let mut docsize = into("_docsize", "?, ?")?;
    batch
        .sizes
        .iter()
        .try_for_each(|(id, size)| Ok(docsize.execute(params![id, size]).map(drop)?))
}

/// A merging thread's end of the channel.
struct Outbox {
    batch: Batch,
    sender: SyncSender<Result<Batch>>,
    /// Doclist indexes. Their ids are above every leaf's, so writing them last lets SQLite append.
    late: Vec<(i64, Vec<u8>)>,
}

impl Outbox {
    fn send_index(&mut self, inverted: &Inverted, columns: usize) -> Result<()> {
        let segment = fts::merge(&inverted.runs, fts::DEFAULT_LEAF_SIZE, self)?;
        let mut late = std::mem::take(&mut self.late);
        late.sort_unstable();
        late.iter().try_for_each(|(id, block)| self.push(*id, block))?;

        let mut totals = Totals::new(columns);
        for spooled in &inverted.sizes {
            let mut bytes = vec![0; spooled.size() as usize];
            spooled.read_at(0, &mut bytes)?;
            let mut rest = &bytes[..];
            while let (Some(id), Some(length)) = (varint::take(&mut rest), varint::take(&mut rest))
                && let Some(size) = rest.split_off(..length as usize)
            {
                totals.add_row(size);
                self.batch.sizes.push((id as i64, size.to_vec()));
            }
            if self.batch.sizes.len() * 128 > BYTES_IN_TRANSACTION {
                self.flush()?;
            }
        }
        self.push(fts::AVERAGES_ID, &totals.encode())?;
        self.push(fts::STRUCTURE_ID, &Structure::encode_single(segment, totals.rows()))?;
        self.flush()
    }

    fn push(&mut self, id: i64, block: &[u8]) -> Result<()> {
        self.batch.bytes.extend_from_slice(block);
        self.batch.blocks.push((id, self.batch.bytes.len()));
        if self.batch.bytes.len() + fts::DEFAULT_LEAF_SIZE < BYTES_IN_TRANSACTION {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn flush(&mut self) -> Result<()> {
        let bytes = Vec::with_capacity(self.batch.bytes.capacity());
        let next = Batch { plan: self.batch.plan, bytes, ..Batch::default() };
        let sent = self.sender.send(Ok(std::mem::replace(&mut self.batch, next)));
        sent.map_err(|_| Error::new(ErrorKind::Cancelled, "the writer has stopped"))
    }
}

impl Sink for Outbox {
    type Error = Error;

    fn leaf(&mut self, id: i64, block: &[u8]) -> Result<()> {
        self.push(id, block)
    }

    fn skips(&mut self, id: i64, block: &[u8]) -> Result<()> {
        self.late.push((id, block.to_vec()));
        Ok(())
    }

    fn separator(&mut self, segment: u32, separator: Separator) -> Result<()> {
        self.batch.separators.push((segment, separator));
        Ok(())
    }
}
