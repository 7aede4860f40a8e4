//! Changing a name in the places that a program declares.

use statekeep_sqlite::{ErrorKind, Plain, Progress, Reason, Rekey};

use crate::support::{ask, run, store};

const SCHEMA: &str = r#"CREATE TABLE tenants(name TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE notes(tenant REFERENCES tenants ON UPDATE SET NULL, key UNIQUE ON CONFLICT REPLACE, meta);
    INSERT INTO tenants VALUES ('acme'), ('acme2');
    INSERT INTO notes VALUES ('acme', 'n:acme:acme', '{"to" : ["acme", "\u0061cme"], "x":"acme", "big": 1e999}'),
                             ('acme2', 'n:acme2:1', '{"to": ["acme2", {"a": "acme"}]}'),
                             (NULL, CAST('n:acme:2' AS BLOB), '{"to": ["acme"')"#;
const ALL: &str =
    "SELECT name FROM tenants UNION ALL SELECT concat_ws('|', tenant, key, meta) FROM notes";

fn rekey(new: &str) -> Rekey {
    let rekey = Rekey::new("acme", new).column("tenants", "name").part("notes", "key", ":", 1);
    rekey.json("notes", "meta", &["to", "*"]).json("Notes", "META", &["x"])
}

#[test]
fn whole_names_change_in_their_places_once_and_what_is_unreadable_is_named() {
    let ((_dir, path, store), progress) = (store(SCHEMA), &Progress::default());
    let (before, rekey) = (ask(&path, ALL), rekey("o'\"k"));
    let preview = rekey.preview(&path, &Plain, progress).unwrap();
    assert_eq!(ask(&path, ALL), before);
    let done = store.rekey(&rekey, progress).unwrap();
    assert_eq!((done.values(), &done), (4, &preview));
    assert_eq!(done.unread, [("notes.key".into(), 1), ("notes.meta".into(), 1)]);
    let (_, others) = before.split_once("1e999}").unwrap();
    let changed =
        r#"acme2 o'"k o'"k|n:o'"k:acme|{"to" : ["o'\"k", "o'\"k"], "x":"o'\"k", "big": 1e999}"#;
    assert_eq!(ask(&path, ALL), format!("{changed}{others}"));
    assert_eq!(store.rekey(&rekey, progress).unwrap().values(), 0);
}

#[test]
fn a_taken_key_or_a_mistake_changes_nothing() {
    let ((_dir, path, store), progress) = (store(SCHEMA), &Progress::default());
    let more = "INSERT INTO notes(key) VALUES ('n:apex:acme'), ('n:BIG:acme'); CREATE UNIQUE INDEX folded ON notes(lower(key))";
    store.transaction(run(more)).unwrap();
    let before = ask(&path, ALL);
    for (rekey, kind, reason) in [
        (rekey("acme2"), ErrorKind::Sql, Reason::Unique),
        (rekey("apex"), ErrorKind::Sql, Reason::Unique),
        (rekey("big"), ErrorKind::Sql, Reason::Unique),
        (rekey("a:b"), ErrorKind::Invalid, Reason::Other),
        (rekey("new").column("notes", "tenent"), ErrorKind::NotFound, Reason::Other),
        (Rekey::new("acme", "new").column("notes", "tenant"), ErrorKind::Sql, Reason::ForeignKey),
    ] {
        let error = store.rekey(&rekey, progress).unwrap_err();
        assert_eq!(
            (error.kind(), error.reason(), ask(&path, ALL)),
            (kind, reason, before.clone()),
            "{error}"
        );
    }
    let collisions = rekey("acme2").preview(&path, &Plain, progress).unwrap().collisions;
    assert_eq!(collisions, [("tenants".into(), "(\"acme2\")".into())]);
}

#[test]
fn conditions_hold_in_any_order_and_a_row_that_a_trigger_holds_back_stops_all() {
    let schema = "CREATE TABLE t(id, name); INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'a')";
    let ((_dir, path, store), progress) = (store(schema), &Progress::default());
    let all = || Rekey::new("a", "b").column("t", "name");
    let misspelled = store.rekey(&all().only_rows("tt", "id = 1"), progress);
    assert_eq!(misspelled.unwrap_err().kind(), ErrorKind::NotFound);
    let one =
        Rekey::new("a", "b").only_rows("T", "id > 1").column("t", "name").only_rows("t", "id < 3");
    assert_eq!(store.rekey(&one, progress).unwrap().values(), 1);
    let trigger =
        "CREATE TRIGGER no BEFORE UPDATE ON t WHEN old.id = 3 BEGIN SELECT RAISE(IGNORE); END";
    store.transaction(run(trigger)).unwrap();
    assert_eq!(store.rekey(&all(), progress).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(ask(&path, "SELECT name FROM t"), "a b a");
}

#[test]
fn a_trigger_stops_a_rekey_only_if_it_keeps_the_old_name() {
    for kind in ["", "WITHOUT ROWID"] {
        for (when, action, names) in [
            ("BEFORE", "SELECT RAISE(IGNORE)", "a a"),
            ("AFTER", "UPDATE t SET name = old.name WHERE id = 2", "a a"),
            ("AFTER", "DELETE FROM u", "b b"),
        ] {
            let (_dir, path, store) = store(&format!(
                "CREATE TABLE t(id PRIMARY KEY, name) {kind}; INSERT INTO t VALUES (1, 'a'), (2, 'a');
                 CREATE TABLE u(name); INSERT INTO u VALUES ('a');
                 CREATE TRIGGER it {when} UPDATE ON t WHEN old.id = 2 BEGIN {action}; END"
            ));
            let rekey = Rekey::new("a", "b").column("t", "name").column("u", "name");
            let is_done = store.rekey(&rekey, &Progress::default()).is_ok();
            assert_eq!(ask(&path, "SELECT name FROM t"), names, "{kind} {action}");
            assert_eq!(is_done, names == "b b", "{kind} {action}");
        }
    }
}
