CREATE VIRTUAL TABLE $table USING fts5(content$options);
INSERT INTO $into
SELECT id, ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')
FROM messages;
CREATE TRIGGER $table_insert AFTER INSERT ON messages BEGIN
    INSERT INTO $table(rowid, content) VALUES (new.id, $text);
END;
CREATE TRIGGER $table_delete AFTER DELETE ON messages BEGIN
    DELETE FROM $table WHERE rowid = old.id;
END;
CREATE TRIGGER $table_update AFTER UPDATE ON messages BEGIN
    UPDATE $table SET content = $text WHERE rowid = new.id;
END;
