//! Restoring `auth.json`. A refresh token works once, so an older one is spent, and using it can
//! end the login that took its place.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The file.
pub const FILE: &str = "auth.json";
/// The lock beside it, under which Hermes renews a login.
pub const LOCK: &str = "auth.lock";

/// The members that hold something for each provider.
const SECTIONS: [&str; 3] = ["providers", "credential_pool", "systems"];

/// What a restore makes of the live file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Logins {
    /// It holds no login that can be read, so the old one takes its place.
    Old,
    /// It stays as it is.
    Live,
    /// It becomes this text: all that it has, and the keys that only the old one has.
    Both(String),
}

impl Logins {
    /// Decides from the two texts. A file that is not there has none.
    pub fn of(live: &str, old: &str) -> Self {
        let parse = |text: &str| {
            serde_json::from_str::<Map<String, Value>>(text.trim_start_matches('\u{feff}')).ok()
        };
        let is_filled = |section: &Value| section.as_object().is_some_and(|it| !it.is_empty());
        let has_logins = |all: &Map<_, _>| {
            all.values().any(renews) || SECTIONS.iter().filter_map(|it| all.get(*it)).any(is_filled)
        };
        let Some(before) = parse(live).filter(has_logins) else { return Self::Old };
        let (mut live, old) = (before.clone(), parse(old).unwrap_or_default());
        for (name, old) in old {
            let Some(old) = old.as_object().filter(|_| SECTIONS.contains(&name.as_str())) else {
                live.extend((!live.contains_key(&name) && !renews(&old)).then_some((name, old)));
                continue;
            };
            let mut section =
                live.get(&name).and_then(Value::as_object).cloned().unwrap_or_default();
            old.iter().for_each(|(provider, old)| add_keys(&mut section, provider, old));
            live.extend((!section.is_empty()).then_some((name, section.into())));
        }
        if live == before { Self::Live } else { Self::Both(format!("{:#}\n", Value::from(live))) }
    }
}

fn add_keys(section: &mut Map<String, Value>, provider: &str, old: &Value) {
    let Value::Array(rows) = old else {
        section.extend(
            (!section.contains_key(provider) && !renews(old))
                .then(|| (provider.into(), old.clone())),
        );
        return;
    };
    for row in rows.iter().filter(|row| !renews(row)) {
        if let Value::Array(live) = section.entry(provider).or_insert(Value::Array(Vec::new()))
            && !live
                .iter()
                .any(|own| own == row || own.get("id").is_some_and(|id| Some(id) == row.get("id")))
        {
            live.push(row.clone());
        }
    }
}

/// The refresh tokens in this text, if it is JSON. Any plugin may keep some.
pub fn grants(text: &str) -> BTreeSet<String> {
    let json = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    tokens(&json).into_iter().map(String::from).collect()
}

/// Whether there is a refresh token anywhere in it.
fn renews(value: &Value) -> bool {
    !tokens(value).is_empty()
}

fn tokens(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(members) => {
            let own = ["refresh_token", "refreshToken"].map(|name| members.get(name)?.as_str());
            let own = own.into_iter().flatten().filter(|token| !token.is_empty());
            own.chain(members.values().flat_map(tokens)).collect()
        }
        Value::Array(items) => items.iter().flat_map(tokens).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn live_logins_stay_and_only_keys_come_back() {
        let grant = |token| json!({ "id": "a", "refresh_token": token });
        let key = json!({ "id": "k", "access_token": "key" });
        let old = json!({ "providers": { "one": grant("spent"), "two": grant("spent") }, "credential_pool": { "one": [grant("spent"), key] } });
        let live = json!({ "providers": { "one": grant("live") }, "credential_pool": { "one": [grant("live")] } });
        let both = json!({ "providers": { "one": grant("live") }, "credential_pool": { "one": [grant("live"), key] } });
        let old = old.to_string();
        assert_eq!(
            Logins::of(&format!("\u{feff}{live}"), &old),
            Logins::Both(format!("{both:#}\n"))
        );
        assert_eq!(Logins::of(&both.to_string(), &old), Logins::Live);
        assert_eq!(Logins::of(&live.to_string(), ""), Logins::Live);
        assert_eq!(Logins::of("{ cut", &old), Logins::Old);
    }
}
