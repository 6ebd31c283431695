//! Remembering that a cluster does not answer. Passes share a few slots, and the topics of one
//! silent cluster would otherwise fill them all with their timeouts.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(3);
/// Longer than a look-up can take. It matters only if one never reports back.
const PROBE_LIMIT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Outage {
    /// The last failure, and when to try again.
    failure: Option<(String, Instant)>,
}

impl Outage {
    /// Fails with the remembered cause, except for one caller after each pause.
    pub fn admit(&mut self, now: Instant) -> Result<(), String> {
        let Some((cause, retry_at)) = &mut self.failure else { return Ok(()) };
        if now < *retry_at {
            return Err(cause.clone());
        }
        *retry_at = now + PROBE_LIMIT;
        Ok(())
    }

    /// `cause` is `None` if a broker answered.
    pub fn record(&mut self, cause: Option<String>, now: Instant) {
        self.failure = cause.map(|cause| (cause, now + PAUSE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_at_a_time_waits_for_a_silent_cluster() {
        let (mut outage, start) = (Outage::default(), Instant::now());
        assert_eq!([outage.admit(start), outage.admit(start)], [Ok(()), Ok(())]);

        outage.record(Some("timed out".into()), start);
        assert_eq!(outage.admit(start), Err("timed out".into()));
        assert_eq!(outage.admit(start + PAUSE), Ok(()));
        assert_eq!(outage.admit(start + PAUSE * 5), Err("timed out".into()));

        outage.record(None, start + PAUSE * 5);
        assert_eq!(outage.admit(start + PAUSE * 5), Ok(()));
    }
}
