//! The places that a rename follows by a hash or only reports, and what a delete or a sweep meets.

use std::fs;

use statekeep_sample::{Accident, Layout, history};

use crate::profile_support::{column, sql};
use crate::support::User;

/// The start of the SHA-256 of `profile:mybot`, and of `profile:helper`.
const SANDBOXES: [&str; 2] = ["profile_mybot-039f7bf6069c", "profile_helper-ac3915f8c309"];

#[test]
fn sandboxes_checkpoints_prompts_and_paths_follow_and_the_rest_is_listed() {
    let user = User::new(Layout::External);
    let [old, new] = ["mybot", "helper"].map(|name| user.profile(name).display().to_string());
    let put = |file: &str, text: &str| user.put(&format!(".hermes/profiles/mybot/{file}"), text);
    let text = |file: &str| user.text(&format!(".hermes/profiles/helper/{file}"));
    put(&format!("sandboxes/docker/{}/work", SANDBOXES[0]), "months");
    put("config.yaml", &format!("skills:\n  external_dirs: ['{old}/extra']\n"));
    put("scripts/nightly.sh", &format!("cd {old}\n"));
    let hash = statekeep_hermes::rekey::hashed::checkpoints;
    put(
        &format!("checkpoints/store/projects/{}.json", hash(&old)),
        &serde_json::json!({ "workdir": old }).to_string(),
    );
    put("checkpoints/store/packed-refs", &format!("abc refs/hermes/{}\n", hash(&old)));
    sql(
        &user.store(),
        &format!(
        "INSERT INTO system_prompts VALUES ('h', 'Active Hermes profile: mybot. It writes {old}/.');
         UPDATE sessions SET system_prompt_hash = 'h' WHERE rowid = 1;
         CREATE TABLE plugin(chat); INSERT INTO plugin VALUES ('agent:mybot:cli')"
    ),
    );

    let report = user.json(&["profile", "rename", "mybot", "helper"], 0);
    assert_eq!(text(&format!("sandboxes/docker/{}/work", SANDBOXES[1])), "months");
    assert!(text("config.yaml").contains(&format!("{new}/extra")));
    assert_eq!(text(&format!("checkpoints/store/refs/hermes/{}", hash(&new))), "abc\n");
    assert_eq!(text("checkpoints/store/packed-refs"), "");
    assert_eq!(
        column(
            &user.store(),
            "SELECT prompt FROM sessions JOIN system_prompts ON hash = system_prompt_hash WHERE length(hash) = 64"
        ),
        [format!("Active Hermes profile: helper. It writes {new}/.")]
    );
    let mentions = report["mentions"].as_array().unwrap();
    assert_eq!(Vec::from_iter(mentions.iter().map(|it| &it["place"])), ["", "plugin.chat"]);
}

#[test]
fn a_profile_that_was_made_again_under_its_tombstone_is_protected_and_can_be_unhidden() {
    let user = User::new(Layout::Inline);
    user.put(".hermes/profiles/.deleted/mybot", "deleted\n");
    let store = user.profile("mybot").join("state.db");
    let rows = history(&store).unwrap();
    assert_eq!(user.json(&["-p", "mybot", "backup"], 0)["snapshots"][0]["profile"], "mybot");
    let token = user.json(&["guard", "begin"], 0)["token"].as_str().unwrap().to_owned();
    Accident::AllNul.apply(&store, 1).unwrap();
    user.json(&["guard", "finish", &token], 0);
    assert_eq!(history(&store).unwrap(), rows);
    assert!(user.run(&["doctor"]).stdout.contains("profile unhide mybot"));
    user.json(&["profile", "unhide", "mybot"], 0);
    assert!(user.states().contains("mybot:live"));
    user.json(&["profile", "unhide", "nobody"], 1);
}

#[test]
fn a_sweep_leaves_what_a_user_sent() {
    let user = User::new(Layout::Inline);
    user.json(&["profile", "rename", "mybot", "helper"], 0);
    user.put(".hermes/profiles/mybot/cache/documents/contract.pdf", "sent");
    user.run(&["doctor", "--fix", "--yes"]);
    assert!(fs::exists(user.profile("mybot").join("cache/documents/contract.pdf")).unwrap());
}
