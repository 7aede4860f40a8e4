//! Noticing that an index which holds the only copy of its text has lost some of that.

use rusqlite::Connection;
use statekeep_format::fts::Content;
use statekeep_format::schema::{SchemaObject, quote};

use super::{SearchIndex, other_tables};
use crate::error::{Error, Result};

/// Each such table of text, with how many rows it lacks. A rebuild would hide that they existed.
pub(crate) fn lost_text(
    db: &Connection,
    schema: &[SchemaObject],
    indexes: &[SearchIndex],
) -> Result<Vec<(String, u64)>> {
    let own = indexes.iter().filter(|it| it.declaration.content == Content::Own);
    let own = own.filter(|it| it.known.is_none() && it.derives(&format!("{}_docsize", it.name)));
    let older =
        other_tables(schema).filter(|it| it.can_be_rebuilt() && it.derived_tables().len() > 2);
    let mut lost = Vec::new();
    for name in own.map(|it| it.name.as_str()).chain(older.map(|it| it.name)) {
        let (text, sizes) = (format!("{name}_content"), format!("{name}_docsize"));
        let count = format!(
            "SELECT count(*) FROM {} WHERE rowid NOT IN (SELECT rowid FROM {})",
            quote(&sizes),
            quote(&text)
        );
        match db.query_row(&count, [], |row| row.get::<_, i64>(0)).map_err(Error::from) {
            Ok(count @ 1..) => lost.push((text, count.unsigned_abs())),
            Err(error) if !error.is_about_content() => return Err(error),
            _ => {}
        }
    }
    Ok(lost)
}
