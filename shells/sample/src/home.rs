//! A whole sample root.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::store::identity::Route;
use crate::store::{Layout, Spec};

/// The named profiles of a sample root. The names are near misses of one another on purpose.
pub const PROFILES: [&str; 3] = ["mybot", "mybot2", "my_bot"];

/// Writes a root with the default profile and [`PROFILES`], as a multiplexing gateway leaves it:
/// the root's store has sessions and routes of every profile.
pub fn write_home(root: &Path, layout: Layout) -> Result<()> {
    let everyone = ["default"].into_iter().chain(PROFILES).map(String::from).collect();
    write_profile(root, &Spec { profiles: everyone, routes: 4, ..Spec::new(layout) })?;
    for (name, seed) in PROFILES.into_iter().zip(1..) {
        let profiles = vec![name.into()];
        let spec = Spec { sessions: 3, messages: 12, profiles, seed, ..Spec::new(layout) };
        write_profile(&root.join("profiles").join(name), &spec)?;
    }
    Ok(())
}

fn write_profile(dir: &Path, spec: &Spec) -> Result<()> {
    fs::create_dir_all(dir.join("sessions"))?;
    fs::create_dir_all(dir.join("memories"))?;
    let dir = &dunce::canonicalize(dir)?;
    fs::write(dir.join("config.yaml"), "model:\n  default: sample-model # the cheapest\n")?;
    fs::write(dir.join(".env"), "# no secrets in a sample\n")?;
    fs::write(dir.join("memories").join("MEMORY.md"), "Prefers short answers.\n")?;
    let routes = (0..spec.routes).map(|index| Route::of(spec, index));
    let index: Map<_, _> =
        routes.map(|route| (route.key.clone(), route.entry(spec.layout))).collect();
    fs::write(dir.join("sessions").join("sessions.json"), format!("{:#}", Value::Object(index)))?;
    spec.write(&dir.join("state.db"))
}

/// Copies a home's store and config into a snapshot as Hermes makes them, and returns its folder.
///
/// `id` is like `20260718-132211-pre-update`. Nothing may have the store open.
pub fn write_hermes_snapshot(home: &Path, id: &str) -> Result<PathBuf> {
    let dir = home.join("state-snapshots").join(id);
    fs::create_dir_all(&dir)?;
    let mut files = Map::new();
    let mut total = 0;
    for name in ["state.db", "config.yaml"] {
        fs::copy(home.join(name), dir.join(name))?;
        let size = dir.join(name).metadata()?.len();
        files.insert(name.into(), size.into());
        total += size;
    }
    let manifest = json!({
        "id": id,
        "timestamp": id.get(..15),
        "label": id.get(16..),
        "file_count": files.len(),
        "total_size": total,
        "files": files,
    });
    fs::write(dir.join("manifest.json"), format!("{manifest:#}"))?;
    Ok(dir)
}
