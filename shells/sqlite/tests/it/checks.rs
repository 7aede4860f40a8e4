//! Checks of a file that changes under them.

use std::fs::File;
use std::path::PathBuf;

use statekeep_sqlite::dialect::{KnownIndex, SchemaObject};
use statekeep_sqlite::{Depth, Dialect, Progress, Verdict, check};

use crate::support::store;

/// Is asked for its indexes once the schema has been read.
struct EmptiesIt(PathBuf);

impl Dialect for EmptiesIt {
    fn search_indexes(&self, _: &[SchemaObject]) -> Vec<KnownIndex> {
        File::options().write(true).open(&self.0).unwrap().set_len(0).unwrap();
        Vec::new()
    }
}

#[test]
fn a_file_that_is_emptied_during_a_check_is_busy_and_not_corrupt() {
    let (_dir, path, store) = store("CREATE TABLE t(n)");
    drop(store);
    let health = check(&path, &EmptiesIt(path.clone()), Depth::Pages, &Progress::default());
    assert!(matches!(health.as_ref().unwrap().verdict, Verdict::Busy(_)), "{health:?}");
}
