//! Maintenance windows, in UTC.

use k8s_openapi::jiff::Timestamp;
use klamm_api::Window;

const DAY_MINUTES: i64 = 24 * 60;
/// The first day of 1970 was a Thursday.
const FIRST_WEEKDAY: i64 = 3;

/// When the next window opens. Nothing if one is open, or there are none.
pub fn closed_until(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let now = now.as_second().div_euclid(60);
    let today = now.div_euclid(DAY_MINUTES);
    let openings = windows.iter().flat_map(|window| {
        let (start, end) = (minutes(&window.start), minutes(&window.end));
        let length = (end - start - 1).rem_euclid(DAY_MINUTES) + 1;
        let days = (today - 1..=today + 7).filter(|day| {
            let weekday = (day + FIRST_WEEKDAY).rem_euclid(7);
            window.days.is_empty() || window.days.iter().any(|one| *one as i64 == weekday)
        });
        days.map(move |day| day * DAY_MINUTES + start).filter(move |opens| opens + length > now)
    });
    Timestamp::from_second(openings.min().filter(|opens| *opens > now)? * 60).ok()
}

/// The CRD lets in nothing but `HH:MM`.
fn minutes(time: &str) -> i64 {
    time.split(':').fold(0, |sum, part| sum * 60 + part.parse::<i64>().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_opens_on_its_days_and_may_run_past_midnight() {
        let windows: Vec<Window> = serde_yaml::from_str(
            "[{days: [Sat], start: '22:00', end: '02:00'}, {days: [Tue], start: '00:00', end: '00:00'}]",
        )
        .unwrap();
        // The 5th was a Saturday.
        for (now, opens) in [
            ("05T21:59", Some("05T22:00")),
            ("05T22:00", None),
            ("06T01:59", None),
            ("06T02:00", Some("08T00:00")),
            ("08T23:59", None),
            ("09T00:00", Some("12T22:00")),
        ] {
            let at = |time| format!("2030-01-{time}:00Z").parse::<Timestamp>().unwrap();
            assert_eq!(closed_until(&windows, at(now)), opens.map(at), "{now}");
            assert_eq!(closed_until(&[], at(now)), None);
        }
    }
}
