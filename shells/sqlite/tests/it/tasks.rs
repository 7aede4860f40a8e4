//! Awaiting writes, reads and the close.

use statekeep_sqlite::rusqlite::Connection;
use statekeep_sqlite::{ErrorKind, Reason};

use crate::support::{ask, run, store};

#[tokio::test]
async fn writes_reads_and_the_close_are_awaited_on_one_thread() {
    let (_dir, path, store) = store("CREATE TABLE t(n UNIQUE)");
    store.queue(run("INSERT INTO t VALUES (-1)")).unwrap().await.unwrap();
    let insert = |n| store.write_async(run(&format!("INSERT INTO t VALUES ({n})")));
    // More than the queue holds, and all but the last dropped.
    Vec::from_iter((0..3000).map(insert)).pop().unwrap().await.unwrap();
    let count = |db: &Connection| {
        Ok(db.query_row("SELECT count(*) FROM t", [], |row| row.get::<_, i64>(0))?)
    };
    for read in Vec::from_iter((0..40).map(|_| store.read_async(count))) {
        assert_eq!(read.await.unwrap(), 3001);
    }
    assert!(store.read_async::<()>(|_| panic!("on purpose")).await.is_err());

    drop((insert(0), insert(3000)));
    let closed = store.close_async();
    assert_eq!(insert(3001).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(store.read_async(count).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(closed.await.unwrap_err().reason(), Reason::Unique);
    assert!(!path.with_extension("db-wal").exists());
    assert_eq!(ask(&path, "SELECT count(*) FROM t"), "3002");
}
