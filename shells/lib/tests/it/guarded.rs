//! Guarded writes, on real files.

use std::fs;
use std::path::Path;

use statekeep::{
    ErrorKind, Result, Store, create_dirs_guarded, edit_yaml_guarded, write_guarded,
    write_json_guarded,
};

fn every_write(home: &Path) -> [Result<()>; 7] {
    [
        write_guarded(home.join("a/bytes"), [0, 255]),
        write_guarded(home.join("b/text"), "text"),
        write_json_guarded(home.join("c/d.json"), &[1]),
        edit_yaml_guarded(home.join("e/f.yaml"), |yaml| yaml.set("k", Some("v"))),
        create_dirs_guarded(home.join("g/h"), None),
        create_dirs_guarded(home, Some(0o750)),
        Store::open(home.join("state.db"), |_| Ok(())).map(drop),
    ]
}

#[test]
fn no_write_or_open_brings_back_a_dead_profile() {
    let dir = tempfile::tempdir().unwrap();
    let profiles = dir.path().join(".hermes/profiles");
    for folder in [".deleted", "live", "dying"] {
        fs::create_dir_all(profiles.join(folder)).unwrap();
    }
    fs::write(profiles.join(".deleted/dying"), "deleted\n").unwrap();
    for home in ["gone", "dying", "live/../gone"] {
        for result in every_write(&profiles.join(home)) {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::NotFound, "{home}");
        }
    }
    assert!(!profiles.join("gone").exists());
    assert_eq!(fs::read_dir(profiles.join("dying")).unwrap().count(), 0);

    for home in
        [".hermes", ".hermes/profiles/live", ".hermes/profiles/.x.staging-1", "p/profiles/a"]
    {
        let home = dir.path().join(home);
        every_write(&home).into_iter().for_each(Result::unwrap);
        assert_eq!(fs::read_to_string(home.join("c/d.json")).unwrap(), "[\n  1\n]\n");
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&home.metadata().unwrap()) & 0o777, 0o750);
    }
}

#[test]
fn a_yaml_round_trip_keeps_comments_line_ends_and_the_byte_order_mark() {
    let dir = tempfile::tempdir().unwrap();
    let (file, text) =
        (dir.path().join("c.yaml"), "\u{feff}# top\r\nmodel:\r\n  default: old # cheap\r\n");
    fs::write(&file, text).unwrap();
    edit_yaml_guarded(&file, |yaml| {
        assert_eq!(yaml.get(&["model", "default"])?, ["old"]);
        yaml.replace(&["model", "default"], |_| Some("new".into()))?;
        yaml.push("tags", "a")
    })
    .unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), text.replace("old", "new") + "tags: [a]\r\n");
}
