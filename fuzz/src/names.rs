//! Profile names and routing keys.

use statekeep::{ProfileName, RoutingKey};

/// A name is safe as a folder's, and a key reads back as itself and belongs to one profile.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (name, key) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(name) = name.parse::<ProfileName>() else { return };
    let is_safe = |c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
    assert!((1..=64).contains(&name.as_str().len()) && name.as_str().chars().all(is_safe));
    assert!(!name.as_str().starts_with(['-', '_']));
    assert_eq!(ProfileName::exact(name.as_str()).as_ref(), Ok(&name));

    let parsed = key.parse::<RoutingKey>();
    let is_ours = parsed.as_ref().is_ok_and(|parsed| *parsed.profile() == name);
    assert_eq!(key.starts_with(&RoutingKey::prefix(&name)), is_ours);
    let Ok(parsed) = parsed else { return };
    assert_eq!(parsed.to_string(), key);
    let moved: RoutingKey = parsed.moved_to(name.clone()).to_string().parse().unwrap();
    assert_eq!(*moved.profile(), name);
    assert_eq!(moved.moved_to(parsed.profile().clone()), parsed);
}

/// A name, then a key.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        " My_Bot \nagent:my_bot:telegram:dm:5",
        "main\nagent:main:a",
        "default\nagent:main~:",
    ])
}
