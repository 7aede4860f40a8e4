//! State files that the home's owner cannot read or write.

use std::fs::Metadata;
use std::path::Path;

use statekeep_hermes::files::{self, STORE};
use statekeep_sqlite::Result;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::{fs, owner, paths};
use walkdir::WalkDir;

use super::{Finding, Visit};

/// With more than this, one command is given for the whole home.
const MOST: usize = 10;
const READ: u32 = 0o4;
const WRITE: u32 = 0o2;
const ENTER: u32 = 0o1;

pub(super) fn findings(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let Some((folder, rightful)) =
        fs::metadata(home.dir())?.and_then(|it| Some((it.clone(), owner::user_id(&it)?)))
    else {
        return Ok(Vec::new());
    };
    let name =
        |path: &Path| path.strip_prefix(home.dir()).unwrap_or(path).to_string_lossy().into_owned();
    let walk = WalkDir::new(home.dir())
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|it| is_state(&name(it.path())));
    let mut all =
        Vec::from_iter(walk.flatten().map(|entry| (name(entry.path()), entry.into_path())));
    let store = paths::real_path(&home.store());
    if store != home.store() {
        all.extend(
            paths::SIDECARS
                .map(|suffix| (format!("{STORE}{suffix}"), fs::suffixed(&store, suffix))),
        );
    }
    let (mut others, mut own) = (Vec::new(), Vec::new());
    for (name, path) in all {
        let is_ours = !path.is_symlink() || files::is_quick(&name);
        let Some(found) = fs::metadata(&path).ok().flatten().filter(|_| is_ours) else { continue };
        let is_denied = needs(&name, &found) & !owner::rights(&found, &folder) != 0;
        match owner::user_id(&found).filter(|user| *user != rightful) {
            // SQLite gives new sidecars to the owner of the store.
            Some(other) if is_denied || name.starts_with(STORE) => {
                let message = format!(
                    "{} belongs to user {other} and its home to user {rightful}, so Hermes may be unable to use it",
                    path.display()
                );
                others.push(visit.warning(
                    "wrong-owner",
                    &path,
                    message,
                    format!("sudo chown {rightful} {}", quoted(&path)),
                ));
            }
            None if is_denied => {
                let (message, rights) = (
                    format!("the owner of {} may not read or write it", path.display()),
                    if found.is_dir() { "rwx" } else { "rw" },
                );
                own.push(visit.warning(
                    "wrong-mode",
                    &path,
                    message,
                    format!("chmod u+{rights} {}", quoted(&path)),
                ));
            }
            _ => {}
        }
    }
    for (findings, command) in
        [(&mut others, format!("sudo chown -R {rightful}")), (&mut own, "chmod -R u+rwX".into())]
    {
        if findings.len() > MOST {
            let message =
                format!("{}, as with {} other files", findings[0].message, findings.len() - 1);
            *findings = vec![visit.warning(
                findings[0].kind,
                home.dir(),
                message,
                format!("{command} {}", quoted(home.dir())),
            )];
        }
    }
    Ok([others, own].concat())
}

fn is_state(name: &str) -> bool {
    let is_bulk = files::bulk(name).is_some_and(|bulk| !["logs", "sessions"].contains(&bulk));
    is_written_in_place(name) || !(files::is_skipped(name) || is_bulk)
}

fn is_written_in_place(name: &str) -> bool {
    let is_lock = name.ends_with(".lock") && files::is_skipped(name);
    is_lock
        || files::is_sidecar(name)
        || files::is_named_as_database(name)
        || name.ends_with(".log")
}

/// Skills may come from a read-only source, and people keep their secrets read-only.
fn needs(name: &str, found: &Metadata) -> u32 {
    let is_written =
        is_written_in_place(name) || files::leads_to_quick(name) || files::is_quick(name);
    READ | if is_written && name != ".env" { WRITE } else { 0 }
        | if found.is_dir() { ENTER } else { 0 }
}
