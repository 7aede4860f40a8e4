//! The notes service: its schema, and what it does with a request.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use statekeep_sqlite::rusqlite::functions::FunctionFlags;
use statekeep_sqlite::rusqlite::{Connection, params_from_iter};
use statekeep_sqlite::{
    Depth, Migrations, OnConnect, Progress, Reason, Rekey, Snapshots, Store, StoreOptions, Verdict,
    check,
};

pub const FIRST: &str = "
    CREATE TABLE tenants(name TEXT PRIMARY KEY);
    CREATE TABLE notes(id INTEGER PRIMARY KEY, tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
                       key TEXT NOT NULL UNIQUE, meta TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX notes_by_slug ON notes(slug(text));";

/// It rebuilds `tenants`, which with foreign keys on would delete every note.
pub const SECOND: &str = "
    CREATE TABLE new_tenants(name TEXT PRIMARY KEY CHECK (name = slug(name))) WITHOUT ROWID;
    INSERT INTO new_tenants SELECT name FROM tenants;
    DROP TABLE tenants;
    ALTER TABLE new_tenants RENAME TO tenants;
    CREATE VIRTUAL TABLE search USING fts5(text, content = notes, content_rowid = id);
    INSERT INTO search(search) VALUES ('rebuild');
    CREATE TRIGGER note_added AFTER INSERT ON notes BEGIN
        INSERT INTO search(rowid, text) VALUES (new.id, new.text);
    END;";

/// The schema calls this function, so every connection needs it: those that check and repair too.
fn hook() -> OnConnect {
    OnConnect::new(|db| {
        let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
        Ok(db.create_scalar_function("slug", 1, flags, |call| {
            Ok(call.get::<String>(0)?.to_lowercase().replace(' ', "-"))
        })?)
    })
}

#[derive(Clone)]
pub struct Notes(pub Arc<Store>);

impl Notes {
    /// Opens the store. If that was cut to nothing, its newest snapshot is put back first.
    pub fn open(path: &Path, migrations: &Migrations<'_>) -> Result<Self> {
        let snapshots = Snapshots::of(path).with_dialect(hook());
        let verdict = check(path, &hook(), Depth::Probe, &Progress::default())?.verdict;
        if let Verdict::Empty(_) = verdict
            && let Some(newest) = snapshots.list()?.iter().find(|it| it.is_good())
        {
            // The file holds no row to lose, and what is left of it is set aside.
            snapshots.restore(newest, |difference| difference.rows_lost() == 0)?;
            eprintln!("The store was empty, and has gone back to {}", newest.path.display());
        }
        let mut options = StoreOptions::default();
        options.on_connect = Some(hook());
        Ok(Self(Arc::new(Store::open_migrated(path, &options, migrations)?)))
    }

    /// Answers one line, such as `add acme tea Buy green tea`.
    pub async fn answer(self, request: String) -> Result<String> {
        match Vec::from_iter(request.splitn(4, ' ').map(String::from)).as_slice() {
            [verb, tenant, title, text] if verb == "add" => {
                self.add(tenant.clone(), format!("{tenant}/{title}"), text.clone()).await
            }
            [verb, tenant, word] if verb == "search" => self.search(tenant.clone(), word).await,
            [verb] if verb == "list" => self.list().await,
            [verb, old, new] if verb == "rename" => {
                // `notes.tenant` follows by its foreign key.
                let rekey = Rekey::new(old, new)
                    .column("tenants", "name")
                    .part("notes", "key", "/", 0)
                    .json("notes", "meta", &["owner"]);
                let rename = move || self.0.rekey(&rekey, &Progress::default());
                Ok(format!("renamed {}", tokio::task::spawn_blocking(rename).await??.values()))
            }
            [verb] if verb == "snapshot" => {
                tokio::task::spawn_blocking(move || self.0.snapshots().take()).await??;
                Ok("kept".into())
            }
            _ => bail!("{request:?} is none of add, search, list, rename and snapshot"),
        }
    }

    async fn add(&self, tenant: String, key: String, text: String) -> Result<String> {
        let answer = format!("added {key}");
        let added = self.0.write_async(move |db| {
            db.execute("INSERT OR IGNORE INTO tenants VALUES (?)", [&tenant])?;
            let sql = "INSERT INTO notes(tenant, key, meta, text)
                       VALUES (?1, ?2, json_object('owner', ?1), ?3)";
            Ok(db.execute(sql, (tenant, key, text))?)
        });
        match added.await {
            Ok(_) => Ok(answer),
            Err(error) if error.reason() == Reason::Unique => Ok("taken".into()),
            Err(error) => Err(error.into()),
        }
    }

    async fn search(&self, tenant: String, word: &str) -> Result<String> {
        let phrase = format!("\"{}\"", word.replace('"', "\"\""));
        let sql = "SELECT 'found ' || count(*) FROM search(?) JOIN notes ON id = search.rowid
                   WHERE tenant = ?";
        let found = move |db: &_| Ok(query(db, sql, &[&phrase, &tenant])?.concat());
        Ok(self.0.read_async(found).await?)
    }

    async fn list(&self) -> Result<String> {
        let sql = "SELECT concat_ws(' ', key, tenant, meta, text) FROM notes ORDER BY key";
        Ok(self.0.read_async(move |db| query(db, sql, &[])).await?.join("\n"))
    }
}

fn query(db: &Connection, sql: &str, values: &[&str]) -> statekeep_sqlite::Result<Vec<String>> {
    let values = params_from_iter(values);
    Ok(db.prepare_cached(sql)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
}
