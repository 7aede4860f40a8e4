//! The header, against what SQLite says of the same file.

use rusqlite::Connection;
use statekeep_format::{Geometry, Header};

#[test]
fn every_field_is_what_sqlite_set_and_outlives_the_start_of_the_header() {
    for encoding in ["UTF-8", "UTF-16le"] {
        let dir = tempfile::tempdir().unwrap();
        let db = Connection::open(dir.path().join("db")).unwrap();
        db.execute_batch(&format!(
            "PRAGMA encoding = '{encoding}'; PRAGMA page_size = 1024; PRAGMA auto_vacuum = 2;
             PRAGMA user_version = 7; PRAGMA application_id = 9; CREATE TABLE kept(a);
             CREATE TABLE gone AS SELECT zeroblob(5000); DROP TABLE gone"
        ))
        .unwrap();
        let pragma = |name: &str| db.pragma_query_value(None, name, |row| row.get(0)).unwrap();
        let mut bytes = std::fs::read(dir.path().join("db")).unwrap();
        let header = Header::parse(&bytes).unwrap();
        let expected = Header {
            geometry: Geometry::new(1024, 0).unwrap(),
            wal: false,
            page_count: Some(pragma("page_count")),
            first_trunk: header.first_trunk.max(1),
            free_count: pragma("freelist_count"),
            schema_cookie: pragma("schema_version"),
            largest_root: 3,
            incremental_vacuum: true,
            utf8: encoding == "UTF-8",
            user_version: 7,
            application_id: 9,
        };
        assert_eq!(header, expected);

        bytes[..32].fill(0);
        let remains = Header { wal: true, page_count: None, ..expected };
        assert_eq!(Header::remains(&bytes, header.geometry), Some(remains));
        assert_eq!(Header::remains(&[0; 100], header.geometry), None);
    }
}

#[test]
fn the_page_size_is_found_when_only_the_far_end_of_the_file_is_left() {
    let dir = tempfile::tempdir().unwrap();
    let db = Connection::open(dir.path().join("db")).unwrap();
    db.execute_batch(
        "PRAGMA page_size = 512; CREATE TABLE t(a);
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 511)
         INSERT INTO t SELECT zeroblob(400) FROM n",
    )
    .unwrap();
    let mut bytes = std::fs::read(dir.path().join("db")).unwrap();
    // With 511 pages, a step of the wrong kind would leap over all of those that are left.
    bytes.truncate(511 * 512);
    bytes[..300 * 512].fill(0);
    assert_eq!(Geometry::infer(&&bytes[..], None), Ok(Geometry::new(512, 0)));
}
