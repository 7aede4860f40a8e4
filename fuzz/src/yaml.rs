//! Edits of YAML in place.

use statekeep::fuzzing::yaml;

/// An edit is refused, or it reads back and leaves the other keys alone.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (value, text) = text.split_once('\n').unwrap_or(("v", &text));
    let others = |yaml: &statekeep::Yaml| [yaml.get(&["a"]).ok(), yaml.get(&["b", "*"]).ok()];
    let before = yaml(text);
    let [mut set, mut removed, mut pushed, mut replaced] = [text; 4].map(yaml);
    if set.set("k", Some(value)).is_ok() {
        assert_eq!(set.get(&["k"]).unwrap().last().unwrap(), value);
    }
    if removed.set("k", None).is_ok() {
        assert!(before.get(&["k"]).unwrap().starts_with(&removed.get(&["k"]).unwrap()));
    }
    if pushed.push("k", value).is_ok() {
        let expected = [before.get(&["k", "*"]).unwrap(), vec![value.into()]].concat();
        assert_eq!(pushed.get(&["k", "*"]).unwrap(), expected);
    }
    let path = ["k", "*", "p"];
    if replaced.replace(&path, |_| Some(value.into())).is_ok() {
        assert_eq!(replaced.get(&path).unwrap(), vec![value; before.get(&path).unwrap().len()]);
    }
    for edited in [set, removed, pushed, replaced] {
        assert_eq!(others(&edited), others(&before));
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
