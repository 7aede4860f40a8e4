//! What an update has changed in a home, besides the store.

use statekeep_core::restore::InsidePath;
use statekeep_hermes::entries;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::Scope;
use statekeep_sqlite::db::copy;
use statekeep_sqlite::{Progress, Result};

use crate::hermes::counts;
use crate::home::Home;
use crate::locked::Locked;
use crate::snapshot::Snapshot;
use crate::snapshot::contents::Walk;
use crate::snapshot::loss::notes::{self, Note, Standing};
use crate::snapshot::loss::{self, Loss, State};

/// The plain files that are new since `snapshot`, or have other bytes.
pub(super) fn changed(
    home: &Home,
    snapshot: &Snapshot,
    progress: &Progress,
) -> Result<Vec<InsidePath>> {
    let contents = Walk::new(home.dir(), Scope::Agent).run()?;
    let differs = |file: &&InsidePath| {
        let before =
            snapshot.manifest.statekeep.as_ref().and_then(|record| record.blake3.get(file));
        copy::hash(&home.dir().join(file.as_str()), progress).is_ok_and(|now| before != Some(&now))
    };
    let counts = |file: &&InsidePath| {
        files::is_restored(file)
            && !entries::is_passing_file(file.as_str())
            && !snapshot.manifest.is_database(file)
    };
    let changed = contents
        .files
        .difference(&contents.databases)
        .filter(counts)
        .filter(differs)
        .cloned()
        .collect();
    progress.check().map(|()| changed)
}

/// Counts what is gone since `snapshot`, and notes it, which keeps that snapshot.
pub(super) fn gone(
    Locked { layout, progress, .. }: Locked<'_>,
    home: &Home,
    snapshot: &Snapshot,
    is_store_settled: bool,
) -> Result<Vec<Loss>> {
    loss::forget_mended(layout, home)?;
    let counts = counts::of_live(&home.store(), progress).ok();
    let now = State::of_home(home, std::slice::from_ref(snapshot), counts)?;
    let mut all = State::of_snapshot(snapshot)?.gone_in(&now, layout, home);
    all.retain(|gone| is_store_settled || gone.file != STORE);
    let notes = notes::all(home)?;
    for gone in all.iter().filter(|it| it.matters) {
        let is_open =
            gone.is_large_beyond(notes::accepted(&notes, &gone.file, snapshot.age_key().0));
        Note::of(snapshot, gone, if is_open { Standing::Open } else { Standing::Taken })
            .write(home)?;
    }
    all.into_iter().map(|gone| Loss::new(home, snapshot, gone)).collect()
}
