//! Rewriting one database: Hermes's places as a [`Rekey`], and what only Hermes needs done with them.

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_hermes::places::{Database, Field, PROMPTS, Purge, says_owner};
use statekeep_hermes::rekey::{Rule, hashed};
use statekeep_hermes::session::PROMPT_HASHES;
use statekeep_sqlite::rekey::{self, Clash, FUNCTION_FLAGS, Found, Purpose, Search};
use statekeep_sqlite::{NameRule, Rekey, Result, db};

use super::{Collision, Reference, Rewrite, Tally};
use crate::hermes::Hermes;

/// Where in one column's values the name is.
struct InFields(Rule, &'static [Field]);

impl NameRule for InFields {
    fn rewrite(&self, text: &[u8]) -> Option<String> {
        self.0.column(self.1, text)
    }

    fn may_change(&self, text: &[u8]) -> bool {
        self.0.may_change(self.1, text)
    }
}

/// A purge changes no name, and only finds the rows that are its owner's.
struct Owned(InFields);

impl NameRule for Owned {
    fn rewrite(&self, text: &[u8]) -> Option<String> {
        self.0.rewrite(text).map(|_| String::new())
    }
}

pub(super) fn apply(
    job: &Rewrite,
    path: &Path,
    database: &Database,
    tally: &mut Tally,
) -> Result<()> {
    let purpose = match (job.dry_run, job.staged) {
        (true, _) => Purpose::Preview,
        (_, true) => Purpose::ChangeCopy,
        _ => Purpose::Change,
    };
    let rekey = places(job, database);
    let search = Search::new(&rekey, path, purpose, &Hermes, &job.progress)?;
    if job.dry_run {
        if !job.purging {
            note(&search.clashes()?, path, tally);
        }
        tally.references.extend(references(path, search.found()));
        return Ok(());
    }
    let found = search.change(|db, found| {
        if job.purging {
            return found.iter().try_for_each(|found| purge(db, database, found));
        }
        settle_clashes(db, job, path, found, tally)?;
        found.iter_mut().try_for_each(|found| {
            found.rewrite(db)?;
            if found.table == PROMPTS { refile_prompts(db, found) } else { Ok(()) }
        })
    })?;
    tally.references.extend(references(path, &found));
    Ok(())
}

/// The places in `database` that this job covers.
fn places(job: &Rewrite, database: &Database) -> Rekey {
    let mut rekey = Rekey::new(job.rule.old.as_str(), job.rule.new.as_str()).in_foreign_file();
    for table in database.tables.iter().filter(|table| job.covers(table.is_routes)) {
        let rows = match table.purge {
            Purge::Keep if job.purging => continue,
            Purge::Abandon if job.purging => "state NOT IN ('delivered', 'abandoned')",
            _ => table.rows,
        };
        for &(column, fields) in table.columns {
            let rule = InFields(job.rule.clone(), fields);
            if !job.purging {
                rekey = rekey.custom(table.name, column, rule);
            } else if says_owner(fields) {
                rekey = rekey.custom(table.name, column, Owned(rule));
            }
        }
        rekey = rekey.only_rows(table.name, rows);
    }
    rekey
}

/// Takes out the losing side of each clash, once a receipt has it.
fn settle_clashes(
    db: &Connection,
    job: &Rewrite,
    path: &Path,
    found: &[Found],
    tally: &mut Tally,
) -> Result<()> {
    let (mut clashes, first) = (Vec::new(), tally.collisions.len());
    for found in found {
        clashes.extend(found.clashes(db)?);
    }
    if clashes.is_empty() {
        return Ok(());
    }
    note(&clashes, path, tally);
    let (prefer, mut displaced) = (job.settle(&tally.collisions[first..])?, Vec::new());
    for Clash { table, renamed, existing, .. } in &clashes {
        displaced.extend(rekey::displace(db, table, prefer.loser(renamed, existing))?);
    }
    tally.receipts.push(job.keep_receipt(path, displaced)?);
    Ok(())
}

fn note(clashes: &[Clash], path: &Path, tally: &mut Tally) {
    tally.collisions.extend(clashes.iter().map(|clash| Collision {
        path: path.into(),
        place: clash.table.clone(),
        key: clash.key.clone(),
    }));
}

fn references(path: &Path, found: &[Found]) -> impl Iterator<Item = Reference> {
    rekey::places(found).into_iter().map(|(place, count)| Reference {
        path: path.into(),
        place,
        count,
    })
}

/// Files each changed prompt under its new hash, which the sessions that use it then name.
fn refile_prompts(db: &Connection, found: &Found) -> Result<()> {
    db.create_scalar_function("hash_of", 1, FUNCTION_FLAGS, |call| {
        Ok(hashed::prompt(call.get_raw(0).as_bytes().unwrap_or_default()))
    })?;
    db.execute_batch("PRAGMA defer_foreign_keys = ON")?;
    let of_sessions = db::columns(db, "sessions")?;
    let users = PROMPT_HASHES.into_iter().filter(|name| of_sessions.iter().any(|it| it == name));
    let among = found.among();
    for (table, column) in users.map(|column| ("sessions", column)).chain([(PROMPTS, "hash")]) {
        let refile = format!(
            "WITH refiled(was, now) AS MATERIALIZED (SELECT hash, hash_of(prompt) FROM {PROMPTS} WHERE {among})
             UPDATE OR REPLACE {table} SET {column} = now FROM refiled WHERE {column} = was"
        );
        db.execute(&refile, [found.row_list()])?;
    }
    Ok(())
}

fn purge(db: &Connection, database: &Database, found: &Found) -> Result<()> {
    let table = quote(&found.table);
    let change = match database.tables.iter().find(|it| it.name == found.table).map(|it| it.purge) {
        Some(Purge::Keep) | None => return Ok(()),
        Some(Purge::Delete) => format!("DELETE FROM {table}"),
        Some(Purge::Abandon) => {
            format!("UPDATE {table} SET state = 'abandoned', updated_at = unixepoch('subsec')")
        }
    };
    db.execute(&format!("{change} WHERE {}", found.among()), [found.row_list()])?;
    Ok(())
}
