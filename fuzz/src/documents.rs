//! The JSON that others hand us: manifests, export lines and control-socket lines.

use std::path::{Component, Path};

use rusqlite::Connection;
use serde_json::Value;
use statekeep::{GatewayHost, ProfileName, fuzzing};

/// The first byte says what the rest is read as.
pub fn check(input: &[u8]) {
    match input.split_first() {
        Some((b'm', text)) => manifest(&String::from_utf8_lossy(text)),
        Some((b'e', line)) => export_line(line),
        Some((_, line)) => control_line(line),
        None => {}
    }
}

/// No manifest names a file outside its own profile, and one that is written back reads the same.
fn manifest(text: &str) {
    let Ok((paths, written)) = fuzzing::manifest(text) else { return };
    for path in &paths {
        assert!(Path::new(path).components().all(|part| matches!(part, Component::Normal(_))));
        assert!(!path.is_empty() && !path.contains(['\\', '\0']));
        assert!(!Path::new(&path.to_lowercase()).starts_with("profiles"));
    }
    assert_eq!(fuzzing::manifest(&written).unwrap().0, paths);
}

/// What an import accepts exports as one line, which a second round trip does not change.
fn export_line(line: &[u8]) {
    let shape = Connection::open_in_memory().unwrap();
    let tables = "CREATE TABLE sessions(id, source, started_at, title);
        CREATE TABLE messages(id, session_id, role, content, tool_calls, timestamp, active DEFAULT 1)";
    shape.execute_batch(tables).unwrap();
    let Ok(once) = fuzzing::import_and_export(&shape, line) else { return };
    assert!(!once.trim_ascii_end().contains(&b'\n'));
    let twice = fuzzing::import_and_export(&shape, &once).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&twice).ok(), serde_json::from_slice(&once).ok());
}

/// Every request is answered, and none reaches the routes of a live profile.
fn control_line(line: &[u8]) {
    struct Host;

    impl GatewayHost for Host {
        fn migrate(&mut self, old: &ProfileName, _: &ProfileName) -> Result<usize, String> {
            self.purge(old)
        }

        fn purge(&mut self, name: &ProfileName) -> Result<usize, String> {
            assert!(!name.is_default());
            Ok(1)
        }

        fn serve(&mut self, _: &[ProfileName]) -> Result<(), String> {
            Ok(())
        }
    }

    let answer = fuzzing::answer(&crate::ROOT, &mut Host, line);
    assert_eq!(answer["protocol"], 1);
    assert!(answer[if answer["ok"] == true { "result" } else { "error" }] != Value::Null);
}

/// One or two of each.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        r#"m{"id":"20260101-000000","label":null,"files":{"state.db":4096,"cron/jobs.json":2}}"#,
        r#"m{"files":{"a/../../x":1,"Profiles./x":1}}"#,
        r#"e{"id":"s","source":"cli","started_at":1.5,"title":"é","messages":[{"id":7,"role":"user","timestamp":2,"content":[{"a":1}],"tool_calls":"[1]"},{"role":"tool","timestamp":3e0,"content":"\u0000json:x","active":false}]}"#,
        r#"c{"verb":"migrate-profile-identity","id":1,"params":{"old":"a","new":"default"}}"#,
        r#"c{"verb":"purge-profile-identity","params":{"name":" Default"}}"#,
        r#"c{"verb":"rescan-profiles"}"#,
    ])
}
