//! Which profiles' names a home holds, for finding what other tools left behind.

use std::collections::BTreeSet;

use statekeep_core::profile::ProfileName;
use statekeep_format::schema::quote;
use statekeep_hermes::json;
use statekeep_hermes::places::{Kind, Purge, ROUTES, STORE, Table, owner, says_owner};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Result, db};

use crate::home::Home;

/// The names that have routes, topics, heartbeats or deliveries in a home.
pub(crate) fn routed_names(home: &Home) -> Result<BTreeSet<ProfileName>> {
    let mut names = in_store(home, |table| table.purge != Purge::Keep).at(&home.store())?;
    let path = home.dir().join(ROUTES.file);
    if let Some(text) = fs::read_text(&path, fs::JSON_LIMIT)?.filter(|text| !text.trim().is_empty())
    {
        let text = json::strict(&text);
        let routes = json::members_at(&text, &[]).at(&path)?;
        names.extend(routes.iter().filter_map(|route| owner(Kind::Key, &json::string(route.key)?)));
    }
    Ok(names)
}

/// The names that own sessions or topics in a home's store. In a named profile's, a name that is
/// no longer live is one that the profile used to have.
pub(crate) fn owners_in(home: &Home) -> Result<BTreeSet<ProfileName>> {
    in_store(home, |table| ["sessions", "telegram_dm_topic_bindings"].contains(&table.name))
        .at(&home.store())
}

/// Whether a home's store has sessions that are filed under the default profile by name.
pub(crate) fn was_a_roots(home: &Home) -> bool {
    let sql = "SELECT 1 FROM sessions WHERE profile_name = 'default'";
    db::open_read_only(&home.store()).is_ok_and(|db| db.query_row(sql, [], |_| Ok(())).is_ok())
}

fn in_store(home: &Home, wanted: impl Fn(&Table) -> bool) -> Result<BTreeSet<ProfileName>> {
    let mut names = BTreeSet::new();
    if fs::size(&home.store())? == 0 {
        return Ok(names);
    }
    let db = db::open_read_only(&home.store())?;
    for table in STORE.tables.iter().filter(|table| wanted(table)) {
        let present = db::columns(&db, table.name)?;
        // The bot that carried a chat may be any profile's.
        let owning = (table.columns.iter())
            .filter(|(column, fields)| says_owner(fields) && *column != "transport_profile")
            .filter(|(column, _)| present.iter().any(|name| name == column));
        for (column, fields) in owning {
            let (column, table) = (quote(column), quote(table.name));
            let mut query = db.prepare(&format!("SELECT {column} FROM {table}"))?;
            let mut rows = query.raw_query();
            while let Some(row) = rows.next()? {
                let text = db::lossy_text(row, 0)?.unwrap_or_default();
                names.extend(fields.iter().filter_map(|(_, kind)| owner(*kind, &text)));
            }
        }
    }
    Ok(names)
}
