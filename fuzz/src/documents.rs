//! The JSON that others hand us: manifests, export lines and control-socket lines.

use std::path::{Component, Path};

use serde_json::{Value, json};
use statekeep::{GatewayHost, ProfileName};
use statekeep_hermes::control::{self, Gateway};
use statekeep_hermes::export::{self, Cell, Cells, Line};
use statekeep_hermes::manifest::Manifest;

/// The first byte says what the rest is read as.
pub fn check(input: &[u8]) {
    match input.split_first() {
        Some((b'm', text)) => manifest(&String::from_utf8_lossy(text)),
        Some((b'e', line)) => export_line(&String::from_utf8_lossy(line)),
        Some((_, line)) => control_line(line),
        None => {}
    }
}

/// No manifest names a file outside its own profile, and one that is written back reads the same.
fn manifest(text: &str) {
    let read = |text: &str| serde_json::from_str::<Manifest>(text).ok();
    let paths_of =
        |it: &Manifest| Vec::from_iter(it.files.keys().chain(it.absent()).map(ToString::to_string));
    let Some(manifest) = read(text).filter(|it| it.forbidden_file().is_none()) else { return };
    let paths = paths_of(&manifest);
    for path in &paths {
        assert!(Path::new(path).components().all(|part| matches!(part, Component::Normal(_))));
        assert!(!path.is_empty() && !path.contains(['\\', '\0']));
        assert!(!Path::new(&path.to_lowercase()).starts_with("profiles"));
    }
    assert_eq!(paths_of(&read(&serde_json::to_string(&manifest).unwrap()).unwrap()), paths);
}

/// The messages that an import accepts export as one line, which imports as the same.
fn export_line(line: &str) {
    let columns = ["id", "source", "started_at", "role", "content", "tool_calls", "timestamp"]
        .map(String::from);
    let import = |text: &str| {
        let line = Line::parse(text).ok()?;
        let _ = line.session(&columns);
        line.messages(&columns).ok()?.collect::<Result<Vec<_>, _>>().ok()
    };
    let member = |(name, cell): (&&str, &Cell)| match cell {
        Cell::Integer(number) => format!("{name:?}: {number}"),
        Cell::Real(number) => format!("{name:?}: {}", json!(number)),
        Cell::Text(text) => {
            let json = export::embedded_json(name, text);
            format!("{name:?}: {}", json.unwrap_or_else(|| json!(text).to_string()))
        }
    };
    let export = |messages: Vec<Cells<'_>>| {
        let object =
            |row: &Cells<'_>| format!("{{{}}}", Vec::from_iter(row.iter().map(member)).join(", "));
        format!("{{\"messages\": [{}]}}", Vec::from_iter(messages.iter().map(object)).join(", "))
    };
    let Some(once) = import(line).map(export) else { return };
    assert!(!once.contains('\n'));
    let twice = export(import(&once).unwrap());
    assert_eq!(serde_json::from_str::<Value>(&twice).ok(), serde_json::from_str(&once).ok());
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

    let gateway =
        Gateway { pid: 1, root: "root".into(), live: Ok(vec![ProfileName::default_profile()]) };
    let request = serde_json::from_slice(line).map_err(|error| error.to_string());
    let answer = control::respond(&request, &gateway, &mut Host);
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
