//! Times and spans, as people type them. Every time is in UTC unless it says otherwise.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

const UNITS: [(char, u64); 5] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];

/// `15m`, `1h`, `2d`.
pub fn span(text: &str) -> Result<Duration, &'static str> {
    in_units(text, &UNITS).ok_or("write a span such as 15m, 1h or 2d")
}

/// The age of something that is to be removed. It has no `m`, which could be meant as months.
pub fn age(text: &str) -> Result<Duration, &'static str> {
    let days = || in_units(&format!("{text}d"), &UNITS);
    in_units(text, &UNITS[2..]).or_else(days).ok_or("write an age such as 12h, 30d or 8w")
}

fn in_units(text: &str, units: &[(char, u64)]) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let (number, seconds) =
        units.iter().find_map(|(unit, seconds)| Some((text.strip_suffix(*unit)?, seconds)))?;
    Some(Duration::from_secs(u64::from(number.trim().parse::<u32>().ok()?) * seconds))
}

/// The last Unix second of the day, minute or second that is named; or of so long ago.
pub fn moment(text: &str) -> Result<i64, &'static str> {
    let text = text.trim();
    let plain = text.trim_end_matches("UTC").trim().replace('T', " ");
    let civil = |form: &str, text: &str| {
        Some(TimeZone::UTC.to_timestamp(DateTime::strptime(form, text).ok()?).ok()?.as_second())
    };
    let padded = |rest| civil("%Y-%m-%d %H:%M:%S", &format!("{plain}{rest}"));
    let ago = || {
        Some(
            Timestamp::now().as_second()
                - span(text.trim_end_matches("ago")).ok()?.as_secs() as i64,
        )
    };
    (text.parse().ok().map(Timestamp::as_second))
        .or_else(|| ["", ":59", " 23:59:59"].into_iter().find_map(padded))
        .or_else(|| civil("%Y%m%d-%H%M%S", text.get(..15)?))
        .or_else(ago)
        .ok_or("write a time such as 2026-12-25, \"2026-12-25 14:30\" (UTC), a snapshot's id, or 3h for so long ago")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_takes_in_all_that_it_names() {
        let day = 1_798_156_800;
        let texts = [
            "2026-12-25",
            "2026-12-25 00:01",
            "20261225-000007-label",
            "2026-12-25T02:00:00+02:00",
        ];
        assert_eq!(texts.map(moment), [day + 86_399, day + 119, day + 7, day].map(Ok));
        assert!(moment("3h ago").unwrap() <= Timestamp::now().as_second() - 10_800);
        assert!(moment("yesterday").is_err() && age("6m").is_err() && span("6").is_err());
        assert_eq!([age("2"), span(" 48H")], [Ok(Duration::from_secs(172_800)); 2]);
    }
}
