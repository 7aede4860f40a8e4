//! A command that is run at intervals, in the words of each system's scheduler.

const HOUR: u32 = 60;
const DAY: u32 = 24 * HOUR;

/// The command, and how often it runs.
#[derive(Clone, Debug)]
pub struct Task {
    /// Letters, digits and dashes.
    pub name: String,
    /// The program and its arguments. None has a control character.
    pub words: Vec<String>,
    /// The variables that it needs, which a scheduler would not give it.
    pub variables: Vec<(String, String)>,
    /// See [`is_interval`].
    pub minutes: u32,
    /// Any number. It spreads the roots of a machine over the hour.
    pub offset: u32,
}

/// Whether every scheduler can run something this often: an hour or a day is a multiple of it.
pub fn is_interval(minutes: u32) -> bool {
    minutes > 0
        && (HOUR.is_multiple_of(minutes)
            || (minutes.is_multiple_of(HOUR) && DAY.is_multiple_of(minutes)))
}

impl Task {
    /// The unit that runs it once.
    pub fn systemd_service(&self) -> String {
        let quoted = |word: &str| {
            format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
        };
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
        // Variables are expanded in the arguments, and not in the program's own path.
        let words = self
            .words
            .iter()
            .enumerate()
            .map(|(at, word)| quoted(&word.replace('$', if at == 0 { "$" } else { "$$" })));
        format!(
            "[Unit]\nDescription=Back up a Hermes home\n\n[Service]\nType=oneshot\nNice=10\n{}ExecStart={}\n",
            String::from_iter(variables),
            Vec::from_iter(words).join(" ")
        )
    }

    /// Its timer, which makes up for a run that was missed while the machine was off.
    pub fn systemd_timer(&self) -> String {
        let (hours, minutes) = self.times();
        format!(
            "[Timer]\nOnCalendar=*-*-* {hours}:{minutes}:00\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
        )
    }

    /// A launch agent's property list.
    pub fn launchd_agent(&self) -> String {
        let string = |text: &str| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            )
        };
        let words = String::from_iter(self.words.iter().map(|word| string(word)));
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n<key>Label</key>{}\n\
             <key>ProgramArguments</key><array>{words}</array>\n<key>EnvironmentVariables</key><dict>{}</dict>\n\
             <key>StartInterval</key><integer>{}</integer>\n</dict></plist>\n",
            string(&self.name),
            String::from_iter(variables),
            self.minutes * 60
        )
    }

    /// A line for a crontab, which ends in the task's name.
    pub fn cron_line(&self) -> String {
        // Cron ends the command at a `%`, and takes away the backslash before one.
        let quoted =
            |word: &str| format!("'{}'", word.replace('\'', "'\\''").replace('%', "'\\%'"));
        let variables =
            self.variables.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        let words = Vec::from_iter(variables.chain(self.words.iter().map(|word| quoted(word))));
        let (hours, minutes) = self.times();
        format!("{minutes} {hours} * * * {} # {}", words.join(" "), self.name)
    }

    /// The command line for `schtasks /TR`.
    pub fn windows_line(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| format!("\"{word}\""))).join(" ")
    }

    /// The values for `schtasks /SC` and `/MO`.
    pub fn windows_interval(&self) -> (&'static str, String) {
        if self.minutes == DAY {
            ("DAILY", "1".into())
        } else {
            ("MINUTE", self.minutes.to_string())
        }
    }

    /// The hours of the day and the minutes of the hour, as lists.
    fn times(&self) -> (String, String) {
        let list = |first: u32, end: u32, step: u32| {
            Vec::from_iter((first..end).step_by(step.max(1) as usize).map(|it| it.to_string()))
                .join(",")
        };
        let (hours, step) = (self.minutes / HOUR, self.minutes.clamp(1, HOUR));
        // A machine is likeliest to be on at noon.
        (
            if hours <= 1 { "*".into() } else { list(12 % hours, 24, hours) },
            list(self.offset % step, HOUR, step),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_for_every_scheduler() {
        let words = vec!["/bin/keep".into(), "/it's 5% \"$x\" <&>".into()];
        let task =
            Task { name: "n".into(), words, variables: Vec::new(), minutes: 6 * HOUR, offset: 77 };
        assert_eq!(
            task.cron_line(),
            r#"17 0,6,12,18 * * * '/bin/keep' '/it'\''s 5'\%' "$x" <&>' # n"#
        );
        assert!(
            task.systemd_service()
                .ends_with("ExecStart=\"/bin/keep\" \"/it's 5%% \\\"$$x\\\" <&>\"\n")
        );
        assert!(task.launchd_agent().contains("<string>/it's 5% \"$x\" &lt;&amp;&gt;</string>"));
        assert_eq!(Task { minutes: 20, ..task }.times(), ("*".into(), "17,37,57".into()));
        assert_eq!(
            [0, 7, 15, 90, 120, DAY, 2 * DAY].map(is_interval),
            [false, false, true, false, true, true, false]
        );
    }
}
