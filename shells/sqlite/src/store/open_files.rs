//! One value for each file that this process has open, for as long as anyone uses it.

use std::sync::{Arc, Weak};

use super::sync::{Mutex, lock};

pub(super) struct OpenFiles<Id, File>(Mutex<Vec<(Id, Weak<File>)>>);

impl<Id: Clone + PartialEq, File> OpenFiles<Id, File> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(super) fn get_or_make(&self, id: Id, make: impl FnOnce() -> File) -> Arc<File> {
        let mut files = lock(&self.0);
        files.retain(|(_, file)| file.strong_count() > 0);
        let mut same = files.iter().filter(|(other, _)| *other == id);
        same.find_map(|(_, file)| file.upgrade()).unwrap_or_else(|| {
            let file = Arc::new(make());
            files.push((id, Arc::downgrade(&file)));
            file
        })
    }
}
