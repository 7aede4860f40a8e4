//! Two handles that open one file while a third lets go of it.

use super::{results, sync};

#[path = "../../../../shells/sqlite/src/store/open_files.rs"]
mod open_files;

/// A race whose result is whether the two share one value, and whether that is the third's.
macro_rules! race {
    ($table:ty) => {
        || {
            use std::sync::Arc;

            let table = Arc::new(<$table>::new());
            let earlier = table.get_or_make("notes.db", || 0);
            let openers = [1, 2].map(|number| {
                let table = Arc::clone(&table);
                ::loom::thread::spawn(move || table.get_or_make("notes.db", || number))
            });
            table.get_or_make("other.db", || 3);
            drop(earlier);
            let [one, other] = openers.map(|opener| opener.join().unwrap());
            (Arc::ptr_eq(&one, &other), *one == 0)
        }
    };
}
pub(super) use race;

#[test]
fn handles_that_are_open_at_once_share_one_value() {
    assert_eq!(
        results(None, race!(open_files::OpenFiles<_, _>)),
        [(true, false), (true, true)].into()
    );
}
