//! When Hermes deletes old conversations by itself.

use std::ops::RangeInclusive;

use crate::yaml::Document;

/// The setting.
pub const SETTING: &str = "sessions.auto_prune";
/// The key in `state_meta` of the time at which it last did.
pub const LAST_RUN: &str = "last_auto_prune";
/// The first schema, that of 0.21, whose releases prune unless they are told not to.
const ON_BY_DEFAULT: i64 = 30;
const DAY: i64 = 86_400;

/// What a `config.yaml` says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pruning {
    is_set_on: Option<bool>,
    /// After how many idle days a conversation that has ended is deleted.
    pub days: u32,
}

impl Pruning {
    /// One that does not parse says nothing, as to Hermes.
    pub fn of(config: &str) -> Self {
        let document = Document::parse(config).ok();
        let setting = |name| document.as_ref()?.texts(&["sessions", name]).pop();
        let is_on =
            |text: String| !["false", "no", "off", "0"].contains(&text.to_lowercase().as_str());
        let days = setting("retention_days").and_then(|days| days.parse().ok()).unwrap_or(90);
        Self { is_set_on: setting("auto_prune").map(is_on), days }
    }

    /// Whether a release with this schema prunes.
    pub fn is_on(self, schema_version: i64) -> bool {
        self.is_set_on.unwrap_or(schema_version >= ON_BY_DEFAULT)
    }

    /// A prune at `time` deletes what was last active before this. Both are Unix seconds.
    pub fn cutoff(self, time: i64) -> i64 {
        time.saturating_sub(i64::from(self.days) * DAY)
    }

    /// What was last active before this should be gone already, if the last prune was at that time.
    pub fn overdue_before(self, last_run: i64) -> i64 {
        self.cutoff(last_run).saturating_sub(DAY)
    }

    /// The last activity of those that have come of age between two times. It prunes once a day, so
    /// that is widened by as much. What was overdue before is no everyday matter.
    pub fn expired_between(self, earlier: i64, later: i64) -> RangeInclusive<i64> {
        self.cutoff(earlier).saturating_sub(2 * DAY)..=self.cutoff(later).saturating_add(DAY)
    }
}
