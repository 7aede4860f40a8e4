//! SQLite skips triggers when it reads a schema read-only, as a check does. A writer parses them,
//! and one that is garbled makes its every statement fail.

use rusqlite::Connection;
use statekeep_core::health::Damage;
use statekeep_format::schema::{SchemaObject, quote};

use super::findings::Findings;
use crate::error::{Error, Result};

/// Has each trigger parsed in a database of no consequence, on a stand-in for its table.
pub(super) fn check(schema: &[SchemaObject], findings: &mut Findings) -> Result<()> {
    let db = Connection::open_in_memory()?;
    for trigger in schema.iter().filter(|object| object.kind == "trigger") {
        let is_subject = |object: &&SchemaObject| {
            object.kind != "trigger" && object.name.eq_ignore_ascii_case(&trigger.table)
        };
        let name = quote(&trigger.table);
        let stand_in = match schema.iter().find(is_subject) {
            Some(view) if view.kind == "view" => {
                format!("CREATE VIEW IF NOT EXISTS {name} AS SELECT 1")
            }
            Some(_) => format!("CREATE TABLE IF NOT EXISTS {name}(x)"),
            None => String::new(),
        };
        let is_trigger =
            trigger.sql.get(..14).is_some_and(|s| s.eq_ignore_ascii_case("CREATE TRIGGER"));
        let parses = || {
            db.execute_batch(&stand_in)?;
            db.execute(&trigger.sql, [])?;
            db.execute(&format!("DROP TRIGGER {}", quote(&trigger.name)), [])
        };
        match is_trigger.then(parses) {
            Some(Ok(_)) => {}
            Some(Err(error)) => findings.damaged(Damage::Schema, &trigger.name, Error::from(error)),
            None => findings.damaged(Damage::Schema, &trigger.name, "its statement is garbled"),
        }
    }
    Ok(())
}
