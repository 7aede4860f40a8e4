//! Writing files out of a repository. After months of small changes a store's chunks lie all over
//! it, so they are read in the order of the packs, and each is written where it belongs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rustic_core::{DataId, TreeId};
use statekeep::{Error, ErrorKind, Progress, Result};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;

use crate::view::{Spot, View};

struct Chunk<'a> {
    id: DataId,
    spot: Spot,
    file: &'a Path,
    offset: u64,
}

pub(crate) fn run(
    view: &mut View,
    top: TreeId,
    files: &BTreeMap<String, PathBuf>,
    progress: &Progress,
) -> Result<BTreeMap<PathBuf, Error>> {
    let mut lost = BTreeMap::new();
    let mut unless_damage = |file: &Path, result: Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            lost.insert(file.to_owned(), error);
            Ok(())
        }
        result => result,
    };
    let wanted = BTreeSet::from_iter(files.keys().flat_map(|name| Path::new(name).ancestors()));
    let places =
        BTreeMap::from_iter(files.iter().map(|(name, place)| (Path::new(name), place.as_path())));
    let (mut chunks, mut made) = (Vec::new(), Vec::new());
    view.walk(
        top,
        |path| wanted.contains(path),
        |view, path, node| {
            let Some(file) = places.get(path.as_path()).copied().filter(|_| node.is_file()) else {
                return Ok(());
            };
            let mut offset = 0;
            let listed = node.content.iter().flatten().try_for_each(|id| {
                let spot = view.spot(id)?;
                let next = offset + u64::from(spot.length);
                chunks.push(Chunk { id: *id, spot, file, offset });
                offset = next;
                Ok(())
            });
            unless_damage(file, listed)?;
            made.push(file);
            fs::create_file(file).map(drop)
        },
    )?;
    chunks.sort_by_key(|chunk| (chunk.spot.pack, chunk.file, chunk.offset));
    let mut done = 0;
    for in_pack in chunks.chunk_by(|one, next| one.spot.pack == next.spot.pack) {
        progress.report("Fetching", done, chunks.len() as u64)?;
        let start = in_pack.iter().map(|chunk| chunk.spot.start).min().unwrap_or(0);
        let end = in_pack.iter().map(|chunk| chunk.spot.end).max().unwrap_or(0);
        // Each chunk is then read alone, and fails or not by itself.
        view.backend.fault(view.backend.hold(&in_pack[0].spot.pack, start..end))?;
        for of_file in in_pack.chunk_by(|one, next| one.file == next.file) {
            let (path, mut file) = (of_file[0].file, open(of_file[0].file)?);
            let written = of_file.iter().try_for_each(|chunk| {
                let bytes = view.chunk(&chunk.id)?;
                file.seek(SeekFrom::Start(chunk.offset))
                    .and_then(|_| file.write_all(&bytes))
                    .at(path)
            });
            unless_damage(path, written)?;
        }
        done += in_pack.len() as u64;
    }
    made.iter().try_for_each(|path| open(path)?.sync_all().at(path))?;
    BTreeSet::from_iter(made.iter().map(|path| fs::parent(path)))
        .into_iter()
        .try_for_each(fs::sync_dir)?;
    Ok(lost)
}

fn open(path: &Path) -> Result<File> {
    File::options().write(true).open(path).at(path)
}
