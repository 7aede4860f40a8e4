//! Making the staged files of a root that has moved point into the new one.

use std::path::Path;

use rusqlite::functions::FunctionFlags;
use statekeep_core::restore::InsidePath;
use statekeep_format::schema::quote;
use statekeep_hermes::moved::{Move, Moved};
use statekeep_hermes::places::{self, Kind};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Result, db};

use crate::home::{Home, Layout};
use crate::snapshot::Snapshot;

const LARGEST_TEXT: u64 = 4 << 20;

/// How paths change on the way from `snapshot` to `home`, if they do.
pub(super) fn of(layout: &Layout, home: &Home, snapshot: &Snapshot) -> Option<Move> {
    let old = snapshot.source.as_ref()?.root.clone();
    let is_root = snapshot.taken_of()?.is_default();
    let new = if is_root { home.dir() } else { layout.dir() }.to_str()?.to_owned();
    (old != new).then_some(Move { old, new })
}

/// Returns a warning if the file must be edited by hand.
pub(super) fn text_file(moved: &Move, file: &InsidePath, staged: &Path) -> Result<Option<String>> {
    let bytes =
        Move::covers(file.as_str()).then(|| fs::read_if_ours(staged, LARGEST_TEXT)).transpose()?;
    let text = bytes
        .flatten()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .filter(|it| !it.contains('\0'));
    match text.map(|text| moved.file(file.as_str(), &text)) {
        Some(Moved::To(text)) => fs::write_atomic(staged, text.as_bytes()).map(|()| None),
        Some(Moved::ByHand) => Ok(Some(format!(
            "{file} has paths into {}; edit them to lead to {}",
            moved.old, moved.new
        ))),
        _ => Ok(None),
    }
}

/// Old prompts and messages say what was, and stay as they are.
pub(super) fn database(moved: &Move, file: &InsidePath, staged: &Path) -> Result<()> {
    let is_it = |known: &&places::Database| {
        let (pattern, parts) = (known.file.split('/'), file.as_str().split('/'));
        pattern.clone().count() == parts.clone().count()
            && pattern.zip(parts).all(|(it, part)| it == "*" || it == part)
    };
    let Some(known) = places::DATABASES.iter().find(is_it) else { return Ok(()) };
    let (db, rule) = (db::open_private(staged)?, moved.clone());
    db.create_scalar_function("moved", 2, FunctionFlags::SQLITE_UTF8, move |call| {
        let (text, is_json) = (call.get_raw(0).as_str().ok(), call.get::<bool>(1)?);
        Ok(text.and_then(|text| if is_json { rule.json(text) } else { rule.text(text) }))
    })?;
    for table in known.tables {
        let present = db::columns(&db, table.name).at(staged)?;
        for (column, fields) in
            table.columns.iter().filter(|(it, _)| present.iter().any(|name| name == it))
        {
            if let Some((inside, _)) =
                fields.iter().find(|(_, kind)| matches!(kind, Kind::Path | Kind::OwnFolder))
            {
                let (table, column) = (quote(table.name), quote(column));
                let sql = format!(
                    "UPDATE OR IGNORE {table} SET {column} = moved({column}, ?1) WHERE moved({column}, ?1) NOTNULL"
                );
                db.execute(&sql, [!inside.is_empty()]).at(staged)?;
            }
        }
    }
    db.close().map_err(|(_, error)| error).at(staged)
}
