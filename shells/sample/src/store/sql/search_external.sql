CREATE VIEW $table_src AS $source;
CREATE VIRTUAL TABLE $table
USING fts5($columns, content='$table_src', content_rowid='id'$options);
$rebuild
CREATE TRIGGER $table_insert AFTER INSERT ON messages BEGIN
    INSERT INTO $table(rowid, $columns) SELECT new.id, $new;
END;
CREATE TRIGGER $table_delete AFTER DELETE ON messages BEGIN
    INSERT INTO $table($table, rowid, $columns) SELECT 'delete', old.id, $old;
END;
CREATE TRIGGER $table_update AFTER UPDATE OF role, $columns ON messages BEGIN
    INSERT INTO $table($table, rowid, $columns) SELECT 'delete', old.id, $old;
    INSERT INTO $table(rowid, $columns) SELECT new.id, $new;
END;
