//! Taking a profile's store out of a zip that `hermes backup` made.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use statekeep_core::profile::ProfileName;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::db::{RawFile, copy};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};
use zip::ZipArchive;

pub(super) fn is_one(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && RawFile::open(path).and_then(|file| file.read_at(0, &mut start)).is_ok()
        && start == *b"PK\x03\x04"
}

/// Writes the store of `profile` to `output`. Returns the other profiles that the zip has stores of.
pub(super) fn unpack(
    path: &Path,
    profile: &ProfileName,
    output: &Path,
    progress: &Progress,
) -> Result<Vec<ProfileName>> {
    let broken = |why: io::Error| {
        Error::new(ErrorKind::Invalid, format!("this zip cannot be read: {why}"))
            .at(path)
            .with_hint("use another backup")
    };
    let mut archive =
        ZipArchive::new(File::open(path).at(path)?).map_err(|error| broken(error.into()))?;
    let names = (0..archive.len())
        .filter_map(|at| Some((at, archive.by_index_raw(at).ok()?.enclosed_name()?)));
    let names = Vec::from_iter(names);
    let stores = Vec::from_iter(names.iter().filter_map(|(_, name)| Some((owner(name)?, name))));
    let others = Vec::from_iter(stores.iter().map(|it| it.0.clone()).filter(|it| it != profile));
    let Some((_, store)) = stores.iter().find(|(owner, _)| owner == profile) else {
        let hint = match Vec::from_iter(others.iter().map(ProfileName::as_str)).join(", ") {
            none if none.is_empty() => "name a zip that `hermes backup` made".into(),
            others => format!(
                "it has those of {others}; name one with -p, or unpack its {STORE} and merge that"
            ),
        };
        return Err(Error::new(ErrorKind::NotFound, format!("this zip has no store of {profile}"))
            .at(path)
            .with_hint(hint));
    };
    for suffix in [""].into_iter().chain(copy::LOGS) {
        let Some((at, _)) = names.iter().find(|(_, name)| *name == fs::suffixed(store, suffix))
        else {
            continue;
        };
        let mut entry = archive.by_index(*at).map_err(|error| broken(error.into()))?;
        let (size, to) = (entry.size(), fs::suffixed(output, suffix));
        fs::require_space(fs::parent(output), size)?;
        let (mut file, mut chunk, mut done) = (fs::create_file(&to)?, Vec::new(), 0);
        // One byte more than it claims, so that its checksum is reached.
        let mut entry = entry.by_ref().take(size.saturating_add(1));
        while entry.by_ref().take(1 << 20).read_to_end(&mut chunk).map_err(broken)? > 0 {
            done += chunk.len() as u64;
            progress.report("Unpacking", done, size)?;
            io::Write::write_all(&mut file, &std::mem::take(&mut chunk)).at(&to)?;
        }
    }
    Ok(others)
}

/// Whose store it is. A zip that was made by hand has the root's folder above all.
fn owner(name: &Path) -> Option<ProfileName> {
    let parts = Vec::from_iter(name.iter().filter_map(|part| part.to_str()));
    match parts[..] {
        [STORE] | [".hermes" | "hermes", STORE] => Some(ProfileName::default_profile()),
        ["profiles", name, STORE] | [".hermes" | "hermes", "profiles", name, STORE] => {
            ProfileName::exact(name).ok()
        }
        _ => None,
    }
}
