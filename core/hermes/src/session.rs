//! What belongs to a session besides its messages, and which of that is work still to be done.

/// The columns that a person sets. Where two stores have diverged, one that is set beats one that is not.
pub const CHOICES: [&str; 7] =
    ["pinned", "archived", "auto_archived", "hidden", "tool_names", "model", "model_config"];

/// The columns that say how it ended, and so which session continues it.
pub const END: [&str; 2] = ["ended_at", "end_reason"];

/// The columns that hold a hash into `system_prompts`.
pub const PROMPT_HASHES: [&str; 2] = ["system_prompt_hash", "tool_names"];

/// The columns of a request to hand it over to another platform.
pub const HANDOFF: [&str; 3] = ["handoff_state", "handoff_platform", "handoff_error"];

/// How its keys in `state_meta` begin, before its id.
pub const META_PREFIXES: [&str; 3] = ["goal:", "loop:", "heartbeat:"];

/// The tables of work that is queued or claimed. A copy of it would be done a second time.
pub const QUEUES: [&str; 6] = [
    "session_admissions",
    "worker_executions",
    "compression_locks",
    "session_turn_leases",
    "delivery_obligations",
    "async_delegations",
];

/// In a table that we do not know, the columns that may say how far a row's work has come.
pub const STATUS_COLUMNS: [&str; 2] = ["status", "state"];

/// The values of those, and of `handoff_state`, that mean it is not done.
pub const UNFINISHED: &str = "('queued', 'pending', 'claimed', 'started', 'running')";

/// Whether a column of `sessions` only ever grows.
pub fn only_grows(column: &str) -> bool {
    let ends = ["_tokens", "_cost_usd", "_call_count", "last_activity_at", "rewind_count"];
    ends.iter().any(|end| column.ends_with(end))
}
