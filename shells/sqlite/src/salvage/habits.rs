//! What the dialect's old indexes can tell their rebuild: their settings, and the sizes of their
//! rows, which show how a NUL was indexed.

use rusqlite::Connection;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::tree::{self, Chains, Tree};
use statekeep_format::{PageSet, Pages};

use super::survey::Survey;
use super::{Donors, values};
use crate::db::{self, ImagePages};
use crate::error::Result;
use crate::progress::Progress;
use crate::search;
use crate::search::nul::{self, NulRule};

/// Copies both into the new indexes, which are declared and empty.
pub(super) fn pass_on(db: &Connection, pages: &ImagePages<'_>, survey: &Survey<'_>) -> Result<()> {
    let indexes = search::indexes(&db::schema(db)?, survey.dialect);
    for index in indexes.iter().filter(|index| index.known.is_some()) {
        let is_trigrams = index.declaration.tokenizer == "trigram";
        let sizes = is_trigrams.then_some(("_docsize", TreeKind::Table));
        for (suffix, kind) in [("_config", TreeKind::Index)].into_iter().chain(sizes) {
            let name = format!("{}{suffix}", index.name);
            let old = survey.objects.iter().find(|it| it.is_stored_table() && it.name == name);
            if let (Some(old), true) = (old, db::has_table(db, &name)?) {
                let mut insert =
                    db.prepare(&format!("INSERT OR IGNORE INTO {name} VALUES (?, ?)"))?;
                let mut taken = PageSet::new(pages.count());
                tree::walk(pages, (old.root_page, kind), Chains::Skip, &mut taken, &mut |cell| {
                    let row = match Vec::from_iter(Fields::new(cell.local).into_iter().flatten())[..]
                    {
                        [Field::Whole(Value::Null), Field::Whole(sizes)] => {
                            [Value::Integer(cell.rowid), sizes]
                        }
                        [Field::Whole(key @ Value::Text(_)), Field::Whole(value)]
                            if kind == TreeKind::Index =>
                        {
                            [key, value]
                        }
                        _ => return Ok(()),
                    };
                    values::execute(&mut insert, survey.encoding, &row).map(drop)
                })?;
            }
        }
    }
    Ok(())
}

/// How a NUL was indexed, for where the sizes are lost: as in an older copy, or as is likely.
pub(super) fn hint(
    db: &Connection,
    survey: &Survey<'_>,
    donors: &Donors,
    progress: &Progress,
) -> Result<Option<NulRule>> {
    let is_intact = survey.schema_is_whole && survey.derived.values().all(Tree::is_sound);
    let older = donors.rows.iter().chain(&donors.schemas).next().filter(|_| !is_intact);
    let told =
        match older.map(|path| nul::of_rows(&db::open_source(path)?, survey.dialect, progress)) {
            Some(Err(error)) if error.is_obstacle() => return Err(error),
            told => told.and_then(Result::ok).flatten(),
        };
    Ok(told.or(nul::likely(db, survey.dialect, survey.is_wal_for_sure)))
}
