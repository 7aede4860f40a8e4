//! Filling the holes from a snapshot.

use statekeep_sample::Layout;

use super::Scene;

fn backed_up() -> Scene {
    let scene = Scene::small(Layout::External);
    scene.back_up();
    scene
}

#[test]
fn a_snapshot_gives_back_what_the_damage_took_and_nothing_that_was_deleted() {
    let scene = backed_up();
    let page = scene.leaf("messages", 5);
    let on_page = *scene.messages_on(page).first().unwrap();
    scene.run(&format!(
        "DELETE FROM messages WHERE id IN (2, 100, {on_page}); UPDATE messages SET content = 'edited' WHERE id = 1"
    ));
    statekeep_sample::append(&scene.store, "later", "after the snapshot").unwrap();
    let before = scene.rows("messages");
    let long = scene.pages_of_messages().into_values().find(|on| on.len() > 2).unwrap();
    scene.zap(&[page, long[2]]);

    let repaired = scene.repair();
    assert_eq!(scene.rows("messages"), before);
    assert!(repaired.salvage.unwrap().table("messages").unwrap().from_snapshot > 0);
    assert!(!repaired.rows_lost);
}

#[test]
fn lost_sessions_come_back_but_a_deleted_one_does_not() {
    let scene = backed_up();
    scene.run(
        "DELETE FROM messages WHERE session_id = (SELECT id FROM sessions WHERE rowid = 3);
         DELETE FROM sessions WHERE rowid = 3",
    );
    let before = scene.rows("sessions");
    scene.zap(&[scene.leaf("sessions", 0)]);
    assert!(scene.repair().salvage.unwrap().placeholder_sessions.is_empty());
    assert_eq!(scene.rows("sessions"), before);
}

#[test]
fn a_message_newer_than_the_snapshot_is_reported_as_gone() {
    let scene = backed_up();
    statekeep_sample::append(&scene.store, "later", "after the snapshot").unwrap();
    let (id, pages) = scene.pages_of_messages().pop_last().unwrap();
    scene.zap(&pages);
    let repaired = scene.repair();
    assert!(repaired.rows_lost);
    let salvaged = repaired.salvage.unwrap();
    assert_eq!(salvaged.table("messages").unwrap().lost_ids[0].first, id);
    assert_eq!(salvaged.affected_sessions[0].session, "later");
    assert_eq!(scene.rows("messages").len() as i64, id - 1);
}

#[test]
fn a_dropped_table_comes_back_from_the_snapshot_and_the_other_is_kept() {
    for table in ["sessions", "messages"] {
        let scene = backed_up();
        let before = ["sessions", "messages"].map(|table| scene.rows(table));
        scene.run(&format!("PRAGMA foreign_keys = OFF; DROP TABLE {table}"));
        assert!(scene.repair().rows_lost, "nothing says that no newer row was in {table}");
        assert_eq!(["sessions", "messages"].map(|table| scene.rows(table)), before, "{table}");
    }
}

#[test]
fn with_no_snapshot_the_messages_of_dropped_sessions_are_kept() {
    let scene = Scene::small(Layout::External);
    let before = scene.rows("messages");
    scene.run("PRAGMA foreign_keys = OFF; DROP TABLE sessions");
    assert!(!scene.repair().salvage.unwrap().placeholder_sessions.is_empty());
    assert_eq!(scene.rows("messages"), before);
}
