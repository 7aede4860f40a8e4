//! Following a rename in free text: paths wherever they stand, prompts, and service files.

use super::Rule;
use crate::edit::{Edit, splice};

/// What stands before the name in a service file, whatever its supervisor.
const IN_SERVICES: [&str; 6] =
    [" -p ", "--profile ", "--profile=", "gateway-", "Gateway_", "--profile</string>"];

impl Rule {
    /// `text` with every path into the profile following it, and how many there were.
    pub fn paths(&self, text: &str) -> (String, u64) {
        let edits = self.path_edits(text);
        let count = edits.len() as u64;
        (splice(text, edits), count)
    }

    /// Whether `text` has a path into a folder of the old name, however that is spelled, or one of the
    /// old routing keys.
    pub fn is_pointed_at_by(&self, text: &str) -> bool {
        let is_path = |before: &str| {
            ["profiles/", "profiles\\", "profiles\\\\"].iter().any(|it| before.ends_with(it))
        };
        self.finder.find(text.as_bytes()).is_some()
            && (text.contains(&self.old_prefix) || !self.name_edits(text, is_path).is_empty())
    }

    /// A service file, or one of its overrides, for the new name.
    pub fn service(&self, text: &str) -> String {
        let mut edits = self.path_edits(text);
        // A property list has each argument in an element of its own.
        let is_marked = |before: &str| {
            let element = before.strip_suffix("<string>").map(str::trim_end);
            // From 0.22, a unit has each in quotes.
            let line = element
                .unwrap_or(before)
                .rsplit('\n')
                .next()
                .unwrap_or_default()
                .replace(['"', '\''], "");
            IN_SERVICES.iter().any(|mark| line.ends_with(mark))
        };
        edits.extend(self.name_edits(text, is_marked));
        splice(text, edits)
    }

    pub(super) fn prompt(&self, text: &str) -> String {
        let mut edits = self.path_edits(text);
        edits.extend(self.name_edits(text, |before| before.ends_with("Active Hermes profile: ")));
        splice(text, edits)
    }

    fn path_edits(&self, text: &str) -> Vec<Edit> {
        // A longer path that ends in the root's is some copy's.
        let starts_path =
            |before: &str| !before.ends_with(|c: char| c.is_alphanumeric() || "._-~".contains(c));
        self.name_edits(text, |before| {
            self.profiles.iter().any(|it| before.strip_suffix(it).is_some_and(starts_path))
        })
    }

    /// An edit for each place where the whole name follows what `is_wanted`.
    fn name_edits(&self, text: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Edit> {
        let is_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let places = text.match_indices(self.old.as_str()).map(|(at, name)| at..at + name.len());
        let ends = |after: &str| {
            after.starts_with(".service")
                || !after.strip_prefix('.').unwrap_or(after).starts_with(is_name)
        };
        let whole =
            places.filter(|place| ends(&text[place.end..]) && is_wanted(&text[..place.start]));
        whole.map(|place| (place, self.new.to_string())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule() -> Rule {
        Rule::new("bot".parse().unwrap(), "aide".parse().unwrap(), vec!["/h/profiles/".into()])
    }

    #[test]
    fn only_paths_into_this_very_profile_follow() {
        let others = "/h/profiles/bot2 /h/profiles/bot.bak /copy/h/profiles/bot bot";
        let (text, count) =
            rule().paths(&format!("a: [/h/profiles/bot/x, '/h/profiles/bot'] {others}"));
        assert_eq!(
            (text, count),
            (format!("a: [/h/profiles/aide/x, '/h/profiles/aide'] {others}"), 2)
        );
    }

    #[test]
    fn a_path_is_noticed_however_its_root_is_spelled() {
        assert!(
            ["${HERMES_HOME}/profiles/bot", "-v/h/profiles/bot:/x"]
                .iter()
                .all(|it| rule().is_pointed_at_by(it))
        );
        assert!(!rule().is_pointed_at_by("a bot in profiles/bot2"));
    }

    #[test]
    fn a_service_runs_the_new_name_and_keeps_a_user_of_the_old() {
        let text = "ExecStart=hermes --profile @ gateway run\nUser=bot\nEnvironment=HERMES_HOME=/h/profiles/@\n\
            ExecStart=\"hermes\" \"--profile\" \"@\"\n\
            <string>--profile</string>\n <string>@</string><string>ai.hermes.gateway-@</string>";
        assert_eq!(rule().service(&text.replace('@', "bot")), text.replace('@', "aide"));
    }
}
