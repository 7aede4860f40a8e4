//! Whether a file and the WAL beside it belong together. They are paired by name alone.

use std::collections::HashMap;

use statekeep_format::salvage::Soundness;
use statekeep_format::tree::{self, Chains};
use statekeep_format::{PageSet, Pages};

use super::Catalog;
use crate::db::Image;
use crate::error::Result;
use crate::progress::Progress;

/// The file alone, if it reads better so than through its WAL.
pub(super) fn better_alone(image: &Image, progress: &Progress) -> Result<Option<Image>> {
    let Some(alone) = image.without_wal()? else { return Ok(None) };
    let together = measure(image, progress)?;
    if together.faults == 0 {
        return Ok(None);
    }
    Ok(measure(&alone, progress)?.disowns_wal(together).then_some(alone))
}

fn measure(image: &Image, progress: &Progress) -> Result<Soundness> {
    let mut soundness = Soundness::default();
    let Some(geometry) = image.infer_geometry()? else { return Ok(soundness) };
    let pages = image.pages(geometry);
    let mut taken = PageSet::new(pages.count());
    let catalog = Catalog::walk(&pages, &mut taken)?;
    soundness.has_schema = catalog.complete && !catalog.objects.is_empty();
    soundness.faults = u64::from(!catalog.complete);
    let mut entries = HashMap::new();
    for object in catalog.objects.iter().filter(|object| object.root_page != 0) {
        let root = (object.root_page, object.tree_kind());
        let tree = tree::walk(&pages, root, Chains::Follow, &mut taken, &mut |_| progress.check())?;
        soundness.faults += tree.bad_pages.len() as u64 + tree.broken_chains;
        soundness.entries += tree.entries;
        entries.insert(&object.name, tree.entries);
    }
    let indexes = catalog.objects.iter().filter(|object| object.is_full_index());
    let out_of_step = indexes.filter(|index| entries.get(&index.name) != entries.get(&index.table));
    soundness.faults += out_of_step.count() as u64;
    Ok(soundness)
}
