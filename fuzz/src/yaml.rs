//! Edits of YAML in place.

use statekeep_hermes::yaml::Document;

/// An edit is refused, or it reads back and leaves the other keys alone.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (value, text) = text.split_once('\n').unwrap_or(("v", &text));
    let Ok(before) = Document::parse(text) else { return };
    let get = |text: &str, path: &[&str]| Document::parse(text).unwrap().texts(path);
    let path = ["k", "*", "p"];
    let (set, removed) = (before.set("k", Some(value)), before.set("k", None));
    let (pushed, replaced) =
        (before.push("k", value), before.rewrite(&path, |_| Some(value.into())));
    if let Ok(set) = &set {
        assert_eq!(get(set, &["k"]).last().unwrap(), value);
    }
    if let Ok(removed) = &removed {
        assert!(before.texts(&["k"]).starts_with(&get(removed, &["k"])));
    }
    if let Ok(pushed) = &pushed {
        assert_eq!(
            get(pushed, &["k", "*"]),
            [before.texts(&["k", "*"]), vec![value.into()]].concat()
        );
    }
    if let Ok(replaced) = &replaced {
        assert_eq!(get(replaced, &path), vec![value; before.texts(&path).len()]);
    }
    for edited in [set, removed, pushed, replaced].iter().flatten() {
        for other in [&["a"][..], &["b", "*"]] {
            assert_eq!(get(edited, other), before.texts(other));
        }
    }
}

/// A value, then a document.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "no\n# é\r\na: 'x' # c\r\nk:\r\n- p: \"o\\\"ld\"\r\n- {p: &n é}\r\nb: [1, *n]\r\n",
        "a: b\n{a: 1, k: [u], ? b : [~]}",
        "v\n---\nk: |\n  block\n\na: !!str >-\n  two\n  lines\n...\n",
    ])
}
