//! When to commit. A sync costs the same for one append as for a hundred, so a busy journal spaces
//! its commits, but only for as long as waiting brings company. Pure.

use std::time::Duration;

use tokio::time::Instant;

/// A wait that gathered company earns one credit, and one that did not costs two.
const MAX_CREDIT: u32 = 16;
/// Without credit, one commit in this many waits to see whether the load has changed. That is rare
/// enough to stay out of the 99th percentile.
const PROBE_EVERY: u32 = 256;
/// Timers round up to the next millisecond, so a deadline this much early is right on average.
const TIMER_ROUNDING: Duration = Duration::from_micros(900);

pub(super) struct Pace {
    spacing: Duration,
    last_commit: Option<Instant>,
    /// The end of the current wait, and how many arrivals had been counted when it began.
    wait: Option<(Instant, u64)>,
    credit: u32,
    unspaced_commits: u32,
}

impl Pace {
    pub fn new(spacing: Duration) -> Self {
        Self { spacing, last_commit: None, wait: None, credit: 0, unspaced_commits: 0 }
    }

    /// Something is ready to commit. Returns the time to wait for, or `None` to commit now.
    /// `arrivals` counts everything that has ever become ready.
    pub fn delay(&mut self, now: Instant, arrivals: u64) -> Option<Instant> {
        if let Some((until, arrivals_before)) = self.wait {
            if now < until {
                return Some(until);
            }
            self.credit = if arrivals > arrivals_before {
                (self.credit + 1).min(MAX_CREDIT)
            } else {
                self.credit.saturating_sub(2)
            };
        } else if let Some(last) = self.last_commit.filter(|&last| now < last + self.spacing) {
            let until = last + self.spacing.saturating_sub(TIMER_ROUNDING);
            self.unspaced_commits += 1;
            if self.credit > 0 || self.unspaced_commits >= PROBE_EVERY {
                self.unspaced_commits = 0;
                self.wait = Some((until.max(now + Duration::from_micros(1)), arrivals));
                return self.wait.map(|(until, _)| until);
            }
        }
        (self.wait, self.last_commit) = (None, Some(now));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 2,000 commits wait, when work is ready `gap` after each commit and `company`
    /// more arrives in each wait.
    fn waits(gap: Duration, company: u64) -> usize {
        let mut pace = Pace::new(Duration::from_millis(1));
        let (mut now, mut arrivals) = (Instant::now(), 0);
        let waited = |_: &i32| {
            (now, arrivals) = (now + gap, arrivals + 1);
            let Some(until) = pace.delay(now, arrivals) else { return false };
            (now, arrivals) = (until, arrivals + company);
            assert_eq!(pace.delay(now, arrivals), None);
            true
        };
        (0..2000).filter(waited).count()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_busy_journal_whose_waits_bring_company_keeps_waiting() {
        assert_eq!(waits(Duration::from_millis(5), 3), 0);
        assert_eq!(waits(Duration::from_micros(50), 0), 2000 / 256);
        assert_eq!(waits(Duration::from_micros(50), 3), 2000 - 256);
    }
}
