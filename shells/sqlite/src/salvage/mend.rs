//! Repairs that lose nothing, made on a private copy: a lost header, and doubled schema rows.

use std::io::Write;
use std::path::Path;

use statekeep_format::header::{self, Header};
use statekeep_format::{PageSet, Pages, freelist};

use super::Catalog;
use crate::db::{self, Image};
use crate::dialect::{Dialect, Evidence};
use crate::error::{At, ErrorKind, Result};
use crate::sys::fs;

/// Mends `copy`, which nothing else may have open. It need not be sound afterwards: check it.
///
/// Returns the pragmas whose values went with the header and cannot be told.
pub(crate) fn mend(copy: &Path, dialect: &dyn Dialect) -> Result<Vec<&'static str>> {
    let mut lost = Vec::new();
    if let Some((bytes, settings)) = rebuilt_header(copy)? {
        let file = fs::private().write(true).open(copy);
        file.and_then(|mut file| file.write_all(&bytes)).at(copy)?;
        lost = settings;
    }
    match mend_schema(copy, dialect, &mut lost) {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Sql) => Ok(lost),
        other => other.map(|()| lost).at(copy),
    }
}

/// The header that the file should have, if it lacks one and enough is left to tell, and
/// the settings that it guesses at.
fn rebuilt_header(copy: &Path) -> Result<Option<([u8; header::LENGTH], Vec<&'static str>)>> {
    let image = Image::open(copy)?;
    let Some(geometry) = image.infer_geometry()? else { return Ok(None) };
    let (opening, mut on_disk) = (image.opening()?, [0; header::LENGTH]);
    db::RawFile::open(copy)?.read_at(0, &mut on_disk)?;
    let is_sound = |bytes: &[u8]| Header::parse(bytes).is_some_and(|h| h.geometry == geometry);
    if is_sound(&opening) {
        // The WAL may have a good page 1, but SQLite reads the page size from the file.
        return Ok((!is_sound(&on_disk)).then_some((opening, Vec::new())));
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
    let encoding = Catalog::walk(&pages, &mut PageSet::new(pages.count()))?.encoding;
    let bytes = Header { page_count: Some(pages.count()), ..header }
        .encode_for(encoding.unwrap_or_default());
    Ok(Some((bytes, super::lost_settings(&opening, geometry))))
}

fn mend_schema(copy: &Path, dialect: &dyn Dialect, lost: &mut Vec<&str>) -> Result<()> {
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
    let schema = db::schema(&db)?;
    if let Some(guide) = dialect.guide(Evidence::of_whole(copy, &schema)) {
        if lost.contains(&"application_id") {
            db.pragma_update(None, "application_id", guide.application_id(&db))?;
        }
        lost.clear();
    }
    Ok(())
}
