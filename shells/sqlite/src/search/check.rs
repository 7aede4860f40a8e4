//! Whether a search index works, by means that only read.

use rusqlite::{Connection, ErrorCode};
use statekeep_format::fts::{Content, STRUCTURE_ID, Structure};
use statekeep_format::schema::{SchemaObject, quote};

use super::layout::SearchIndex;
use super::nul::NulRule;
use super::{Inspection, Reach, inspect, tokenizer};
use crate::db;
use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;

/// The state of one index.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Sound,
    /// It works, and there is something to say about it.
    Noted(String),
    /// It needs something that only its program has.
    Unchecked(String),
    Broken(String),
}

/// Looks at an index's parts and tries one query, in time that does not grow with the store.
pub(crate) fn probe(
    db: &Connection,
    schema: &[SchemaObject],
    index: &SearchIndex,
    dialect: &dyn Dialect,
) -> Result<Condition> {
    as_condition(db, index, try_probe(db, schema, index, dialect))
}

/// Has SQLite decode the whole index, unless `inspection` has; if it is to reach the rows, also makes sure that it
/// has every row that it should.
pub fn check(
    db: &Connection,
    schema: &[SchemaObject],
    index: &SearchIndex,
    dialect: &dyn Dialect,
    reach: Reach,
    inspection: Inspection,
) -> Result<Condition> {
    as_condition(
        db,
        index,
        try_probe(db, schema, index, dialect).and_then(|condition| {
            if condition != Condition::Sound {
                return Ok(condition);
            }
            match inspection {
                // SQLite reads a list that is cut short as an empty one.
                Inspection::Malformed if !has_structure(db, index)? => {
                    return Err(broken("its list of segments is garbled"));
                }
                Inspection::Undecided | Inspection::Malformed => decode(db, index)?,
                Inspection::Unfaithful => {
                    return Err(broken("it does not say what its rows say"));
                }
                Inspection::WellFormed | Inspection::Faithful | Inspection::Mixed => {}
            }
            find_stray_segments(db, index)?;
            if inspection == Inspection::Mixed {
                let note = "two releases of SQLite have indexed its NULs in different ways, so either \
                    may call it malformed; a rebuild makes them agree";
                return Ok(Condition::Noted(note.into()));
            }
            let is_settled =
                inspection == Inspection::Faithful && dialect.search_markers(db)?.is_empty();
            if reach == Reach::Rows && !is_settled {
                compare_rows(db, index, dialect)
            } else {
                Ok(Condition::Sound)
            }
        }),
    )
}

/// FTS5 reports much of its damage as a plain error. Only an obstacle is not a finding.
fn as_condition(
    db: &Connection,
    index: &SearchIndex,
    result: Result<Condition>,
) -> Result<Condition> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Sql) => {
            Ok(Condition::Broken(error.to_string()))
        }
        // A garbled length can make FTS5 ask for gigabytes, and then blame the machine.
        Err(error) if error.kind() == ErrorKind::Io && is_malformed(db, index) => {
            Ok(Condition::Broken("its blocks are garbled".into()))
        }
        other => other,
    }
}

fn is_malformed(db: &Connection, index: &SearchIndex) -> bool {
    // Running out of memory may have ended the read transaction.
    (!db.is_autocommit() || db.execute_batch("BEGIN").is_ok())
        && inspect(db, index, Reach::Blocks, &Progress::default())
            .is_ok_and(|i| i == Inspection::Malformed)
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, why)
}

fn try_probe(
    db: &Connection,
    schema: &[SchemaObject],
    index: &SearchIndex,
    dialect: &dyn Dialect,
) -> Result<Condition> {
    if let Some(lack) = index.lack(db)? {
        return Ok(Condition::Unchecked(lack));
    }
    if index.misdeclared {
        return Err(broken("its declaration is missing or garbled"));
    }
    if let Some((part, _)) = index.missing_parts(schema, dialect).first() {
        return Err(broken(format!("{part} is missing")));
    }
    tokenizer::install(db)?;
    let name = quote(&index.name);
    let query = format!("SELECT 1 FROM {name} WHERE {name} MATCH 'probe' LIMIT 1");
    match db.prepare(&query).and_then(|mut query| query.exists([])) {
        // FTS5 allocates for as many segments as the record claims, before it reads on.
        Err(error)
            if error.sqlite_error_code() == Some(ErrorCode::OutOfMemory)
                && !has_structure(db, index)? =>
        {
            Err(broken("its list of segments is garbled"))
        }
        other => Ok(other.map(|_| Condition::Sound)?),
    }
}

fn has_structure(db: &Connection, index: &SearchIndex) -> Result<bool> {
    let sql = format!(
        "SELECT CAST(block AS BLOB) FROM {} WHERE id = ?",
        quote(&format!("{}_data", index.name))
    );
    Ok(Structure::parse(&db.query_row(&sql, [STRUCTURE_ID], |row| row.get::<_, Vec<u8>>(0))?)
        .is_some())
}

fn decode(db: &Connection, index: &SearchIndex) -> Result<()> {
    let pragma = format!("PRAGMA main.quick_check({})", quote(&index.name));
    let check = || match db.query_row(&pragma, [], |row| db::lossy_text(row, 0))? {
        Some(finding) if finding != "ok" => Err(broken(finding)),
        _ => Ok(()),
    };
    match check() {
        Err(error)
            if error.is_about_content() && index.declaration.tokenizer.starts_with("trigram") =>
        {
            tokenizer::following(NulRule::Stops, check)
        }
        checked => checked,
    }
}

/// Every check of SQLite's passes these, and the next segment to get such an id fails to insert.
fn find_stray_segments(db: &Connection, index: &SearchIndex) -> Result<()> {
    let [idx, data] = ["_idx", "_data"].map(|suffix| quote(&format!("{}{suffix}", index.name)));
    let strays = format!(
        "SELECT 1 FROM (SELECT DISTINCT segid FROM {idx}) WHERE NOT EXISTS
         (SELECT 1 FROM {data} WHERE id BETWEEN segid << 37 AND ((segid + 1) << 37) - 1)"
    );
    if db.prepare(&strays)?.exists([])? {
        return Err(broken("it lists segments that do not exist"));
    }
    Ok(())
}

fn compare_rows(db: &Connection, index: &SearchIndex, dialect: &dyn Dialect) -> Result<Condition> {
    let sizes = format!("{}_docsize", index.name);
    let rows = match (&index.declaration.content, index.copied_from()) {
        (Content::External { table, key }, _) => {
            format!("SELECT {} AS id FROM {}", quote(key), quote(table))
        }
        (_, Some(known)) => format!("SELECT id FROM {}", known.table),
        _ => return Ok(Condition::Sound),
    };
    if !index.derives(&sizes) || !db::has_table(db, &sizes)? {
        return Ok(Condition::Sound);
    }
    let due = index.known.as_ref().map(|_| dialect.rows_due(db)).transpose()?.flatten();
    let (backfilling, due) = (due.is_some(), due.unwrap_or("1").replace('@', "source"));
    let sizes = quote(&sizes);
    let count = |sql: String| {
        db.query_row(&format!("SELECT count(*) FROM {sql}"), [], |row| row.get::<_, i64>(0))
    };
    let lacking =
        count(format!("({rows}) source WHERE {due} AND id NOT IN (SELECT id FROM {sizes})"))?;
    if lacking > 0 && index.known.is_none() {
        return Ok(Condition::Noted(format!("it leaves out {lacking} rows, which may be meant")));
    }
    if lacking > 0 {
        return Err(broken(format!("it lacks {lacking} of the rows that it should index")));
    }
    Ok(match count(format!("{sizes} WHERE id NOT IN ({rows})"))? {
        0 if backfilling => Condition::Noted("its program has not finished filling it".into()),
        0 => Condition::Sound,
        extra => Condition::Noted(format!(
            "it has {extra} rows that it no longer needs, which is harmless"
        )),
    })
}
