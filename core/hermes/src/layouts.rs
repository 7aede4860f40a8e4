//! The column layouts that Hermes's releases make: the last resort when a definition is lost.

use std::collections::BTreeSet;

/// Tables without which a store is of no use, even if they are empty.
pub const REQUIRED: [&str; 4] = ["schema_version", "sessions", "messages", "state_meta"];

/// One way in which a table's columns may be ordered.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The table's name.
    pub name: String,
    /// The statement that makes it.
    pub sql: String,
    /// The schema versions in which the table has just these columns.
    pub versions: std::ops::Range<i64>,
}

/// Every layout of every known table.
///
/// An upgrade adds columns at the end, so a table's order depends on each release it went through.
pub fn all() -> Vec<Layout> {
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
            let versions = reached..next.unwrap_or(i64::MAX);
            layouts.push(Layout { name: name.into(), sql, versions });
        }
    }
    layouts
}

/// Tells apart the small tables whose rows have the same types: whether a row of `table` may begin
/// with this text. `None` if there is no telling.
pub fn may_begin_with(table: &str, text: &[u8]) -> Option<bool> {
    Some(match table {
        "sqlite_sequence" => text == b"messages",
        "system_prompts" => text.len() >= 16 && text.iter().all(u8::is_ascii_hexdigit),
        "gateway_hygiene_state" => text.starts_with(b"agent:"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn sessions_has_a_layout_for_every_path_of_upgrades() {
        let sessions = super::all().into_iter().filter(|layout| layout.name == "sessions");
        let position = |sql: String| sql.split(", ").position(|it| it.starts_with("started_at"));
        let started_at: Vec<_> = sessions.filter_map(|layout| position(layout.sql)).collect();
        assert_eq!(started_at.len(), 15);
        assert!(started_at.contains(&7) && started_at.contains(&16));
    }
}
