//! Which files of a home a snapshot holds.

use std::collections::BTreeSet;
use std::path::Path;

use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::{BULK, STORE, TAKEN, is_sidecar};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

/// The files that a snapshot of `home` would hold now, and those whose names no manifest can hold.
pub(crate) fn present(home: &Path) -> Result<(BTreeSet<InsidePath>, Vec<String>)> {
    let (mut found, mut left_out) = (BTreeSet::new(), Vec::new());
    let mut pending: Vec<_> = TAKEN.into_iter().map(|name| (name.to_owned(), true)).collect();
    while let Some((name, is_named)) = pending.pop() {
        let path = home.join(&name);
        let Some(metadata) = fs::metadata(&path)? else { continue };
        if name == STORE && !metadata.is_file() {
            return Err(Error::new(ErrorKind::Invalid, "it is not a regular file").at(&path));
        }
        if metadata.is_file() && !is_sidecar(&name) && !name.ends_with(".lock") {
            match InsidePath::try_from(name.clone()) {
                Ok(file) => drop(found.insert(file)),
                Err(_) => left_out.push(name),
            }
        // A linked folder that we found by walking could lead anywhere, or round in a circle.
        } else if metadata.is_dir() && (is_named || !path.is_symlink()) {
            let children = fs::list(&path)?;
            let nameless = children.iter().filter(|child| fs::name(child).is_none());
            left_out.extend(
                nameless
                    .filter_map(|child| Some(format!("{name}/{}", child.file_name()?.display()))),
            );
            let children = children.iter().filter_map(|child| fs::name(child));
            let wanted =
                children.filter(|child| !(name.starts_with("kanban/") && BULK.contains(child)));
            pending.extend(wanted.map(|child| (format!("{name}/{child}"), false)));
        }
    }
    Ok((found, left_out))
}
