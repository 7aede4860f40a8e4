//! What a person sees. `INSTA_UPDATE=always cargo test terminal` accepts a change of wording.

use statekeep_sample::{Accident, Layout, append};

use crate::support::{Ran, User, sql};

/// Each command with its output and exit status, alike on every system.
fn transcript(user: &User, commands: &[&str]) -> String {
    let entry = |line: &&str| {
        let Ran { code, stdout, stderr } = user.run(&line.split(' ').collect::<Vec<_>>());
        let stderr: String = stderr.lines().map(|line| format!("! {line}\n")).collect();
        format!("$ statekeep {line}\n{stdout}{stderr}[exit {code}]\n\n")
    };
    let text = commands.iter().map(entry).collect::<String>();
    let text = text.replace(user.dir.to_str().unwrap(), "~").replace("statekeep.exe", "statekeep");
    let on_windows = |word: &str| word.contains("~\\").then(|| word.replace('\\', "/"));
    text.split(' ')
        .map(|word| on_windows(word).unwrap_or(word.into()))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn successes_read_well() {
    let user = User::new(Layout::External);
    sql(
        &user.store(),
        "UPDATE sessions SET source = '飞书', title = '会议' || char(27) || '[2J' || char(10) || '记录'
         WHERE id = (SELECT max(id) FROM sessions WHERE source = 'telegram')",
    );
    Accident::FtsData.apply(&user.profile("mybot2").join("state.db"), 1).unwrap();
    let commands = [
        "db check",
        "profile rename default 小助手",
        "profile use mybot --dry-run",
        "profile list",
        "sessions list -n 3",
        "snapshot list",
        "-p mybot2 db repair",
    ];
    insta::assert_snapshot!("successes", transcript(&user, &commands));
}

#[test]
fn refusals_say_why_and_what_to_do() {
    let user = User::new(Layout::External);
    Accident::Header.apply(&user.profile("mybot2").join("state.db"), 1).unwrap();
    let commands = [
        "-p mybto db check",
        "profile show zebra",
        "profile rename mybot my_bot",
        "profile create a/b",
        "profile delete mybot",
        "-p mybot2 db check",
        "-p mybot2 sessions list",
        "snapshot restore yesterday",
        "guard finish stale",
        "doctr",
    ];
    insta::assert_snapshot!("refusals", transcript(&user, &commands));
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let user = User::new(Layout::External);
    append(&user.store(), "latest", "plain \x1b[31m text").unwrap();
    let has_colour = |words: &[&str], variables: &[&str]| {
        let mut command = user.command(words);
        command.env_remove("NO_COLOR").envs(variables.iter().map(|name| (name, "1")));
        Ran::of(&mut command).stdout.contains('\x1b')
    };
    assert!(has_colour(&["db", "check"], &["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["db", "check"], &["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!has_colour(&["--json", "db", "check"], &["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["sessions", "show", "latest"], &[]));
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let user = User::new(Layout::External);
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        assert!(user.run(&["-q", "completions", shell]).stdout.contains("migrate-identity"));
    }
    assert!(user.run(&["man"]).stdout.contains(".TH statekeep 1"));
    user.json(&["man", "man1"], 0);
    let page = std::fs::read_to_string(user.dir.join("man1/statekeep-db-salvage.1")).unwrap();
    assert!(page.contains("broken.db"), "{page}");
}
