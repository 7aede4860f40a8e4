//! The parser of FTS5 declarations, against SQLite's own reading of them.

use rusqlite::Connection;
use statekeep_format::fts::{Content, Declaration};

/// Of any declaration that SQLite accepts, we see the same columns, and the same source of text.
pub fn check(input: &[u8]) {
    let sql = format!("CREATE VIRTUAL TABLE t USING fts5({})", String::from_utf8_lossy(input));
    Declaration::parse(&sql);
    let db = Connection::open_in_memory().unwrap();
    if db.execute(&sql, []).is_err() {
        return;
    }
    let texts = |sql| -> Vec<String> {
        db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().flatten().collect()
    };
    let Some(stored) = texts("SELECT sql FROM sqlite_master WHERE name = 't'").pop() else {
        return;
    };
    let Declaration { columns, content, .. } = Declaration::parse(&stored).unwrap();
    assert_eq!(columns, texts("SELECT name FROM pragma_table_info('t')"));
    assert_eq!(
        content == Content::Own,
        !texts("SELECT name FROM sqlite_master WHERE name = 't_content'").is_empty()
    );
}

/// What goes between the brackets.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "content, tool_name, content='messages_fts_src', content_rowid='id', tokenize='trigram'",
        "\"a,\"\"b\" UNINDEXED, [c d], `e`, prefix = '2 3', detail=none",
        "a, content=''",
        "'a=b'unindexed, /* it's, */ c -- d,\n, co=t2",
    ])
}
