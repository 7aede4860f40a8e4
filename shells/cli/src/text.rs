//! Numbers, times and untrusted text, as people read them.

use jiff::Timestamp;

/// Spells out control characters other than line ends and tabs, and those that reorder text.
pub fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// As [`escape`], and kept to one line.
pub fn one_line(text: &str) -> String {
    escape(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// `1 session`, `81,500 messages`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// How long ago a Unix time was.
pub fn age(seconds: i64) -> String {
    let elapsed = Timestamp::now().as_second().saturating_sub(seconds).max(0).unsigned_abs();
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    match units.into_iter().find(|(unit, _)| elapsed >= *unit) {
        Some((unit, name)) => format!("{} ago", count(elapsed / unit, name)),
        None => "just now".into(),
    }
}

/// A Unix time, to the minute, in UTC.
pub fn date(seconds: f64) -> String {
    match Timestamp::from_second(seconds as i64) {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M").to_string(),
        Err(_) => "?".into(),
    }
}

/// A whole number of minutes, hours or days: `hour`, `15 minutes`.
pub fn interval(seconds: u64) -> String {
    let units = [(86_400, "day"), (3_600, "hour")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit)).unwrap_or((60, "minute"));
    if seconds == unit { name.into() } else { count(seconds / unit, name) }
}

/// The first few of these, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    match names.split_at_checked(5) {
        Some((first, rest @ [_, _, ..])) => {
            format!("{} and {} more", first.join(", "), grouped(rest.len() as u64))
        }
        _ => names.join(", "),
    }
}

/// What is said of the processes under which a store's history has changed.
pub fn restart(who: &str) -> String {
    format!("restart {who}: it remembers the chats that it has open as they were before")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_cannot_reach_the_terminal() {
        assert_eq!(escape("a\x1b[2J\r\u{202e}\n\té"), "a\\u{1b}[2J\\r\\u{202e}\n\té");
        assert_eq!(one_line("a\nb"), "a\\nb");
    }

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(count(1, "session"), "1 session");
        assert_eq!(count(1_081_005, "message"), "1,081,005 messages");
        assert_eq!([size(999), size(1_190_000_000)], ["999 B", "1.2 GB"]);
    }
}
