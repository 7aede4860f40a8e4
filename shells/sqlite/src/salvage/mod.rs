//! Copying every row that still exists from a damaged store into a new one.
//!
//! [`survey`] finds which pages hold which table's rows, [`copy`] writes them, [`fill`] adds from
//! a snapshot what the damage took, [`loss`] counts what is still missing, and [`finish`] makes the
//! derived objects anew. The rules for what counts are in [`statekeep_format::salvage`].

mod adopt;
mod catalog;
mod copy;
mod fill;
mod finish;
mod loss;
mod mend;
mod pairing;
mod report;
mod reuse;
mod roots;
mod survey;
mod table;
mod witness;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::Connection;
use statekeep_format::Header;

use self::survey::Survey;
use crate::db::{self, Image, ImagePages};
use crate::dialect::Dialect;
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::draft::Draft;
use crate::sys::{fs, paths};
pub(crate) use catalog::Catalog;
pub(crate) use mend::mend;
pub use report::{Definition, GroupLoss, IdRange, SalvageReport, SalvagedTable};

/// Sound stores that can make up for what a damaged one has lost.
#[derive(Clone, Debug, Default)]
pub struct Donors {
    /// Stores whose table definitions may be this one's, likeliest first.
    pub schemas: Vec<PathBuf>,
    /// An older copy of this very store, to fill holes from.
    pub rows: Option<PathBuf>,
}

/// Writes a new store at `output`, which must not exist, from what is left of `source`.
///
/// `source` and its sidecars are only read. On failure, or if `source` holds nothing, no `output`
/// is left.
pub fn salvage(
    source: impl AsRef<Path>,
    output: impl AsRef<Path>,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<SalvageReport> {
    with_donors(source.as_ref(), output.as_ref(), dialect, &Donors::default(), progress)
}

/// As [`salvage`], with help from other stores.
pub fn with_donors(
    source: &Path,
    output: &Path,
    dialect: &dyn Dialect,
    donors: &Donors,
    progress: &Progress,
) -> Result<SalvageReport> {
    source.metadata().at(source)?;
    db::refuse_odd_files(source)?;
    refuse_existing(output)?;
    fs::require_space(fs::parent(output), fs::size(source)?)?;
    let source = paths::real_path(source);
    let recovered = roll_back_copy(&source, output, progress)?;
    let source = recovered.as_ref().map_or(source, |dir| dir.path().join("store"));

    let stillness = Stillness::hold(&source)?;
    let paired = Image::open(&source)?;
    let alone = pairing::better_alone(&paired, progress)?;
    let image = alone.as_ref().unwrap_or(&paired);
    let Some(geometry) = image.infer_geometry()? else { return Ok(SalvageReport::nothing()) };
    let opening = image.opening()?;
    let header = Header::parse(&opening).filter(|header| header.geometry == geometry);
    let header = header.or_else(|| Header::remains(&opening, geometry));
    if header.is_some_and(|header| !header.utf8) {
        let error = Error::new(ErrorKind::Refused, "its text is UTF-16");
        return Err(error.with_hint("check that this is the right file").at(&source));
    }
    let pages = image.pages(geometry);
    let survey = checked_reads(|| Survey::take(&pages, header, dialect, donors, progress))?;
    if survey.found_nothing() {
        return Ok(SalvageReport::nothing());
    }

    let draft = Draft::at(fs::suffixed(output, ".statekeep-unfinished"));
    draft.discard()?;
    draft.attempt(|| {
        let db = db::create(draft.path())?;
        let write = || write(db, draft.path(), &pages, survey, donors, progress);
        let mut report = checked_reads(write).at(output)?;
        report.wal_left_out = alone.is_some() || db::stranded::find(&source)?.is_loss();
        stillness.confirm(&source, &paired)?;
        refuse_existing(output)?;
        draft.publish(output).map(|()| report)
    })
}

/// A log under the output's name would be replayed over it, so that counts too.
fn refuse_existing(output: &Path) -> Result<()> {
    for suffix in ["", "-wal", "-journal"] {
        let taken = fs::suffixed(output, suffix);
        if fs::exists(&taken)? {
            let error = Error::new(ErrorKind::Refused, "it exists, and salvage overwrites nothing");
            return Err(error.with_hint("choose another name for the output").at(&taken));
        }
    }
    Ok(())
}

fn write(
    mut db: Connection,
    output: &Path,
    pages: &ImagePages<'_>,
    mut survey: Survey<'_>,
    donors: &Donors,
    progress: &Progress,
) -> Result<SalvageReport> {
    progress.watch(&mut db)?;
    let mut report = SalvageReport::default();
    finish::begin(&db, &survey)?;
    let mut tallies = copy::copy_all(&db, pages, &mut survey, progress)?;
    report.unplaced_rows = copy::set_aside_strays(&db, pages, &mut survey)?;
    if let Some(snapshot) = &donors.rows {
        report.snapshot_error = fill::fill(&db, pages, &survey, snapshot, &mut tallies, progress)?;
    }
    let last_id = finish::restore_sequences(&db, &survey)?;
    loss::account(&db, pages, &survey, &tallies, last_id, &mut report)?;
    report.tables_may_be_missing = survey.tables_may_be_missing;
    report.unconfirmed_rows = tallies.iter().map(|tally| tally.unconfirmed).sum();
    report.skipped_objects = finish::end(db, output, &survey, progress)?;
    Ok(report)
}

/// With a rollback journal beside it, the file may hold half a transaction. SQLite undoes that, on
/// a copy of the pair.
fn roll_back_copy(
    source: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<Option<tempfile::TempDir>> {
    if fs::size(&fs::suffixed(source, "-journal"))? == 0 || fs::size(source)? == 0 {
        return Ok(None);
    }
    let folder = fs::parent(output);
    let dir = tempfile::Builder::new().prefix(".statekeep-").tempdir_in(folder).at(folder)?;
    let copy = dir.path().join("store");
    db::copy::with_logs(source, &copy, progress)?;
    // The first read plays the journal back, whether or not it then finds the file damaged.
    match db::copy::settle(&db::open_private(&copy)?).at(&copy) {
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
        _ => Ok(Some(dir)),
    }
}

/// How we know that the pages read all belong to one commit.
enum Stillness {
    /// A read transaction keeps checkpoints from changing them.
    Pinned(#[expect(dead_code, reason = "held for its lock")] Connection),
    /// The file's length and time, which must be the same afterwards.
    Watched(u64, Option<SystemTime>),
}

impl Stillness {
    fn hold(source: &Path) -> Result<Self> {
        // Without `-shm` nobody has it open in WAL mode, and opening it would make sidecars.
        let pin = || {
            let db = db::open_read_only(source).ok()?;
            db.execute_batch("PRAGMA writable_schema = ON; BEGIN; PRAGMA schema_version").ok()?;
            Some(db)
        };
        if fs::exists(&fs::suffixed(source, "-shm"))?
            && let Some(db) = checked_reads(|| Ok(pin())).at(source)?
        {
            return Ok(Self::Pinned(db));
        }
        let found = source.metadata().at(source)?;
        Ok(Self::Watched(found.len(), found.modified().ok()))
    }

    fn confirm(&self, source: &Path, image: &Image) -> Result<()> {
        let found = source.metadata().at(source)?;
        let changed = match self {
            Self::Pinned(_) => false,
            Self::Watched(size, time) => (*size, *time) != (found.len(), found.modified().ok()),
        };
        if changed || image.wal_restarted()? {
            return Err(
                Error::new(ErrorKind::Busy, "it changed while it was being read").at(source)
            );
        }
        Ok(())
    }
}
