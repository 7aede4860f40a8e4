//! diesel finds its rows under the name that a rekey has given them.

use diesel::{Connection, RunQueryDsl, SqliteConnection, sql_query};
use statekeep_sqlite::{Plain, Progress, Rekey};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let db = &mut SqliteConnection::establish("notes.db")?;
    sql_query("CREATE TABLE notes AS SELECT 'acme' AS tenant").execute(db)?;
    let rekey = Rekey::new("acme", "apex").column("notes", "tenant");
    rekey.apply("notes.db", &Plain, &Progress::default())?;
    assert_eq!(sql_query("DELETE FROM notes WHERE tenant = 'apex'").execute(db)?, 1);
    Ok(())
}
