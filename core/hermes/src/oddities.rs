//! What can be wrong with the rows of a sound store, as queries that only read.

/// One thing to look for.
#[derive(Clone, Copy, Debug)]
pub struct Oddity {
    /// A stable word for programs.
    pub kind: &'static str,
    /// Whether it reads every message, and so is asked only of a deep check.
    pub is_deep: bool,
    /// Gives a name and a number for each. `?1` is a JSON list of the other profiles' names. A store
    /// that lacks a column in it cannot have this oddity.
    pub query: &'static str,
    /// What is wrong, with `{name}` and `{count}` in it.
    pub sentence: &'static str,
    /// What to do.
    pub cure: Cure,
}

/// How an [`Oddity`] is put right.
#[derive(Clone, Copy, Debug)]
pub enum Cure {
    /// By Hermes, as this sentence says. It may have `{name}` in it.
    Hermes(&'static str),
    /// By this SQL, for which Hermes has no command.
    Sql(&'static str),
}

/// No clock shows a time outside the years 1970 to 2100.
macro_rules! impossible {
    ($column:literal) => {
        concat!($column, " NOT BETWEEN 0 AND 4102444800")
    };
}

/// The rows of a chat that are archived, and lead through compressions to one that is not.
macro_rules! archived_parents {
    () => {
        "WITH RECURSIVE line(tip, id) AS (SELECT id, id FROM sessions WHERE NOT archived AND parent_session_id NOTNULL \
         UNION SELECT tip, p.id FROM line JOIN sessions c USING (id) JOIN sessions p ON p.id = c.parent_session_id WHERE p.end_reason = 'compression') "
    };
}

/// All that are known.
pub const ALL: [Oddity; 4] = [
    Oddity {
        kind: "misplaced-history",
        is_deep: false,
        // Up to 0.19, one gateway kept every profile's chats in the root's store.
        query: "SELECT value, count(*) FROM json_each(?1) JOIN sessions
                ON session_key >= 'agent:' || value || ':' AND session_key < 'agent:' || value || ';'
                WHERE (SELECT max(version) FROM schema_version) >= 30 GROUP BY 1",
        sentence: "chats of {name} that lie in this store, where that profile does not show them: {count}",
        cure: Cure::Hermes("stop the gateway, then run `hermes sessions repair-profiles --apply`"),
    },
    Oddity {
        kind: "hidden-chat",
        is_deep: false,
        query: concat!(
            archived_parents!(),
            "SELECT tip, 1 FROM line JOIN sessions s USING (id) JOIN sessions t ON t.id = tip
             WHERE s.archived AND t.end_reason IS NOT 'compression'
               AND NOT EXISTS (SELECT 1 FROM sessions p WHERE p.id = s.parent_session_id AND p.end_reason = 'compression')"
        ),
        sentence: "the chat {name} continues one that is archived, so Hermes shows it in no list",
        cure: Cure::Sql(concat!(archived_parents!(), "UPDATE sessions SET archived = 0 WHERE id IN (SELECT id FROM line)")),
    },
    Oddity {
        kind: "repeated-transcript",
        is_deep: true,
        query: "SELECT session_id, count(*) - count(DISTINCT role || timestamp || ifnull(content, '') || ifnull(tool_calls, '') || ifnull(tool_call_id, '')) AS copies
                FROM messages WHERE active IS NOT 0 AND session_id IN
                    (SELECT session_id FROM messages GROUP BY 1 HAVING count(*) - count(DISTINCT timestamp) >= 20)
                GROUP BY 1 HAVING copies >= 20 AND copies * 3 >= count(*)",
        sentence: "{count} messages of the chat {name} are copies of others, and all of them go to the model",
        cure: Cure::Hermes("resume {name} in Hermes and type /compress, or begin a new chat"),
    },
    Oddity {
        kind: "impossible-times",
        is_deep: true,
        query: concat!(
            "SELECT min(id), count(*) FROM (SELECT session_id AS id FROM messages WHERE ", impossible!("timestamp"),
            " UNION ALL SELECT id FROM sessions WHERE ", impossible!("started_at"), " OR ", impossible!("ended_at"),
            ") HAVING count(*) > 0"
        ),
        sentence: "rows with a time that no clock shows, on which Hermes's `insights` fails: {count}, as in the chat {name}",
        cure: Cure::Sql(concat!(
            "UPDATE sessions SET started_at = ifnull((SELECT min(timestamp) FROM messages WHERE session_id = sessions.id AND NOT ", impossible!("timestamp"),
            "), strftime('%s')) WHERE ", impossible!("started_at"),
            "; UPDATE sessions SET ended_at = started_at WHERE ", impossible!("ended_at"),
            "; UPDATE messages SET timestamp = (SELECT started_at FROM sessions WHERE id = session_id) WHERE ", impossible!("timestamp")
        )),
    },
];
