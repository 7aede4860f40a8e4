//! The rows that carry a profile's name: sessions, routes and the gateway's other tables.

use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::{EPOCH, Layout, Spec};
use crate::error::Result;

/// Whose session one is, and how a gateway finds it.
pub(crate) struct Route<'a> {
    profile: &'a str,
    pub(crate) key: String,
    chat: String,
    session: String,
}

impl<'a> Route<'a> {
    pub(crate) fn of(spec: &'a Spec, index: usize) -> Self {
        let turn = spec.profiles.len().max(1);
        let profile = spec.profiles.get(index % turn).map_or("default", String::as_str);
        let namespace = if profile == "default" { "main" } else { profile };
        let own = |places| spec.profiles.iter().take(places).filter(|it| *it == profile).count();
        let chat = (1001 + index / turn * own(turn).max(1) + own(index % turn)).to_string();
        let key = format!("agent:{namespace}:telegram:dm:{chat}");
        Self { profile, key, chat, session: spec.session_id(index) }
    }

    fn origin(&self) -> Value {
        json!({ "platform": "telegram", "chat_id": self.chat, "profile": self.profile })
    }

    pub(crate) fn entry(&self, layout: Layout) -> Value {
        let mut entry =
            json!({ "session_key": self.key, "session_id": self.session, "origin": self.origin() });
        if layout == Layout::External {
            entry["transport_profile"] = self.profile.into();
        }
        entry
    }
}

pub(crate) fn write_sessions(db: &Connection, spec: &Spec, home: &Path) -> Result<()> {
    let mut insert = db.prepare(
        "INSERT INTO sessions(id, source, session_key, chat_id, origin_json, model, started_at, cwd,
                              title, profile_name)
         VALUES (?, ?, ?, ?, ?, 'sample-model', ?, ?, ?, ?)",
    )?;
    let workspace = home.join("workspace");
    for index in 0..spec.sessions {
        let route = Route::of(spec, index);
        insert.execute(params![
            route.session,
            if index % 10 == 9 { "cron" } else { "telegram" },
            route.key,
            route.chat,
            route.origin().to_string(),
            EPOCH + index as f64 * 3600.0,
            workspace.to_string_lossy(),
            (index % 3 != 2).then(|| format!("Conversation {}.{index}", spec.seed)),
            route.profile,
        ])?;
        if index < spec.routes {
            write_route(db, spec.layout, &route, home)?;
        }
    }
    if spec.layout == Layout::External {
        db.execute_batch(
            "INSERT INTO system_prompts VALUES ('5a3b', 'Answer briefly.');
             UPDATE sessions SET transport_profile = profile_name, system_prompt_hash = '5a3b';",
        )?;
    }
    Ok(())
}

fn write_route(db: &Connection, layout: Layout, route: &Route<'_>, home: &Path) -> Result<()> {
    const BOTH: [&str; 3] = [
        "INSERT INTO gateway_routing VALUES (:scope, :key, :entry, 0)",
        "INSERT INTO async_delegations VALUES ('task_' || :session, :key, 'running',
             json_object('session_key', :key), json_object('owner_cwd', :home))",
        "INSERT INTO delivery_obligations(obligation_id, session_key, content, state, updated_at)
             VALUES ('owed_' || :session, :key, 'a reply', 'pending', 0)",
    ];
    const INLINE: [&str; 2] = [
        "INSERT OR IGNORE INTO telegram_dm_topic_mode VALUES (:chat, :chat)",
        "INSERT INTO telegram_dm_topic_bindings VALUES (:chat, :session, :key, :session)",
    ];
    const EXTERNAL: [&str; 7] = [
        "UPDATE delivery_obligations SET adapter_profile = :profile
             WHERE obligation_id = 'owed_' || :session",
        "INSERT INTO telegram_dm_topic_mode VALUES (:profile, :chat, :chat)",
        "INSERT INTO telegram_dm_topic_bindings VALUES (:profile, :chat, '7', :key, :session)",
        "INSERT INTO gateway_heartbeats VALUES ('backend_' || :session, :profile)",
        "INSERT INTO gateway_hygiene_state VALUES (:key, 1)",
        "INSERT INTO conversation_generations VALUES ('telegram', :key, 1)",
        "INSERT INTO state_meta
             VALUES ('loop:' || :session, json_object('route', json_object('profile', :profile)))",
    ];
    let (scope, entry) = (home.join("sessions"), route.entry(layout).to_string());
    let values = [
        (":scope", &*scope.to_string_lossy()),
        (":home", &*home.to_string_lossy()),
        (":entry", &entry),
        (":key", &route.key),
        (":chat", &route.chat),
        (":session", &route.session),
        (":profile", route.profile),
    ]
    .map(|(name, value)| (name, value.to_owned()));
    let particular: &[&str] = if layout == Layout::Inline { &INLINE } else { &EXTERNAL };
    for sql in BOTH.iter().chain(particular) {
        let mut statement = db.prepare_cached(sql)?;
        for (name, value) in &values {
            if let Some(index) = statement.parameter_index(name)? {
                statement.raw_bind_parameter(index, value)?;
            }
        }
        statement.raw_execute()?;
    }
    Ok(())
}
