//! Every place where Hermes keeps a profile's name. To follow one more, add a row.
//!
//! Files are named from a home, with `*` for any one part. Whatever is missing is skipped.

use Kind::*;

/// How a value holds the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The name alone.
    Name,
    /// The name as a person may have typed it, in any case.
    TypedName,
    /// A routing key.
    Key,
    /// A path at or below the profile's folder.
    Path,
    /// The profile's folder or its `sessions`, under any root: these outlive a move of the root.
    OwnFolder,
    /// A list of destinations, of which `bot-chat:<name>` may be one.
    Destinations,
    /// `<name>:<platform>:<chat>`.
    Chat,
    /// `hermes_<name>`, or the older `hermes.<name>`.
    HonchoHost,
}

/// A path into JSON or YAML, and what is there. `*` is every item or member, and [`KEY`] every
/// member's name. With an empty path, the value is plain text.
pub(super) type Field = (&'static [&'static str], Kind);

pub(super) const KEY: &str = "@";

/// What a purge does with a table's rows whose plain name or key is the dead profile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purge {
    Keep,
    Delete,
    /// Marks what is still undelivered as abandoned.
    Abandon,
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, &'static [Field])],
    pub(super) purge: Purge,
    /// Whether a live gateway writes it back from memory.
    pub(super) is_routes: bool,
    /// Which rows are meant, in SQL.
    pub(super) rows: &'static str,
}

#[derive(Debug)]
pub(super) struct Database {
    pub(super) file: &'static str,
    pub(super) tables: &'static [Table],
}

/// A JSON file, or YAML if its name says so.
#[derive(Debug)]
pub(super) struct TextFile {
    pub(super) file: &'static str,
    pub(super) fields: &'static [Field],
    /// Whether it mirrors the routes: a gateway owns it, and a purge drops its keys.
    pub(super) is_routes: bool,
    /// The lock file beside it that its other writers take.
    pub(super) lock: Option<&'static str>,
}

const NAME: &[Field] = &[(&[], Name)];
const ROUTING_KEY: &[Field] = &[(&[], Key)];
const PATH: &[Field] = &[(&[], Path)];

const fn table(name: &'static str, columns: &'static [(&str, &[Field])]) -> Table {
    Table { name, columns, purge: Purge::Keep, is_routes: false, rows: "1" }
}

const fn purged(purge: Purge, table: Table) -> Table {
    Table { purge, ..table }
}

const fn text(file: &'static str, fields: &'static [Field]) -> TextFile {
    TextFile { file, fields, is_routes: false, lock: None }
}

#[rustfmt::skip]
pub(super) const STORE: Database = Database { file: "state.db", tables: &[
    table("sessions", &[
        ("profile_name", NAME),
        ("transport_profile", NAME),
        ("session_key", ROUTING_KEY),
        ("origin_json", &[(&["profile"], Name)]),
        ("cwd", PATH),
        ("git_repo_root", PATH),
    ]),
    Table { is_routes: true, ..purged(Purge::Delete, table("gateway_routing", &[
        ("scope", &[(&[], OwnFolder)]),
        ("session_key", ROUTING_KEY),
        ("entry_json", &[
            (&["session_key"], Key),
            (&["origin", "profile"], Name),
            (&["transport_profile"], Name),
        ]),
    ])) },
    purged(Purge::Delete, table("gateway_heartbeats", &[("profile", NAME)])),
    purged(Purge::Abandon, table("delivery_obligations", &[("session_key", ROUTING_KEY), ("adapter_profile", NAME)])),
    purged(Purge::Delete, table("telegram_dm_topic_mode", &[("profile_name", NAME)])),
    purged(Purge::Delete, table("telegram_dm_topic_bindings", &[("profile_name", NAME), ("session_key", ROUTING_KEY)])),
    table("conversation_generations", &[("session_key", ROUTING_KEY)]),
    table("gateway_hygiene_state", &[("session_key", ROUTING_KEY)]),
    table("async_delegations", &[
        ("origin_session", ROUTING_KEY),
        ("event_json", &[(&["session_key"], Key)]),
        ("task_json", &[(&["owner_cwd"], Path), (&["session_key"], Key)]),
    ]),
    Table { rows: "key GLOB 'loop:*'", ..table("state_meta", &[("value", &[(&["route", "profile"], Name)])]) },
] };

#[rustfmt::skip]
const KANBAN: &[Table] = &[
    table("tasks", &[("assignee", NAME), ("created_by", NAME), ("workspace_path", PATH)]),
    table("task_events", &[("payload", &[(&["assignee"], Name), (&["from"], Name), (&["author"], Name), (&["workspace_path"], Path)])]),
    table("task_runs", &[("profile", NAME)]),
    table("task_comments", &[("author", NAME)]),
    table("kanban_notify_subs", &[("notifier_profile", NAME)]),
];

#[rustfmt::skip]
pub(super) const DATABASES: &[Database] = &[
    STORE,
    Database { file: "kanban.db", tables: KANBAN },
    Database { file: "kanban/boards/*/kanban.db", tables: KANBAN },
    Database { file: "projects.db", tables: &[
        table("projects", &[("primary_path", PATH)]),
        table("project_folders", &[("path", PATH)]),
    ] },
    Database { file: "verification_evidence.db", tables: &[
        table("verification_events", &[("cwd", PATH), ("root", PATH)]),
        table("verification_state", &[("root", PATH)]),
    ] },
];

pub(super) const HONCHO: TextFile = text("honcho.json", &[(&["hosts", KEY], HonchoHost)]);

#[rustfmt::skip]
pub(super) const ROUTES: TextFile = TextFile { is_routes: true, ..text("sessions/sessions.json", &[
    (&[KEY], Key),
    (&["*", "session_key"], Key),
    (&["*", "origin", "profile"], Name),
    (&["*", "transport_profile"], Name),
]) };

#[rustfmt::skip]
pub(super) const TEXT_FILES: &[TextFile] = &[
    ROUTES,
    HONCHO,
    TextFile { lock: Some(".jobs.lock"), ..text("cron/jobs.json", &[
        (&["jobs", "*", "deliver"], Destinations),
        (&["jobs", "*", "failure_deliver"], Destinations),
        (&["jobs", "*", "workdir"], Path),
        (&["jobs", "*", "profile"], TypedName),
    ]) },
    text("config.yaml", &[
        (&["gateway", "profile_routes", "*", "profile"], TypedName),
        (&["gateway", "profile_routes", "*", "bot_profile"], TypedName),
        (&["profile_routes", "*", "profile"], TypedName),
        (&["profile_routes", "*", "bot_profile"], TypedName),
        (&["kanban", "default_assignee"], TypedName),
        (&["kanban", "orchestrator_profile"], TypedName),
        (&["terminal", "cwd"], Path),
    ]),
    text("gateway_voice_mode.json", &[(&[KEY], Chat)]),
    text("webhook_subscriptions.json", &[(&["*", "profile"], TypedName)]),
    text("gateway_state.json", &[(&["hermes_home"], OwnFolder)]),
    text("processes.json", &[(&["*", "session_key"], Key), (&["*", "cwd"], Path)]),
    text("pending_messages/*", &[(&["session_key"], Key)]),
];

/// What may keep the old name and cannot be rewritten by the table, with what to do about it.
#[rustfmt::skip]
pub(super) const LEFT_ALONE: &[(&str, &str)] = &[
    ("checkpoints/store", "checkpoints are filed under a hash of their folder's path, so those of folders inside the profile are no longer found; `hermes profile migrate-identity OLD NEW` moves them, in releases that have it"),
    ("shared-state.db", "hosted rooms are shared with other installations, so their members are not rewritten; add NEW to any room that had OLD"),
    ("state-snapshots", "these snapshots keep the old name; after restoring one with Hermes, run `statekeep profile migrate-identity OLD NEW`"),
];
