//! The scenes: for each command that changes something, a home in which it has work to do.
//!
//! A scene starts from a small sound home, gives it a past, and returns the [`Job`] to disturb.

use std::fs;

use anyhow::Result;

use super::accidents::{break_header, break_search, die_writing, lose_overflow_page, lose_page};
use super::job::Job;
use super::reading::VAULT;
use super::repository::REPOSITORY;
use super::stage::Stage;

pub(super) struct Scene {
    pub name: &'static str,
    pub set: fn(&mut Stage<'_>) -> Result<Job>,
}

const fn scene(name: &'static str, set: fn(&mut Stage<'_>) -> Result<Job>) -> Scene {
    Scene { name, set }
}

pub(super) const SCENES: &[Scene] = &[
    scene("backup", |stage| {
        stage.add_kanban()?;
        Ok(Job::new("backup").copies())
    }),
    scene("backup-to", |_| Ok(Job::new(&format!("backup --to {VAULT}")).copies())),
    scene("guard-begin", |_| Ok(Job::new("guard begin").copies())),
    scene("guard-finish-sound", |stage| {
        stage.say("secret", "to be forgotten")?;
        let job = finish(&stage.begin()?);
        stage.sql("state.db", "UPDATE messages SET content = 'edited' WHERE id = 1")?;
        forget(stage, "secret")?;
        Ok(job.tried_in_full())
    }),
    scene("guard-finish-header", |stage| {
        let job = finish(&stage.begin()?);
        stage.say("newer", "said during the update")?;
        stage.accident(break_header)?;
        Ok(job)
    }),
    scene("guard-finish-lost-page", |stage| {
        fill_pages(stage, "older")?;
        let job = finish(&stage.begin()?);
        fill_pages(stage, "newer")?;
        stage.accident(|store| lose_page(store, 0))?;
        Ok(job)
    }),
    scene("guard-finish-lost-newer", |stage| {
        let job = finish(&stage.begin()?);
        fill_pages(stage, "newer")?;
        fill_pages(stage, "newest")?;
        stage.accident(|store| lose_page(store, 1))?;
        Ok(job.with_loss())
    }),
    scene("guard-finish-emptied", |stage| {
        let job = finish(&stage.begin()?);
        stage.accident(|store| Ok(fs::write(store, "")?))?;
        Ok(job)
    }),
    scene("guard-finish-rolled-back", |stage| {
        let older = fs::read(stage.store())?;
        stage.say("recent", "said before the update")?;
        let job = finish(&stage.begin()?);
        stage.accident(|store| Ok(fs::write(store, older)?))?;
        Ok(job)
    }),
    scene("guard-finish-other-files", |stage| {
        stage.add_kanban()?;
        let (job, mut earlier) = (finish(&stage.begin()?), stage.live()?);
        earlier.retain(|item| item.file == "config.yaml");
        stage.write("config.yaml", "model: [\n")?;
        stage.accident(|store| break_header(&store.with_file_name("kanban.db")))?;
        Ok(job.mends(earlier))
    }),
    scene("guard-command", |_| {
        Ok(Job::new("guard --wait 1").guards(": > .hermes/state.db", "state.db"))
    }),
    scene("repair-header", |stage| {
        stage.accident(break_header)?;
        Ok(Job::new("db repair --yes"))
    }),
    scene("repair-dead-writer", |stage| {
        die_writing(stage)?;
        stage.accident(break_header)?;
        Ok(Job::new("db repair --yes"))
    }),
    scene("repair-search", |stage| {
        stage.accident(break_search)?;
        Ok(Job::new("db repair --yes"))
    }),
    scene("repair-lost-page", |stage| {
        fill_pages(stage, "older")?;
        fill_pages(stage, "newer")?;
        stage.accident(|store| lose_page(store, 1))?;
        Ok(Job::new("db repair --yes").with_loss())
    }),
    scene("repair-reused-id", |stage| {
        let id = stage.backup()?;
        stage.say("chat", "a reply that the restore discards")?;
        stage.run(&format!("snapshot restore {id} --yes"))?;
        stage.say("chat", &"a long question ".repeat(800))?;
        stage.accident(lose_overflow_page)?;
        Ok(Job::new("db repair --yes").with_loss())
    }),
    scene("reindex", |_| Ok(Job::new("db reindex"))),
    scene("compact", |stage| {
        fill_pages(stage, "pruned")?;
        stage.say("kept", "said after those")?;
        forget(stage, "pruned")?;
        Ok(Job::new("db compact"))
    }),
    scene("salvage", |stage| {
        fs::copy(stage.store(), stage.user.home.join("old.db"))?;

        break_header(&stage.user.home.join("old.db"))?;
        Ok(Job::new("db salvage old.db --output new.db").rewrites())
    }),
    scene("doctor-fix", |stage| {
        stage.write("active_profile", "nobody\n")?;
        stage.accident(break_header)?;
        Ok(Job::new("-p default doctor --fix").rewrites())
    }),
    scene("restore", |stage| {
        stage.add_kanban()?;
        let (id, earlier) = (stage.backup()?, stage.live()?);
        stage.say("undone", "said after the snapshot")?;
        stage.sql("kanban.db", "UPDATE tasks SET title = 'feed the cat'")?;
        stage.write("memories/MEMORY.md", "Prefers long answers.\n")?;
        stage.write(".env", "SAMPLE_KEY=second\n")?;
        stage.write("config.yaml", "model:\n  default: another-model\n")?;
        Ok(Job::new(&format!("snapshot restore {id} --yes")).restores(earlier))
    }),
    scene("restore-over-damage", |stage| {
        let (id, earlier) = (stage.backup()?, stage.live()?);
        stage.write("memories/MEMORY.md", "Prefers long answers.\n")?;
        stage.accident(break_header)?;
        Ok(Job::new(&format!("snapshot restore {id} --yes")).restores(earlier))
    }),
    scene("restore-merge", |stage| {
        stage.say("lost", "deleted by mistake")?;
        let (id, earlier) = (stage.backup()?, stage.live()?);
        forget(stage, "lost")?;
        stage.say("kept", "said after the snapshot")?;
        Ok(Job::new(&format!("snapshot restore {id} --merge --yes")).adds(earlier))
    }),
    scene("prune", |stage| {
        old_snapshots(stage)?;
        Ok(Job::new("snapshot prune --older-than 7d --yes").prunes())
    }),
    scene("pin", |stage| Ok(Job::new(&format!("snapshot pin {}", stage.backup()?)))),
    scene("unpin", |stage| {
        let id = stage.backup()?;
        stage.run(&format!("snapshot pin {id}"))?;
        Ok(Job::new(&format!("snapshot unpin {id}")))
    }),
    scene("remove", |stage| {
        Ok(Job::new(&format!("snapshot remove {} --yes", old_snapshots(stage)?)).prunes())
    }),
    scene("restore-only", |stage| {
        let (id, mut earlier) = (stage.backup()?, stage.live()?);
        earlier.retain(|item| item.file == "memories/MEMORY.md");
        stage.say("kept", "said after the snapshot")?;
        stage.write("memories/MEMORY.md", "Prefers long answers.\n")?;
        Ok(Job::new(&format!("snapshot restore {id} --only memories/MEMORY.md --yes"))
            .restores(earlier))
    }),
    scene("repo-init", |_| Ok(Job::new(&format!("repo init {REPOSITORY}")))),
    scene("repo-backup", |stage| {
        stage.add_kanban()?;
        stage.send()?;
        stage.say("newer", "said since the last backup")?;
        stage.write("workspace/notes.txt", "Only a repository holds this.\n")?;
        Ok(Job::new(&format!("backup --to {REPOSITORY}")).copies())
    }),
    scene("repo-round", |stage| {
        stage.send()?;
        stage.say("newer", "said since the last backup")?;
        Ok(Job::new("protect --now").copies())
    }),
    scene("repo-prune", |stage| {
        // The first prune marks packs, and the one that is disturbed removes those and marks more.
        let prune = format!("snapshot prune {REPOSITORY} --older-than 1d --yes");
        for (number, answers) in ["plain", "quick", "kind"].into_iter().enumerate() {
            stage.wait_days(2);
            stage.write("memories/MEMORY.md", &format!("Prefers {answers} answers.\n"))?;
            stage.say("chat", answers)?;
            stage.send()?;
            if number == 1 {
                stage.run(&prune)?;
            }
        }
        Ok(Job::new(&prune).prunes())
    }),
    scene("repo-pin", |stage| Ok(Job::new(&format!("snapshot pin {}", stage.send()?)))),
    scene("repo-restore", |stage| {
        stage.add_kanban()?;
        let (id, earlier) = (stage.send()?, stage.live()?);
        stage.say("undone", "said after the snapshot")?;
        stage.sql("kanban.db", "UPDATE tasks SET title = 'feed the cat'")?;
        stage.write("memories/MEMORY.md", "Prefers long answers.\n")?;
        Ok(Job::new(&format!("snapshot restore {id} --yes")).restores(earlier))
    }),
    scene("repo-session", |stage| {
        stage.say("lost", "deleted by mistake")?;
        let (id, earlier) = (stage.send()?, stage.live()?);
        forget(stage, "lost")?;
        Ok(Job::new(&format!("snapshot restore {id} --session lost")).adds(earlier))
    }),
    scene("repo-lost-root", |stage| {
        stage.run("profile create mybot")?;
        let blank = fs::read_to_string(stage.path("profiles/mybot/.env"))?;
        stage.add_profile("mybot")?;
        // A new profile has this until its own is restored, and the oracle must know of it.
        stage.write("profiles/mybot/.env", &blank)?;
        stage.send()?;
        let earlier = stage.live()?;
        fs::remove_dir_all(stage.user.root())?;
        fs::remove_dir_all(stage.user.home.join(".local"))?;
        Ok(Job::new(&format!("restore {REPOSITORY} --yes")).restores(earlier))
    }),
    scene("merge", |stage| {
        stage.say("lost", "deleted by mistake")?;
        let earlier = stage.live()?;
        fs::copy(stage.store(), stage.user.home.join("old.db"))?;
        forget(stage, "lost")?;
        Ok(Job::new("sessions merge old.db --yes").adds(earlier))
    }),
    scene("merge-salvaged", |stage| {
        stage.say("lost", "deleted by mistake")?;
        let earlier = stage.live()?;
        fs::copy(stage.store(), stage.user.home.join("old.db"))?;
        break_header(&stage.user.home.join("old.db"))?;
        forget(stage, "lost")?;
        Ok(Job::new("sessions merge --salvage old.db --yes").adds(earlier))
    }),
    scene("import", |stage| {
        stage.say("lost", "deleted by mistake")?;
        let earlier = stage.live()?;
        stage.run("sessions export old.jsonl")?;
        forget(stage, "lost")?;
        Ok(Job::new("sessions import old.jsonl --yes").adds(earlier))
    }),
    scene("export", |stage| {
        // Life leaves this profile alone, so each export of it is the same.
        stage.add_profile("quiet")?;
        Ok(Job::new("-p quiet sessions export all.jsonl --yes").rewrites())
    }),
    scene("profile-create", |_| Ok(Job::new("profile create helper").rewrites())),
    scene("profile-use", |stage| {
        stage.add_profile("mybot")?;
        Ok(Job::new("profile use mybot").rewrites())
    }),
    scene("profile-rename", |stage| {
        with_mybot(stage)?;
        Ok(Job::new("profile rename mybot helper").rewrites())
    }),
    scene("profile-delete", |stage| {
        with_mybot(stage)?;
        Ok(Job::new("profile delete mybot --yes").deletes("mybot"))
    }),
    scene("profile-unhide", |stage| {
        stage.add_profile("mybot")?;
        stage.write("profiles/.deleted/mybot", "deleted\n")?;
        Ok(Job::new("profile unhide mybot").rewrites())
    }),
    scene("profile-migrate", |stage| {
        stage.add_routes("mybot")?;
        stage.add_profile("mybot")?;
        fs::rename(stage.path("profiles/mybot"), stage.path("profiles/helper"))?;
        Ok(Job::new("profile migrate-identity mybot helper --yes").rewrites())
    }),
    scene("profile-purge", |stage| {
        stage.add_routes("mybot")?;
        Ok(Job::new("profile purge-identity mybot --yes").rewrites())
    }),
];

fn finish(token: &str) -> Job {
    Job::new(&format!("guard --wait 1 finish {token}"))
}

/// Deletes a conversation, as its user may.
fn forget(stage: &Stage<'_>, session: &str) -> Result<()> {
    let messages = format!("DELETE FROM messages WHERE session_id = '{session}'");
    stage.sql("state.db", &format!("{messages}; DELETE FROM sessions WHERE id = '{session}'"))
}

/// Adds a conversation that takes more than a page.
fn fill_pages(stage: &Stage<'_>, session: &str) -> Result<()> {
    (0..3).try_for_each(|n| {
        stage.say(session, &format!("{session} {n} {}", "and so on ".repeat(150)))
    })
}

/// Takes two old snapshots and a new one, each with a note of its own. Returns the first's id.
fn old_snapshots(stage: &Stage<'_>) -> Result<String> {
    let first = stage.backup()?;
    stage.write("memories/MEMORY.md", "Prefers plain answers.\n")?;
    stage.backup()?;
    stage.wait_days(30);
    stage.write("memories/MEMORY.md", "Prefers quick answers.\n")?;
    stage.backup()?;
    Ok(first)
}

/// Adds a profile that has an alias, a service, a task and routes, and is the active one.
fn with_mybot(stage: &Stage<'_>) -> Result<()> {
    stage.add_kanban()?;
    stage.add_routes("mybot")?;
    stage.add_profile("mybot")?;
    stage.write("../.local/bin/mybot", "#!/bin/sh\nexec hermes -p mybot \"$@\"\n")?;
    stage.write("../.config/systemd/user/hermes-gateway-mybot.service", "[Service]\n")?;
    stage
        .write("../.config/systemd/user/hermes-gateway-mybot.service.d/own.conf", "[Service]\n")?;
    stage.write("active_profile", "mybot\n")
}
