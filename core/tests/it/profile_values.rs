//! Names, keys, states, the journal's rules and the routing index.

use statekeep_core::profile::*;

fn name(text: &str) -> ProfileName {
    text.parse().unwrap()
}

fn key(text: &str) -> RoutingKey {
    text.parse().unwrap()
}

#[test]
fn a_name_is_one_safe_path_component() {
    assert_eq!(format!("{:4}|", name(" A_-\n")), "a_- |");
    assert!(ProfileName::exact(&"9".repeat(64)).is_ok());
    for bad in ["", "-a", "_a", "A", "a b", "a/b", "a:b", "a.", "é", &"a".repeat(65)] {
        assert!(ProfileName::try_from(bad.to_owned()).is_err(), "{bad}");
    }
    assert!(name("Default").is_default() && !name("main").is_default());
    assert!(name("con").is_available());
    for reserved in ["default", "main", "hermes", "root", "sudo", "test", "tmp"] {
        assert!(!name(reserved).is_available());
    }
}

#[test]
fn a_key_belongs_to_one_profile_and_keeps_its_tail() {
    for (text, owner) in
        [("agent:main:a:b", "default"), ("agent:main~:a", "main"), ("agent:b_t::", "b_t")]
    {
        assert_eq!((key(text).profile(), String::from(key(text))), (&name(owner), text.into()));
        assert!(text.starts_with(&RoutingKey::prefix(&name(owner))));
    }
    for bad in ["agent:bot", "agent::x", "agent:default:x", "agent:Bot:x", "bot:x:y"] {
        assert!(RoutingKey::try_from(bad.to_owned()).is_err(), "{bad}");
    }
}

#[test]
fn the_state_of_a_name_follows_from_folder_tombstone_and_heir() {
    let renamed = Lifecycle::Renamed { renamed_to: name("heir") };
    for (folder, state, ghost, vacant) in [
        (Folder::Absent, &renamed, None, true),
        (Folder::Shell, &renamed, Some(Ghost::Shell), true),
        (Folder::Stray, &renamed, Some(Ghost::Stray), false),
        (Folder::Profile, &Lifecycle::Live, None, false),
    ] {
        let [bare, buried] = [false, true].map(|tombstone| Sighting { folder, tombstone });
        assert_eq!(
            (&bare.lifecycle(Some(name("heir"))), bare.ghost(), bare.is_vacant()),
            (state, ghost, vacant)
        );
        assert_eq!(buried.lifecycle(Some(name("heir"))), Lifecycle::Tombstoned);
        assert!(!buried.is_live());
        assert_eq!(buried.ghost(), if bare.is_live() { Some(Ghost::Hidden) } else { ghost });
    }
    assert_eq!(Sighting::default().lifecycle(None), Lifecycle::Absent);
}

fn intent(text: &str) -> Intent {
    match text.split(' ').collect::<Vec<_>>()[..] {
        ["create", a] => Intent::Create { name: name(a) },
        ["rename", a, b] => Intent::Rename { old: name(a), new: name(b), moved: false },
        ["delete", a] => Intent::Delete { name: name(a), moved: false },
        ["migrate", a, b] => Intent::Migrate { old: name(a), new: name(b) },
        ["purge", a] => Intent::Purge { name: name(a) },
        _ => intent(text.strip_suffix(" moved").unwrap()).after_move(),
    }
}

#[test]
fn an_operation_waits_only_for_what_it_could_harm() {
    use Standing::*;
    for (wanted, recorded, standing) in [
        ("rename a b", "rename a b", Begun),
        ("rename a b", "rename a b moved", Moved),
        ("delete a", "delete a moved", Moved),
        ("create a", "create a", Begun),
        ("rename a c", "rename a b", Blocked),
        ("delete b", "rename a b moved", Blocked),
        ("migrate a b", "rename a b moved", Blocked),
        ("rename c a", "delete a", Blocked),
        ("rename c d", "rename a b", Fresh),
        ("create a", "migrate a b", Blocked),
        ("create a", "purge a", Blocked),
        ("create c", "purge a", Fresh),
        ("rename c a", "migrate a b", Blocked),
        ("rename b a", "migrate a b", Fresh),
        ("rename c d", "migrate a b", Fresh),
        ("rename c a", "purge a", Blocked),
        ("rename c d", "purge a", Fresh),
        ("delete b", "migrate a b", Fresh),
        ("purge a", "migrate a b", Fresh),
    ] {
        assert_eq!(
            intent(wanted).standing(&[intent(recorded)]),
            standing,
            "{wanted} after {recorded}"
        );
        assert_eq!(intent(wanted).waits_for(&intent(recorded)), standing == Blocked);
    }
    assert_eq!(intent("rename a b").remainder(), intent("migrate a b"));
    assert_eq!(intent("delete a").remainder(), intent("purge a"));
}

fn index(routes: &[(&str, &str)]) -> RoutingIndex<usize> {
    let mut index = RoutingIndex::default();
    for (session, (text, bot)) in routes.iter().enumerate() {
        let origin = Some(key(text).profile().clone());
        assert_eq!(
            index.insert(key(text), Route { session, origin, transport: Some(name(bot)) }),
            None
        );
    }
    index
}

#[test]
fn a_rekey_moves_every_mention_or_nothing() {
    let before =
        index(&[("agent:a:1", "c"), ("agent:a:2", "a"), ("agent:c:2", "a"), ("agent:a2:1", "a2")]);
    let mut routes = before.clone();
    assert_eq!(routes.rekey(&name("a"), &name("c")), Err(RouteCollision(key("agent:c:2"))));
    assert_eq!(routes.rekey(&name("a"), &name("a")), Ok(0));
    assert_eq!(routes, before);
    assert_eq!(routes.rekey(&name("a"), &name("b")), Ok(2));
    assert_eq!(
        routes,
        index(&[("agent:b:1", "c"), ("agent:b:2", "b"), ("agent:c:2", "b"), ("agent:a2:1", "a2")])
    );
    let replacement = routes.get(&key("agent:c:2")).unwrap().clone();
    assert_eq!(routes.insert(key("agent:b:2"), replacement).unwrap().session, 1);
}

#[test]
fn purging_a_profile_named_main_spares_the_default_one() {
    let mut routes = index(&[
        ("agent:main:1", "a"),
        ("agent:main~:1", "a"),
        ("agent:main~:2", "a"),
        ("agent:main~:3", "a"),
    ]);
    assert_eq!(routes.purge(&name("main")), 3);
    assert_eq!(routes.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>(), ["agent:main:1"]);
}

#[test]
fn the_guard_finds_the_nearest_home_under_a_root() {
    for (path, home) in [
        (".hermes/profiles/x/a", Some(3)),
        (".hermes/profiles/x", Some(3)),
        (".hermes/profiles/.x.staging/a", None),
        (".hermes/workspace/profiles/a", None),
        ("project/profiles/a/b", None),
        ("root/profiles/a/b", Some(3)),
        ("root/profiles/a/.hermes/b", None),
        (".hermes/profiles/root/profiles/z", Some(5)),
    ] {
        let parts: Vec<_> = path.split('/').collect();
        assert_eq!(
            enclosing_home(&parts, |count| parts[..count].ends_with(&["root"])),
            home,
            "{path}"
        );
    }
}

#[test]
fn an_operation_moves_only_the_folders_that_it_names_and_a_rekey_moves_none() {
    let rename = Intent::Rename { old: name("a"), new: name("b"), moved: false };
    assert_eq!(["a", "b", "c"].map(|it| rename.is_moving(&name(it))), [true, true, false]);
    assert!(!rename.remainder().is_moving(&name("a")));
}
