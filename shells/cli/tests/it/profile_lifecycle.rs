//! Creating, choosing, labelling and deleting profiles, with their aliases and services.

use statekeep_sample::Layout;

use crate::profile_support::{alias_of, column};
use crate::support::{User, contents};

#[test]
fn renaming_default_sets_only_a_display_name() {
    let user = User::new(Layout::Inline);
    user.put(".hermes/profile.yaml", "# mine\r\ndescription: root\r\n");
    user.json(&["profile", "rename", "Default", " 小助手: \"#1\" "], 0);
    assert_eq!(
        user.text(".hermes/profile.yaml"),
        "# mine\r\ndescription: root\r\ndisplay_name: \"小助手: \\\"#1\\\"\"\r\n"
    );
    assert_eq!(user.json(&["profile", "list"], 0)["profiles"][0]["display_name"], "小助手: \"#1\"");
    assert!(user.run(&["profile", "show", "default"]).stdout.contains("小助手"));
    user.json(&["profile", "rename", "default", &"é".repeat(65)], 1);
    user.json(&["profile", "rename", "default", ""], 0);
    assert_eq!(user.text(".hermes/profile.yaml"), "# mine\r\ndescription: root\r\n");
}

#[test]
fn use_chooses_only_a_live_profile() {
    let user = User::new(Layout::Inline);
    user.json(&["profile", "use", "MyBot"], 0);
    user.json(&["profile", "use", "missing"], 1);
    assert_eq!(user.text(".hermes/active_profile"), "mybot\n");
    user.json(&["profile", "use", "default"], 0);
    assert!(!user.has(".hermes/active_profile"));
}

#[test]
fn a_delete_asks_first_then_drops_routes_and_keeps_history() {
    let user = User::new(Layout::External);
    user.put(".hermes/active_profile", "\u{feff}MyBot\r\n");
    user.put(".local/bin/b", alias_of("mybot"));
    user.put(".local/bin/mybot2", alias_of("mybot2"));
    user.put(".local/bin/script", "#!/bin/sh\nbackup\nhermes -p mybot chat\n");
    let (before, sessions) = (contents(&user.dir), "SELECT id || profile_name FROM sessions");
    let history = column(&user.store(), sessions);
    let asked = user.run(&["profile", "delete", "mybot"]);
    assert!(asked.code == 1 && asked.stderr.contains("3 sessions, 12 messages"), "{asked:?}");
    assert!(
        user.run(&["profile", "delete", "default", "--yes"]).stderr.contains("hermes uninstall")
    );
    assert!(contents(&user.dir) == before);

    user.json(&["profile", "delete", "mybot", "--yes"], 0);
    assert_eq!(user.states(), "default:live my_bot:live mybot2:live mybot:tombstoned ");
    let left = [".hermes/active_profile", ".local/bin/b", ".local/bin/mybot2", ".local/bin/script"];
    assert_eq!(left.map(|file| user.has(file)), [false, false, true, true]);
    assert!(
        contents(&user.root.join("profiles"))
            .keys()
            .all(|path| !path.to_string_lossy().contains("deleting"))
    );
    assert_eq!(column(&user.store(), sessions), history);
    let owners = "SELECT profile_name FROM telegram_dm_topic_bindings ORDER BY 1";
    assert_eq!(column(&user.store(), owners), ["default", "my_bot", "mybot2"]);
    assert_eq!(column(&user.store(), "SELECT session_key FROM gateway_routing").len(), 3);
    let abandoned = "SELECT adapter_profile FROM delivery_obligations WHERE state = 'abandoned'";
    assert_eq!(column(&user.store(), abandoned), ["mybot"]);
    let mirror: serde_json::Value = user.text(".hermes/sessions/sessions.json").parse().unwrap();
    assert!(mirror.as_object().unwrap().len() == 3 && !mirror.to_string().contains("agent:mybot:"));
}

#[test]
fn taking_a_deleted_name_clears_its_tombstone() {
    let user = User::new(Layout::Inline);
    for name in ["mybot", "my_bot"] {
        user.json(&["profile", "delete", name, "--yes"], 0);
        user.put(&format!(".hermes/profiles/{name}/logs/agent.log"), "late");
    }
    assert!(user.run(&["profile", "show", "mybot"]).stderr.contains("was deleted"));
    user.json(&["profile", "create", "mybot"], 0);
    user.json(&["profile", "create", "mybot"], 1);
    user.json(&["profile", "rename", "mybot2", "my_bot"], 0);
    assert_eq!(user.states(), "default:live my_bot:live mybot:live mybot2:renamed ");
    assert!(!user.has(".hermes/profiles/mybot/state.db"));

    user.put(".hermes/profiles/notes/memories/MEMORY.md", "keep me");
    user.json(&["profile", "create", "notes"], 1);
    assert_eq!(user.text(".hermes/profiles/notes/memories/MEMORY.md"), "keep me");
}

#[cfg(unix)]
mod unix {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::support::Ran;

    /// Runs with nothing on `PATH` but supervisors that only note how they were called.
    fn supervised(user: &User, args: &[&str]) -> Ran {
        for tool in ["systemctl", "launchctl"] {
            user.put(&format!("fake/{tool}"), "#!/bin/sh\necho \"$@\" >> \"$HOME/calls\"\n");
            fs::set_permissions(user.dir.join("fake").join(tool), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        Ran::of(user.command(args).env("PATH", user.dir.join("fake")))
    }

    #[test]
    fn a_delete_follows_no_link_out_of_the_profile() {
        let user = User::new(Layout::Inline);
        user.put("outside/config.yaml", "mine");
        symlink(user.dir.join("outside"), user.profile("mybot").join("link")).unwrap();
        symlink(user.dir.join("outside"), user.profile("linked")).unwrap();
        for name in ["mybot", "linked"] {
            user.json(&["profile", "delete", name, "--yes"], 0);
            assert!(!user.has(&format!(".hermes/profiles/{name}")));
        }
        assert_eq!(user.text("outside/config.yaml"), "mine");
    }

    #[test]
    fn the_alias_follows_and_never_replaces_another_command() {
        let user = User::new(Layout::Inline);
        let mode =
            |file: &str| user.dir.join(file).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(supervised(&user, &["profile", "create", "a"]).code, 0);
        assert_eq!(supervised(&user, &["profile", "rename", "a", "b"]).code, 0);
        assert_eq!(user.text(".local/bin/b"), "#!/bin/sh\nexec hermes -p b \"$@\"\n");
        assert!(mode(".local/bin/b") == 0o755 && !user.has(".local/bin/a"));
        assert_eq!([mode(".hermes/profiles/b"), mode(".hermes/profiles/b/.env")], [0o700, 0o600]);

        user.put(".local/bin/c", "someone's program");
        assert_eq!(supervised(&user, &["profile", "rename", "b", "c"]).code, 0);
        assert!(
            user.text(".local/bin/b").contains("-p c ")
                && user.text(".local/bin/c") == "someone's program"
        );
        assert!(supervised(&user, &["profile", "create", "systemctl"]).stdout.contains("no alias"));
    }

    #[test]
    fn a_service_moves_with_its_overrides_and_another_roots_stays() {
        let user = User::new(Layout::Inline);
        let unit = |name| format!(".config/systemd/user/hermes-gateway-{name}.service");
        let home = |name| format!("Environment=HERMES_HOME={}\n", user.profile(name).display());
        let text = |name| format!("ExecStart=hermes --profile {name} gateway run\n{}", home(name));
        user.put(&unit("mybot"), text("mybot"));
        user.put(&format!("{}.d/own.conf", unit("mybot")), home("mybot"));
        user.put(&unit("mybot2"), "Environment=HERMES_HOME=/elsewhere/profiles/mybot2\n");
        assert!(
            supervised(&user, &["profile", "rename", "mybot", "helper"])
                .stdout
                .contains("started again")
        );
        assert_eq!(user.text(&unit("helper")), text("helper"));
        assert_eq!(user.text(&format!("{}.d/own.conf", unit("helper"))), home("helper"));
        assert_eq!(supervised(&user, &["profile", "delete", "mybot2", "--yes"]).code, 0);
        assert_eq!([user.has(&unit("mybot")), user.has(&unit("mybot2"))], [false, true]);
        assert_eq!(
            user.text("calls")
                .replace("--user ", "")
                .replace("hermes-gateway-", "")
                .replace('\n', ", "),
            "is-active mybot, stop mybot, is-enabled mybot, enable helper, disable mybot, daemon-reload, start helper, "
        );
    }

    #[test]
    fn work_on_a_copy_leaves_the_originals_aliases_alone() {
        let user = User::new(Layout::Inline);
        user.put(".local/bin/mybot", alias_of("mybot"));
        user.put("copy/profiles/mybot/.env", "");
        user.json(&["--home", "copy", "profile", "delete", "mybot", "--yes"], 0);
        assert!(user.has(".local/bin/mybot") && !user.has("copy/profiles/mybot"));
    }
}
