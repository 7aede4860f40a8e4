//! sqlx writes to a file, and a snapshot undoes that under its open pool.

use sqlx::sqlite::{SqliteConnectOptions, SqlitePool};
use statekeep_sqlite::Snapshots;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = SqliteConnectOptions::new().filename("notes.db").create_if_missing(true);
    let pool = SqlitePool::connect_with(options).await?;
    sqlx::query("CREATE TABLE notes AS SELECT 'kept' AS text").execute(&pool).await?;
    let snapshots = Snapshots::of("notes.db");
    let snapshot = snapshots.take()?;
    sqlx::query("UPDATE notes SET text = 'spoilt'").execute(&pool).await?;
    snapshots.restore(&snapshot, |difference| difference.rows_lost() == 1)?;
    let text: String = sqlx::query_scalar("SELECT text FROM notes").fetch_one(&pool).await?;
    assert_eq!(text, "kept");
    Ok(())
}
