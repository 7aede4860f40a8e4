//! The column layouts that Hermes's releases make: the last resort when a definition is lost.

use std::collections::BTreeSet;

use super::Definition;
use super::table::{SEQUENCES, Table};

/// One way in which a table's columns may be ordered.
pub(super) struct Layout {
    pub(super) table: Table,
    /// The schema versions in which the table has just these columns.
    pub(super) versions: std::ops::Range<i64>,
}

/// Every layout of every known table.
///
/// An upgrade adds columns at the end, so a table's order depends on each release it went through.
pub(super) fn layouts() -> Vec<Layout> {
    let mut layouts = Vec::new();
    let text = include_str!("known_tables.txt").replace('\r', "");
    for block in text.split("\n\n").filter(|block| !block.starts_with('#')) {
        let mut lines = block.lines();
        let title = lines.next().unwrap_or_default();
        let (name, key) = match title.split_once(' ') {
            Some((name, key)) => (name, format!(", PRIMARY KEY {key}")),
            None => (title, String::new()),
        };
        let columns: Vec<(i64, &str)> = lines
            .filter_map(|line| line.trim().split_once(' '))
            .filter_map(|(since, column)| Some((since.parse().ok()?, column)))
            .collect();
        let releases = Vec::from_iter(columns.iter().map(|c| c.0).collect::<BTreeSet<_>>());
        for chosen in 1..1_u32 << releases.len() {
            let path = releases.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
            let (mut ordered, mut reached) = (Vec::new(), 0);
            for (_, &release) in path {
                let added = columns.iter().filter(|c| reached < c.0 && c.0 <= release);
                ordered.extend(added.map(|column| column.1));
                reached = release;
            }
            let next = releases.iter().copied().find(|release| *release > reached);
            let sql = format!("CREATE TABLE {name} ({}{key})", ordered.join(", "));
            let table = Table::define(name, &sql, Definition::KnownLayout);
            let versions = reached..next.unwrap_or(i64::MAX);
            layouts.extend(table.map(|table| Layout { table, versions }));
        }
    }
    let sequences = Table::define(SEQUENCES, "", Definition::KnownLayout);
    layouts.extend(sequences.map(|table| Layout { table, versions: 0..i64::MAX }));
    layouts
}

#[cfg(test)]
mod tests {
    #[test]
    fn sessions_has_a_layout_for_every_path_of_upgrades() {
        let layouts = super::layouts();
        let sessions = layouts.iter().filter(|layout| layout.table.name == "sessions");
        let started_at: Vec<_> = sessions.filter_map(|l| l.table.position("started_at")).collect();
        assert_eq!(started_at.len(), 15);
        assert!(started_at.contains(&7) && started_at.contains(&16));
    }
}
