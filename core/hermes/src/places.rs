//! Every place where Hermes keeps a profile's name. To follow one more, add a row.
//!
//! Files are named from a home, with `*` for any one part. Whatever is missing is skipped.

use statekeep_core::profile::{ProfileName, RoutingKey};

use Kind::*;

/// How a value holds the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The name alone.
    Name,
    /// The name as a person may have typed it, in any case.
    TypedName,
    /// Such names, with commas between them.
    TypedNames,
    /// A routing key.
    Key,
    /// A path at or below the profile's folder.
    Path,
    /// A system prompt, which says the profile's name and has paths into its folder.
    Prompt,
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
pub type Field = (&'static [&'static str], Kind);

/// In a [`Field`]'s path, the name of every member.
pub const KEY: &str = "@";

/// What a purge does with a table's rows whose plain name or key is the dead profile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purge {
    /// Leaves them.
    Keep,
    /// Removes them.
    Delete,
    /// Marks what is still undelivered as abandoned.
    Abandon,
}

/// A table in which the name is kept.
#[derive(Debug)]
pub struct Table {
    /// Its name.
    pub name: &'static str,
    /// Each column that holds the name, and where in its value.
    pub columns: &'static [(&'static str, &'static [Field])],
    /// What a purge does.
    pub purge: Purge,
    /// Whether a live gateway writes it back from memory.
    pub is_routes: bool,
    /// Which rows are meant, in SQL.
    pub rows: &'static str,
}

/// A SQLite file in which the name is kept.
#[derive(Debug)]
pub struct Database {
    /// Its path in a home.
    pub file: &'static str,
    /// Its tables.
    pub tables: &'static [Table],
}

/// A JSON file, or YAML if its name says so.
#[derive(Debug)]
pub struct TextFile {
    /// Its path in a home.
    pub file: &'static str,
    /// Where in it the name is.
    pub fields: &'static [Field],
    /// Whether it mirrors the routes: a gateway owns it, and a purge drops its keys.
    pub is_routes: bool,
    /// Whether a path into the profile is followed wherever it stands, in any kind of text.
    pub has_paths: bool,
    /// The lock file beside it that its other writers take.
    pub lock: Option<&'static str>,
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
    TextFile { file, fields, is_routes: false, has_paths: false, lock: None }
}

/// The table whose rows are filed under the SHA-256 of their `prompt`.
pub const PROMPTS: &str = "system_prompts";

/// The places in `state.db`.
#[rustfmt::skip]
pub const STORE: Database = Database { file: "state.db", tables: &[
    table("sessions", &[
        ("profile_name", NAME),
        ("transport_profile", NAME),
        ("session_key", ROUTING_KEY),
        ("origin_json", &[(&["profile"], Name)]),
        ("cwd", PATH),
        ("git_repo_root", PATH),
        ("system_prompt", &[(&[], Prompt)]),
    ]),
    table(PROMPTS, &[("prompt", &[(&[], Prompt)])]),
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
    table("task_events", &[("payload", &[(&["assignee"], Name), (&["from"], Name), (&["author"], Name), (&["implementer"], Name), (&["reviewer"], Name), (&["workspace_path"], Path)])]),
    table("task_runs", &[("profile", NAME)]),
    table("task_comments", &[("author", NAME)]),
    table("kanban_notify_subs", &[("notifier_profile", NAME)]),
];

/// Every database.
#[rustfmt::skip]
pub const DATABASES: &[Database] = &[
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

/// Honcho's settings, which may also lie in the user's own folder.
pub const HONCHO: TextFile = text("honcho.json", &[(&["hosts", KEY], HonchoHost)]);

/// The mirror of the routing index.
#[rustfmt::skip]
pub const ROUTES: TextFile = TextFile { is_routes: true, ..text("sessions/sessions.json", &[
    (&[KEY], Key),
    (&["*", "session_key"], Key),
    (&["*", "origin", "profile"], Name),
    (&["*", "transport_profile"], Name),
]) };

/// Every text file.
#[rustfmt::skip]
pub const TEXT_FILES: &[TextFile] = &[
    ROUTES,
    HONCHO,
    TextFile { lock: Some(".jobs.lock"), ..text("cron/jobs.json", &[
        (&["jobs", "*", "deliver"], Destinations),
        (&["jobs", "*", "failure_deliver"], Destinations),
        (&["jobs", "*", "workdir"], Path),
        (&["jobs", "*", "profile"], TypedName),
    ]) },
    TextFile { has_paths: true, ..text(".env", &[]) },
    TextFile { has_paths: true, ..text("config.yaml", &[
        (&["gateway", "profile_routes", "*", "profile"], TypedName),
        (&["gateway", "profile_routes", "*", "bot_profile"], TypedName),
        (&["profile_routes", "*", "profile"], TypedName),
        (&["profile_routes", "*", "bot_profile"], TypedName),
        (&["kanban", "default_assignee"], TypedName),
        (&["kanban", "orchestrator_profile"], TypedName),
        (&["kanban", "dispatch_profiles"], TypedNames),
        (&["kanban", "dispatch_profiles", "*"], TypedName),
    ]) },
    text("gateway_voice_mode.json", &[(&[KEY], Chat)]),
    text("webhook_subscriptions.json", &[(&["*", "profile"], TypedName)]),
    text("gateway_state.json", &[(&["hermes_home"], OwnFolder)]),
    text("processes.json", &[(&["*", "session_key"], Key), (&["*", "cwd"], Path)]),
    text("pending_messages/*", &[(&["session_key"], Key)]),
];

/// What may keep the old name and cannot be rewritten by the table, with what to do about it: a
/// path, a word that it must have if it is a file of settings, and the advice.
#[rustfmt::skip]
pub const LEFT_ALONE: &[(&str, &str, &str)] = &[
    (".env", "RETAINDB", "RetainDB's project is hermes-OLD unless one is set; set RETAINDB_PROJECT to that, so as to keep its memories"),
    ("config.yaml", "\nsecrets:", "a secret whose name ends in _ and the profile's name in capitals counts only for that profile; rename those of OLD for NEW"),
    ("/run/service/gateway-OLD", "", "this container still supervises OLD; `hermes -p NEW gateway start` registers NEW"),
    ("shared-state.db", "", "hosted rooms are shared with other installations, so their members are not rewritten; add NEW to any room that had OLD"),
    ("state-snapshots", "", "these snapshots keep the old name; after restoring one with Hermes, run `statekeep profile migrate-identity OLD NEW`"),
];

/// The tables of `state.db` that tell of the past, and so rightly keep an old name.
pub const HISTORY: [&str; 1] = ["messages"];

/// The folders that are not searched for an old name: copies, logs, caches and installed programs.
#[rustfmt::skip]
pub const NOT_SEARCHED: [&str; 13] = [
    "backups", "state-snapshots", ".statekeep", "logs", "cache", ".cache", "hermes-agent", "node_modules",
    "site-packages", "__pycache__", ".git", "objects", ".deleted",
];

/// Whether a column holds nothing but a name or a key, and so says whose row it is.
pub fn says_owner(fields: &[Field]) -> bool {
    matches!(fields, [([], Kind::Name | Kind::Key)])
}

/// The profile whose name or key `text` is.
pub fn owner(kind: Kind, text: &str) -> Option<ProfileName> {
    match kind {
        Kind::Key => Some(text.parse::<RoutingKey>().ok()?.profile().clone()),
        _ => ProfileName::exact(text).ok(),
    }
}
