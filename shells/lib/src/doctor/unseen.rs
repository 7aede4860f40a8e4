//! History that is in a store, and that Hermes does not show as it should.

use rusqlite::Connection;
use statekeep_hermes::oddities::{ALL, Cure, Oddity};
use statekeep_sqlite::db::lossy_text;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::{Action, ErrorKind, Result};

use super::{Finding, Visit};
use crate::hermes::chats;
use crate::home::Home;

/// Of one kind, in one store.
const MOST: usize = 10;

pub(super) fn oddities(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let homes = visit.locker.layout.homes()?;
    let others =
        homes.iter().map(|it| it.name()).filter(|it| *it != home.name() && !it.is_default());
    let others = serde_json::Value::from_iter(others.map(|it| it.as_str())).to_string();
    let (store, mut findings) = (home.store(), Vec::new());
    for oddity in
        ALL.iter().filter(|it| visit.counts.is_some() && (visit.options.deep || !it.is_deep))
    {
        visit.locker.progress.report("Looking at the chats", 0, 0)?;
        let found = match chats::read(&store, |db| ask(db, oddity, &others)) {
            Err(error) if error.kind() == ErrorKind::Sql || error.is_about_content() => None,
            found => found?,
        };
        for (name, count) in found.into_iter().flatten() {
            let fill =
                |text: &str| text.replace("{count}", &count.to_string()).replace("{name}", &name);
            let next = match oddity.cure {
                Cure::Hermes(sentence) => fill(sentence),
                Cure::Sql(sql) => format!("sqlite3 {} {}", quoted(&store), quoted(sql)),
            };
            let finding =
                || Ok(Some(visit.warning(oddity.kind, &store, fill(oddity.sentence), next)));
            findings.extend(visit.unless_accepted(&format!("{} {name}", oddity.kind), finding)?);
        }
    }
    Ok(findings)
}

fn ask(db: &Connection, oddity: &Oddity, others: &str) -> Result<Vec<(String, i64)>> {
    let mut query = db.prepare(oddity.query)?;
    let values = rusqlite::params_from_iter([others].into_iter().take(query.parameter_count()));
    let rows = query
        .query_map(values, |row| Ok((lossy_text(row, 0)?.unwrap_or_default(), row.get(1)?)))?;
    Ok(rows.take(MOST).collect::<rusqlite::Result<_>>()?)
}

/// The profile that Hermes opens has next to nothing, and another has the history.
pub(super) fn inactive(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let layout = visit.locker.layout;
    // Many leave the default profile unused, and start another by its alias.
    let few = if home.name().is_default() { 0 } else { 10 };
    let is_active = layout.active_name().is_ok_and(|name| name == *home.name());
    let Some(own) = visit.counts.map(|it| it.messages).filter(|own| is_active && *own <= few)
    else {
        return Ok(Vec::new());
    };
    let count = |it: Home| Some((chats::totals(&it.store()).ok()??[1], it.name().clone()));
    let fullest = layout
        .homes()?
        .into_iter()
        .filter_map(count)
        .max()
        .filter(|(messages, _)| *messages > 10 * own.max(1));
    let finding = fullest.map(|(messages, name)| {
        let message = format!("it is the active profile and has {own} messages; Hermes does not show the {messages} of {name} in it");
        visit.warning("inactive-history", home.dir(), message, Action::Use(name))
    });
    Ok(Vec::from_iter(visit.unless_accepted("inactive-history", || Ok(finding))?))
}
