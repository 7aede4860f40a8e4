//! The settings files that Hermes must be able to parse.

use statekeep_core::restore::InsidePath;
use statekeep_hermes::manifest::Scope;
use statekeep_hermes::settings::{flaw, must_parse};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, Result};

use super::{Finding, Visit};
use crate::snapshot::Snapshot;
use crate::snapshot::contents::Walk;

pub(super) fn findings(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for file in
        Walk::new(home.dir(), Scope::Quick).run()?.files.iter().filter(|it| must_parse(it.as_str()))
    {
        let path = home.dir().join(file.as_str());
        // One that cannot be read has another finding.
        let bytes = fs::read(&path, fs::JSON_LIMIT).ok().flatten();
        let Some(why) = bytes.and_then(|bytes| flaw(file.as_str(), &bytes)) else { continue };
        let next = match visit.listing.snapshots.iter().find(|it| has_whole(it, file)) {
            Some(snapshot) => {
                Advice::from(Action::RestoreOnly(vec![file.to_string()], snapshot.reference()))
            }
            None => {
                format!("correct {} by hand: no snapshot has a copy that parses", path.display())
                    .into()
            }
        };
        findings.push(visit.problem(
            "unparseable-file",
            &path,
            format!("{file} does not parse: {why}"),
            next,
        ));
    }
    Ok(findings)
}

fn has_whole(snapshot: &Snapshot, file: &InsidePath) -> bool {
    snapshot
        .read_file(file)
        .ok()
        .flatten()
        .is_some_and(|bytes| !bytes.is_empty() && flaw(file.as_str(), &bytes).is_none())
}
