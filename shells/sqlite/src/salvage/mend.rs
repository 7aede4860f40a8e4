//! Repairs that lose nothing, made on a private copy: a lost header, and doubled schema rows.

use std::io::Write;
use std::path::Path;

use statekeep_format::header::{self, Header};
use statekeep_format::{PageSet, Pages, freelist};

use crate::db::{self, Image};
use crate::dialect::{Dialect, Extent, Plain};
use crate::error::{At, ErrorKind, Result};
use crate::sys::fs;

/// Mends `copy`, which nothing else may have open. It need not be sound afterwards: check it.
pub fn mend(copy: &Path, dialect: &dyn Dialect) -> Result<()> {
    let header = rebuilt_header(copy)?;
    if let Some(bytes) = header {
        let file = fs::private().write(true).open(copy);
        file.and_then(|mut file| file.write_all(&bytes)).at(copy)?;
    }
    match mend_schema(copy, header.is_some(), dialect) {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Sql) => Ok(()),
        other => other.at(copy),
    }
}

/// The header that the file should have, if it lacks one and enough is left to tell.
fn rebuilt_header(copy: &Path) -> Result<Option<[u8; header::LENGTH]>> {
    let image = Image::open(copy)?;
    let Some(geometry) = image.infer_geometry()? else { return Ok(None) };
    let (opening, mut on_disk) = (image.opening()?, [0; header::LENGTH]);
    db::RawFile::open(copy)?.read_at(0, &mut on_disk)?;
    let is_sound = |bytes: &[u8]| Header::parse(bytes).is_some_and(|h| h.geometry == geometry);
    if is_sound(&opening) {
        // The WAL may have a good page 1, but SQLite reads the page size from the file.
        return Ok((!is_sound(&on_disk)).then_some(opening));
    }
    let pages = image.pages(geometry);
    let header = match Header::remains(&opening, geometry) {
        Some(header) => header,
        // Pointer maps need figures that are gone. Salvage makes them anew.
        None if header::is_pointer_map(pages.read(2, &mut [0; 5])?) => return Ok(None),
        None => {
            let trunks = freelist::discover(&pages, pages.count(), &PageSet::new(pages.count()))?;
            let first = trunks.iter().find(|trunk| trunks.iter().all(|t| t.next != trunk.page));
            let free_count = trunks.iter().map(|trunk| trunk.pages().count() as u32);
            Header {
                first_trunk: first.map_or(0, |trunk| trunk.page),
                free_count: free_count.fold(0, u32::saturating_add),
                ..Header::new(geometry)
            }
        }
    };
    Ok(Header { page_count: Some(pages.count()), ..header }.encode())
}

fn mend_schema(copy: &Path, header_is_new: bool, dialect: &dyn Dialect) -> Result<()> {
    let db = db::open_private(copy)?;
    db.execute_batch("PRAGMA writable_schema = ON")?;
    // Rows that differ in their root page name different data, and that is for salvage to sort out.
    let dropped = db.execute(
        "DELETE FROM sqlite_master WHERE rowid NOT IN
             (SELECT min(rowid) FROM sqlite_master GROUP BY type, name, rootpage)",
        [],
    )?;
    if dropped > 0 {
        let cookie: i32 = db.query_row("PRAGMA schema_version", [], |row| row.get(0))?;
        db.pragma_update(None, "schema_version", cookie.wrapping_add(1))?;
    }
    db.execute_batch("PRAGMA writable_schema = RESET")?;
    if header_is_new && db.query_row("PRAGMA application_id", [], |row| row.get::<_, i32>(0))? == 0
    {
        let guide = dialect.guide(&db::schema(&db)?, Extent::Whole).unwrap_or(&Plain);
        db.pragma_update(None, "application_id", guide.application_id(&db))?;
    }
    Ok(())
}
