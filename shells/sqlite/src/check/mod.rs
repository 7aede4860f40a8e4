//! Checking a store: gather the evidence, and let the core weigh it.

mod findings;
mod pages;
mod proof;
mod report;
mod subject;
mod text;
mod triggers;
mod wal;
mod walk;

use std::path::Path;

use rusqlite::Connection;
use statekeep_core::Action;
use statekeep_core::health::{
    Confirmation, Damage, FileState, Obstacle, Readings, Signal, Verdict,
};
use statekeep_format::fts::Content;
use statekeep_format::schema::SchemaObject;

use self::findings::Findings;
pub(crate) use self::proof::Proof;
pub use self::report::{Health, Topic};
use self::subject::Subject;
use crate::db::{self, stand_ins};
use crate::dialect::{Dialect, prepared};
use crate::error::advice::Advice;
use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::search::{self, Inspection, Reach};
use crate::sys::{fs, holders, paths};

/// How closely to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Depth {
    /// The header, the schema and one query of each search index, in constant time.
    Probe,
    /// Every page.
    Pages,
    /// Also each index against its table, the search indexes against their rows, and all text.
    Deep,
}

impl Depth {
    fn reach(self) -> Reach {
        if self == Self::Deep { Reach::Rows } else { Reach::Blocks }
    }
}

/// Whether others may be using the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Live,
    /// Live, and holders are looked for only where the verdict depends on them.
    Opening,
    /// Ours alone, or a snapshot's. No sidecar is left beside it, and nobody looks for holders.
    Still,
}

/// Checks the SQLite file at `path`, which may be in use, and changes no byte of it or its WAL.
///
/// A file that cannot be read gets the verdict [`Busy`](crate::Verdict::Busy), and one that does not
/// exist [`Empty`](crate::Verdict::Empty); neither is an error.
pub fn check(
    path: impl AsRef<Path>,
    dialect: &dyn Dialect,
    depth: Depth,
    progress: &Progress,
) -> Result<Health> {
    check_rest(path.as_ref(), dialect, depth, Proof::default(), progress)
}

/// As [`check`], without the parts that an earlier one of this depth has `cleared`.
pub(crate) fn check_rest(
    path: &Path,
    dialect: &dyn Dialect,
    depth: Depth,
    cleared: Proof,
    progress: &Progress,
) -> Result<Health> {
    let look = Look { dialect, sharing: Sharing::Live, depth, skips_search: false };
    let mut health = confirmed(path, look, cleared, progress)?;
    health.history_lost = matches!(health.verdict, Verdict::Empty(_))
        && fs::size(&paths::sidecar(path, "-wal"))? > 0
        && fs::size(path)? == 0;
    Ok(health)
}

/// Judges a store. Damage is reported only if two readings find it, in neither of which a read failed.
pub fn examine(
    path: &Path,
    dialect: &dyn Dialect,
    sharing: Sharing,
    depth: Depth,
    progress: &Progress,
) -> Result<Health> {
    let look = Look { dialect, sharing, depth, skips_search: false };
    confirmed(path, look, Proof::default(), progress)
}

/// Judges whether a live store may be written to. That does not depend on what the blocks of its
/// search indexes say, so only their pages are checked.
pub fn before_writing(path: &Path, dialect: &dyn Dialect, progress: &Progress) -> Result<Health> {
    let look = Look { dialect, sharing: Sharing::Opening, depth: Depth::Pages, skips_search: true };
    confirmed(path, look, Proof::default(), progress)
}

/// How a store is read.
#[derive(Clone, Copy)]
struct Look<'a> {
    dialect: &'a dyn Dialect,
    sharing: Sharing,
    depth: Depth,
    skips_search: bool,
}

fn confirmed(
    path: &Path,
    look: Look<'_>,
    mut cleared: Proof,
    progress: &Progress,
) -> Result<Health> {
    let mut readings = Readings::default();
    loop {
        let health = read_once(path, look, std::mem::take(&mut cleared), progress)?;
        match readings.add(health.verdict) {
            Confirmation::Stands => return Ok(health),
            // The rest of the store was read well, so only those indexes are in doubt.
            Confirmation::ReadAgain if health.verdict == Verdict::Corrupt(Damage::SearchIndex) => {
                cleared = health.cleared;
            }
            Confirmation::ReadAgain => {}
            _ => break,
        }
    }
    let mut findings = Findings::default();
    findings.obstructed(Obstacle::Io, "it reads differently each time");
    Ok(Health::new(path, findings, Default::default()))
}

fn read_once(
    path: &Path,
    look @ Look { sharing, depth, .. }: Look<'_>,
    cleared: Proof,
    progress: &Progress,
) -> Result<Health> {
    let mut findings = Findings::default();
    let mut read = |file: &Path, progress: &Progress| {
        findings = Findings::default();
        checked_reads(|| gather((path, file), look, cleared.clone(), progress, &mut findings))
    };
    let is_long = sharing != Sharing::Still && depth > Depth::Probe;
    if let Err(error) =
        if is_long { db::giving_way(path, progress, read) } else { read(path, progress) }
    {
        match error.signal() {
            Some(Signal::Obstructed(obstacle)) => findings.obstructed(obstacle, &error),
            Some(Signal::NotADatabase) => {
                findings.damaged(Damage::Header, "header", "it is not a SQLite database's")
            }
            Some(_) => findings.damaged(Damage::Tables, "sqlite_master", &error),
            None if error.kind() == ErrorKind::Busy => {
                findings.obstructed(Obstacle::InUse, format!("{error}; {}", error.hint()))
            }
            None if error.kind() == ErrorKind::NotFound => findings.file = FileState::Absent,
            None => return Err(error),
        }
    }
    // Last, so that our own connections are closed and do not count.
    let wants_holders = sharing == Sharing::Live
        || (sharing == Sharing::Opening
            && (findings.file == FileState::ZeroLength || !findings.objects.is_empty()));
    let scan = if wants_holders { holders::of_store(path) } else { Default::default() };
    if scan.failed_read {
        findings.obstructed(Obstacle::Io, Error::failed_read());
    }
    if scan.displaced {
        findings.obstructed(Obstacle::InUse, holders::DISPLACED);
    }
    Ok(Health::new(path, findings, scan))
}

/// Reads `path`, which is the store `named` or a copy of it.
fn gather(
    (named, path): (&Path, &Path),
    Look { dialect, sharing, depth, skips_search }: Look<'_>,
    mut proof: Proof,
    progress: &Progress,
    findings: &mut Findings,
) -> Result<()> {
    db::refuse_odd_files(path)?;
    findings.file = match fs::metadata(path)? {
        None => FileState::Absent,
        Some(found) if found.len() == 0 => FileState::ZeroLength,
        // SQLite takes a file of one byte for an empty one, and would delete the WAL beside it.
        Some(found) if found.len() < 100 => {
            findings.damaged(Damage::Header, "header", "the file is too short to have one");
            return Ok(());
        }
        Some(_) => FileState::Present,
    };
    if findings.file != FileState::Present {
        return Ok(());
    }
    let open = |statements: &[SchemaObject]| {
        let db = match sharing {
            Sharing::Live | Sharing::Opening => db::open_read_only(path),
            Sharing::Still => db::open_source(path),
        }
        .map_err(emptied_meanwhile)?;
        stand_ins::lend_overloads(&db, statements);
        let mut db = prepared(db, dialect)?;
        progress.watch(&mut db)?;
        // One read transaction, so that a writer cannot make two parts seem to disagree.
        db.execute_batch("BEGIN")?;
        Ok::<_, Error>(db)
    };

    let db = open(&[])?;
    let schema = load_schema(&db, findings)?;
    let statements = schema.clone();
    let open = || open(&statements);
    if schema.is_empty() {
        findings.file = FileState::NoSchema;
    }
    if !findings.is_structural() && is_cut(&db, path)? {
        findings.damaged(Damage::Tables, "file", "it is shorter than its pages");
    }
    triggers::check(&schema, findings)?;
    if let Some(table) = dialect.dropped_table(&schema) {
        findings.damaged(Damage::Tables, table, "the table is missing");
    }
    let indexes = search::indexes(&schema, dialect);
    if schema.iter().any(|object| object.name.starts_with(search::STAGING)) {
        let sentence = "a search rebuild is under way, or was cut short: `{}` ends it";
        findings.warn(
            Topic::UnfinishedRebuild,
            Advice::new(sentence, Action::Reindex).aimed_at(None, Some(named)),
        );
    }
    let mut subject = Subject { schema, indexes, opaque: Vec::new() };
    if depth >= Depth::Pages {
        subject.find_opaque_tables(dialect);
        subject.opaque.iter().for_each(|(table, lack)| findings.unchecked(table, lack));
        if skips_search {
            proof.waive(&subject.indexes);
        }
        proof = proof::seek(path, open, &subject, depth, proof, progress)?;
        findings.cleared = proof.clone();
    }
    if sharing == Sharing::Live {
        wal::recall(path, findings)?;
    }
    if depth >= Depth::Pages && !proof.clears_pages(depth) {
        wal::check(path, findings)?;
        let lenient = subject.with_stand_ins(open()?)?;
        pages::check(&lenient, &subject, depth, proof.pages, progress, findings)?;
    }
    if findings.is_structural() {
        return Ok(());
    }
    if depth == Depth::Deep && !proof.text {
        let lenient = subject.with_stand_ins(open()?)?;
        lenient.execute_batch("PRAGMA writable_schema = ON")?;
        let odd = text::find(&lenient, &subject, progress)?;
        text::note(odd, dialect.needs_utf8(named, &subject.schema), &subject, findings);
    }
    check_virtual_tables(&db, &subject, &proof, dialect, depth, progress, findings)
}

/// A file that had pages a moment ago is being changed, as when its creator's first commit is rolled back.
fn emptied_meanwhile(error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt && error.signal().is_none() {
        return Error::new(ErrorKind::Busy, "it was emptied while it was being read");
    }
    error
}

fn check_virtual_tables(
    db: &Connection,
    Subject { schema, indexes, .. }: &Subject,
    proof: &Proof,
    dialect: &dyn Dialect,
    depth: Depth,
    progress: &Progress,
    findings: &mut Findings,
) -> Result<()> {
    // Rows are listed through ordinary indexes, whose damage would be blamed on the wrong thing.
    let reach =
        if findings.damage().contains(Damage::Index) { Reach::Blocks } else { depth.reach() };
    for index in indexes {
        progress.report(&format!("Checking {}", index.name), 0, 0)?;
        let inspection = match proof.search.get(&index.name).copied().unwrap_or_default() {
            // Text that changed on disk is the cause, and has been reported as that.
            Inspection::Unfaithful if findings.damage().contains(Damage::Text) => {
                Inspection::WellFormed
            }
            inspection => inspection,
        };
        let condition = match depth {
            Depth::Probe => search::probe(db, schema, index, dialect)?,
            _ => search::check(db, schema, index, dialect, reach, inspection)?,
        };
        match findings.unless_broken(&index.name, condition) {
            Some(why) if index.declaration.content == Content::Discarded => {
                findings.beyond_repair(&index.name, why)
            }
            Some(why) => findings.search_damaged(&index.name, why),
            None => {}
        }
    }
    for table in search::other_tables(schema).filter(|_| depth >= Depth::Pages) {
        match findings.unless_broken(table.name, table.check(db, reach)?) {
            Some(why) if table.can_be_rebuilt() => {
                findings.damaged(Damage::SearchIndex, table.name, why)
            }
            Some(why) => findings.beyond_repair(table.name, why),
            None => {}
        }
    }
    if depth >= Depth::Pages {
        for (table, count) in search::lost_text(db, schema, indexes)? {
            let why = format!("it lacks {count} rows that its search index lists");
            findings.damaged(Damage::Tables, &table, why);
        }
    }
    Ok(())
}

/// The WAL is read only if the file alone is too short, which is seldom.
fn is_cut(db: &Connection, path: &Path) -> Result<bool> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    let length = u64::from(number("page_count")?) * u64::from(number("page_size")?);
    Ok(fs::size(path)? < length && db::Image::open(path)?.is_cut()?)
}

/// Reads the schema, if need be in the mode in which SQLite overlooks what is wrong with it.
fn load_schema(db: &Connection, findings: &mut Findings) -> Result<Vec<SchemaObject>> {
    let is_malformed = |error: &Error| error.signal() == Some(Signal::Malformed);
    let (damage, error) = match db::copy::settle(db).map(|()| db::schema(db)) {
        Ok(Ok(schema)) => return Ok(schema),
        Ok(Err(error)) if is_malformed(&error) => (Damage::Schema, error),
        Ok(Err(error)) if error.signal() == Some(Signal::Rejected) => (Damage::Header, error),
        Err(error) if is_malformed(&error) => (Damage::Tables, error),
        Ok(Err(error)) | Err(error) => return Err(error),
    };
    if damage == Damage::Schema && loads_with_overloads(db)? {
        return db::schema(db);
    }
    match damage {
        Damage::Tables => findings.damaged(damage, "file", "it is shorter than its header says"),
        Damage::Header => findings.damaged(damage, "header", error),
        _ => findings.damaged(damage, "sqlite_master", error),
    }
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db::schema(db)
}

fn loads_with_overloads(db: &Connection) -> Result<bool> {
    let load = || {
        db.execute_batch("PRAGMA writable_schema = ON")?;
        stand_ins::lend_overloads(db, &db::schema(db)?);
        db.execute_batch("PRAGMA writable_schema = RESET")?;
        db::schema(db)
    };
    match load() {
        Err(error) if !error.is_about_content() => Err(error),
        loaded => Ok(loaded.is_ok()),
    }
}
