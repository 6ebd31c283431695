//! A limit on how often each log statement is written, since clients can trigger many at will.

use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 1000;

#[derive(Default)]
pub struct LogLimit(Mutex<HashMap<Identifier, Tally>>);

struct Tally {
    since: Instant,
    lines: u64,
}

impl Tally {
    /// Gives the line's number in its period.
    fn count(&mut self, now: Instant) -> u64 {
        if now - self.since >= PERIOD {
            *self = Self { since: now, lines: 0 };
        }
        self.lines += 1;
        self.lines
    }
}

impl<S: Subscriber> Layer<S> for LogLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let (statement, now) = (event.metadata(), Instant::now());
        // Whoever turns on debugging wants all of it.
        if *statement.level() > Level::INFO {
            return true;
        }
        let first = Tally { since: now, lines: 0 };
        let number = self.0.lock().entry(statement.callsite()).or_insert(first).count(now);
        if number == LINES_PER_PERIOD + 1 {
            let (target, line) = (statement.target(), statement.line().unwrap_or(0));
            let _ = writeln!(
                std::io::stderr(),
                "{target}:{line} has written {LINES_PER_PERIOD} lines; \
                 leaving out the rest for up to {PERIOD:?}"
            );
        }
        number <= LINES_PER_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn a_statement_that_floods_the_log_silences_only_itself() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish();
        tracing::subscriber::with_default(logger.with(LogLimit::default()), || {
            (0..2 * LINES_PER_PERIOD).for_each(|_| tracing::warn!("again"));
            tracing::warn!("news");
        });
        let log = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(log.matches("again").count() as u64, LINES_PER_PERIOD);
        assert!(log.contains("news"));
    }

    #[test]
    fn the_count_starts_again_in_each_period() {
        let mut tally = Tally { since: Instant::now(), lines: LINES_PER_PERIOD };
        assert_eq!(tally.count(tally.since + PERIOD / 2), LINES_PER_PERIOD + 1);
        assert_eq!(tally.count(tally.since + PERIOD), 1);
    }
}
