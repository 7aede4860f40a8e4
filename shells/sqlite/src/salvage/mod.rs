//! Copying every row that still exists from a damaged store into a new one.
//!
//! `survey` finds which pages hold which table's rows, `copy` writes them, and `strays` those
//! that have no table. `fill` adds from a snapshot what the damage took, and `loss` counts what
//! is still missing. `finish` and `search` make the derived objects anew, and `carry` keeps
//! those that we cannot make. The rules for what counts are in [`statekeep_format::salvage`].

mod adopt;
mod carry;
mod catalog;
mod copy;
mod derived;
mod fill;
mod finish;
mod habits;
mod index;
mod loss;
mod mend;
mod pairing;
mod report;
mod reuse;
mod roots;
mod search;
mod strays;
mod survey;
mod table;
mod values;
mod witness;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::Connection;
use statekeep_format::{Encoding, Geometry, Header};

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
    /// Older copies of this very store, whose table definitions may be its own; likeliest first.
    pub schemas: Vec<PathBuf>,
    /// Other stores of the dialect's application, for a file that is recognised as one too.
    pub kin: Vec<PathBuf>,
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
    let (named, source) = (source, paths::real_path(source));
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
    let pages = image.pages(geometry);
    let start = (named, header, header.and(Encoding::of_header(&opening)));
    let mut survey = checked_reads(|| Survey::take(&pages, start, dialect, donors, progress))?;
    let mut report = SalvageReport::default();
    if !survey.is_recognised && Header::parse(&opening).is_none() {
        survey.header.wal = fs::exists(&paths::sidecar(&source, "-wal"))?;
        report.lost_settings = lost_settings(&opening, geometry);
    }
    if survey.found_nothing() {
        return Ok(SalvageReport::nothing());
    }

    let draft = Draft::at(fs::suffixed(output, ".statekeep-unfinished"));
    draft.discard()?;
    draft.attempt(|| {
        let db = db::create(draft.path())?;
        let write = || write(db, draft.path(), &pages, survey, donors, &mut report, progress);
        checked_reads(write).at(output)?;
        report.wal_left_out = alone.is_some() || db::stranded::find(&source)?.is_loss();
        stillness.confirm(&source, &paired)?;
        refuse_existing(output)?;
        draft.publish(output).map(|()| report)
    })
}

/// What a header that is not sound can no longer tell.
fn lost_settings(opening: &[u8], geometry: Geometry) -> Vec<&'static str> {
    let all = ["journal_mode", "user_version", "application_id"];
    all[..if Header::remains(opening, geometry).is_some() { 1 } else { 3 }].into()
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
    report: &mut SalvageReport,
    progress: &Progress,
) -> Result<()> {
    progress.watch(&mut db)?;
    finish::begin(&db, &survey)?;
    let mut tallies = copy::copy_all(&db, pages, &mut survey, progress)?;
    if let Some(snapshot) = &donors.rows {
        report.snapshot_error = fill::fill(&db, pages, &survey, snapshot, &mut tallies, progress)?;
    }
    strays::keep(&db, pages, &mut survey, report)?;
    let last_id = finish::restore_sequences(&db, &survey)?;
    loss::account(&db, pages, &survey, &tallies, last_id, report)?;
    report.tables_may_be_missing = survey.tables_may_be_missing;
    report.unconfirmed_rows = tallies.iter().map(|tally| tally.unconfirmed).sum();
    finish::make_derived(&db, &survey, report, progress)?;
    habits::pass_on(&db, pages, &survey)?;
    carry::carry_all(&db, pages, &survey, &tallies, report)?;
    db.execute_batch("COMMIT")?;
    db.close().map_err(|(_, error)| error)?;
    // With no stand-ins, which would put wrong text into an index over a view.
    let db = db::open_private(output)?;
    db::stand_ins::lend_overloads(&db, &survey.objects);
    let mut db = crate::dialect::prepared(db, survey.dialect)?;
    progress.watch(&mut db)?;
    db.execute_batch(finish::UNSYNCED)?;
    if survey.dialect.on_connect().is_some() {
        carry::remake(&db, &survey, report)?;
    }
    let hint = habits::hint(&db, &survey, donors, progress)?;
    search::mend_all(&mut db, output, survey.dialect, hint, report, progress)?;
    if survey.header.wal {
        db::set_journal_mode(&db, "WAL")?;
    }
    Ok(db.close().map_err(|(_, error)| error)?)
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
