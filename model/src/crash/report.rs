//! What a sweep tried, as a table, and what failed, grouped by cause.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use super::fault::{Fault, Trouble};
use super::stage::Mode;
use super::verdict::{Kind, Violation};

pub(super) struct Failure {
    /// `None` for the undisturbed run.
    pub fault: Option<Fault>,
    pub violation: Violation,
    pub story: Vec<String>,
}

/// The results of one scene in one mode.
pub(super) struct Tally {
    pub scene: &'static str,
    pub mode: Mode,
    calls: usize,
    /// How many were tried, for each of [`Trouble::FAMILIES`].
    pub faults: [usize; 4],
    /// How many different disks they left.
    pub recoveries: usize,
    /// The faults after which the home did not end as undisturbed, and the user was told.
    pub reported: Vec<Fault>,
    pub failures: Vec<Failure>,
}

impl Tally {
    pub(super) fn new(scene: &'static str, mode: Mode, calls: usize) -> Self {
        let (reported, failures) = (Vec::new(), Vec::new());
        Self { scene, mode, calls, faults: [0; 4], recoveries: 0, reported, failures }
    }

    fn columns(&self) -> [usize; 8] {
        let [kills, cuts, full, errors] = self.faults;
        let (reported, failed) = (self.reported.len(), self.failures.len());
        [self.calls, kills, cuts, full, errors, self.recoveries, reported, failed]
    }
}

/// The results of a sweep. It prints as Markdown.
pub struct Report {
    pub(super) binary: PathBuf,
    pub(super) seed: u64,
    pub(super) tallies: Vec<Tally>,
}

impl Report {
    /// The kind of each failure.
    pub fn failures(&self) -> Vec<Kind> {
        self.tallies.iter().flat_map(|it| &it.failures).map(|it| it.violation.kind).collect()
    }

    fn table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let families = Trouble::FAMILIES.join(" | ");
        writeln!(f, "| Scene | Calls | {families} | Recoveries | Reported | Failed |")?;
        writeln!(f, "|---|{}", "--:|".repeat(8))?;
        let scenes = self.tallies.chunk_by(|one, other| one.scene == other.scene);
        let rows = scenes.map(|modes| (format!("`{}`", modes[0].scene), modes));
        for (name, tallies) in rows.chain([("All".into(), &self.tallies[..])]) {
            write!(f, "| {name} |")?;
            for column in 0..8 {
                write!(f, " {} |", tallies.iter().map(|it| it.columns()[column]).sum::<usize>())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn group(&self, f: &mut fmt::Formatter<'_>, tally: &Tally, group: &[&Failure]) -> fmt::Result {
        let first = group[0];
        let scene = format!("{}/{}", tally.scene, tally.mode.name());
        writeln!(f, "\n## {scene}: {}", first.violation)?;
        let faults: Vec<_> = group.iter().filter_map(|it| it.fault).collect();
        writeln!(f, "{}", if faults.is_empty() { "no fault".into() } else { list(&faults) })?;
        for line in first.story.iter().chain([&first.violation.detail]) {
            writeln!(f, "    {line}")?;
        }
        // Any fault will do for the undisturbed run, which is judged first.
        let fault = first.fault.map_or("kill@0".into(), |fault| fault.to_string());
        let (binary, seed) = (self.binary.display(), self.seed);
        writeln!(
            f,
            "CRASH_BINARY={binary} CRASH_SCENES={scene} CRASH_FAULT={fault} CRASH_SEED={seed} \
             cargo run -p statekeep-model --example crash"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table(f)?;
        for tally in self.tallies.iter().filter(|tally| !tally.reported.is_empty()) {
            let (scene, mode) = (tally.scene, tally.mode.name());
            writeln!(f, "\n{scene}/{mode} ends otherwise, and says so: {}", list(&tally.reported))?;
        }
        for tally in &self.tallies {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for failure in &tally.failures {
                groups.entry(failure.violation.to_string()).or_default().push(failure);
            }
            groups.values().try_for_each(|group| self.group(f, tally, group))?;
        }
        Ok(())
    }
}

/// Up to three faults of each trouble, and how many there are.
fn list(faults: &[Fault]) -> String {
    let mut faults = faults.to_vec();
    faults.sort();
    let troubles = faults.chunk_by(|one, other| one.trouble == other.trouble);
    let some = troubles.flat_map(|alike| alike.iter().take(3)).map(Fault::to_string);
    format!("{} faults: {}", faults.len(), some.collect::<Vec<_>>().join(" "))
}
