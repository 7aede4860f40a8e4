INSERT INTO schema_version VALUES (31);
INSERT INTO state_meta VALUES ('fts_storage_version', '3');
CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT NOT NULL);
ALTER TABLE sessions ADD COLUMN system_prompt_hash TEXT REFERENCES system_prompts(hash);
ALTER TABLE sessions ADD COLUMN transport_profile TEXT;
ALTER TABLE messages ADD COLUMN display_order INTEGER;
ALTER TABLE messages ADD COLUMN message_uid TEXT;
ALTER TABLE delivery_obligations ADD COLUMN adapter_profile TEXT;
CREATE TABLE gateway_heartbeats (backend_id TEXT PRIMARY KEY, profile TEXT NOT NULL DEFAULT '');
CREATE TABLE gateway_hygiene_state (
    session_key TEXT PRIMARY KEY, failure_streak INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE conversation_generations (
    source TEXT NOT NULL, session_key TEXT NOT NULL, generation INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, session_key)
);
CREATE TABLE telegram_dm_topic_mode (
    profile_name TEXT NOT NULL DEFAULT 'default', chat_id TEXT NOT NULL, user_id TEXT NOT NULL,
    PRIMARY KEY (profile_name, chat_id)
);
CREATE TABLE telegram_dm_topic_bindings (
    profile_name TEXT NOT NULL DEFAULT 'default', chat_id TEXT NOT NULL, thread_id TEXT NOT NULL,
    session_key TEXT NOT NULL,
    session_id TEXT NOT NULL UNIQUE REFERENCES sessions(id) ON DELETE CASCADE,
    PRIMARY KEY (profile_name, chat_id, thread_id)
);
CREATE TRIGGER messages_message_uid_insert AFTER INSERT ON messages WHEN new.message_uid IS NULL
BEGIN
    UPDATE messages SET message_uid = lower(hex(randomblob(16))) WHERE id = new.id;
END;
CREATE TRIGGER messages_display_order_insert AFTER INSERT ON messages WHEN new.display_order IS NULL
BEGIN
    UPDATE messages SET display_order = id WHERE id = new.id;
END;
