//! Setting and reading a sample home, for the profile tests.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use crate::support::User;

impl User {
    /// Writes a file, named from the user's folder.
    pub fn put(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.dir.join(file).parent().unwrap()).unwrap();
        fs::write(self.dir.join(file), text).unwrap();
    }

    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap()
    }

    pub fn has(&self, file: &str) -> bool {
        self.dir.join(file).symlink_metadata().is_ok()
    }

    /// Each name with its state, as `profile list` has them.
    pub fn states(&self) -> String {
        let list = self.json(&["profile", "list"], 0);
        let each = list["profiles"].as_array().unwrap().iter();
        each.map(|it| format!("{}:{} ", it["name"], it["state"]).replace('"', "")).collect()
    }
}

pub fn sql(store: &Path, statements: &str) {
    Connection::open(store).unwrap().execute_batch(statements).unwrap();
}

/// The first column of each row, as text.
pub fn column(store: &Path, query: &str) -> Vec<String> {
    let db = Connection::open(store).unwrap();
    let mut query = db.prepare(query).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Every value in a home's store outside the search index, and its `sessions.json`.
pub fn everything(home: &Path) -> String {
    let store = home.join("state.db");
    let mut text = fs::read_to_string(home.join("sessions/sessions.json")).unwrap();
    for table in column(
        &store,
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%fts%'",
    ) {
        for name in column(&store, &format!("SELECT name FROM pragma_table_info('{table}')")) {
            let cast = format!(
                "SELECT iif(typeof({name}) = 'blob', hex({name}), '' || {name}) FROM {table} WHERE {name} NOT NULL"
            );
            text.extend(
                column(&store, &cast).iter().map(|value| format!("\n{table}.{name} {value}")),
            );
        }
    }
    text
}

/// `text` with `old` replaced wherever it is a whole name.
pub fn renamed(text: &str, old: &str, new: &str) -> String {
    let longer = format!("{old}2");
    text.replace(&longer, "\u{1}").replace(old, new).replace('\u{1}', &longer)
}

pub fn alias_of(name: &str) -> String {
    format!("#!/bin/sh\nexec /opt/bin/hermes -p {name} \"$@\"\n")
}
