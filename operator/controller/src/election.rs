//! Leader election on a Lease, by client-go's rules: every write names the version that it read,
//! and a Lease is taken only after it has stood still for its duration on the taker's own clock.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

const NAME: &str = "klamm-operator";
const DURATION: Duration = Duration::from_secs(10);
/// How long a renewal lets the leader act. The rest of the duration is for calls under way.
const MANDATE: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Until when this process may act. `None` before it has read the Lease.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Instant>>);

impl Leadership {
    pub fn has_joined(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Awaited before each write. A process that was frozen may run this before it notices its loss.
    pub async fn confirm(&self) {
        let is_leading = |until: &Option<Instant>| *until > Some(Instant::now());
        if self.0.clone().wait_for(is_leading).await.is_err() {
            std::future::pending().await
        }
    }
}

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// Only to hear at once of a release or a theft. Decisions rest on what is read.
    changes: BoxStream<'static, Option<Lease>>,
    /// The Lease as last read or written, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    mandate: watch::Sender<Option<Instant>>,
}

impl Election {
    /// No two running processes may share an identity. One that restarts under its own leads at once.
    pub fn new(kubernetes: kube::Client, identity: String) -> (Self, Leadership) {
        let api = Api::default_namespaced(kubernetes);
        let changes = watcher::watch_object(api.clone(), NAME).default_backoff();
        let changes = changes.filter_map(|change| std::future::ready(change.ok())).boxed();
        let (mandate, leadership) = watch::channel(None);
        (Self { api, identity, changes, seen: None, mandate }, Leadership(leadership))
    }

    pub async fn win(&mut self) {
        loop {
            let pause = match timeout(MANDATE, self.campaign()).await {
                Ok(Ok(None)) => return,
                Ok(Ok(Some(remaining))) => remaining,
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot take the Lease {NAME}");
                    RETRY_EVERY
                }
                Err(_) => RETRY_EVERY,
            };
            timeout(pause, self.changes.next()).await.ok();
        }
    }

    /// Renews the Lease, and returns the moment that it is lost or in doubt.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        loop {
            let until = self.mandate.borrow().unwrap_or_else(Instant::now);
            let renewal = async {
                self.await_theft(Instant::now() + pause).await;
                self.campaign().await
            };
            pause = match timeout_at(until, renewal).await {
                Ok(Ok(None)) => RENEW_EVERY,
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot renew the Lease {NAME}");
                    RETRY_EVERY
                }
                Ok(Ok(Some(_))) | Err(_) => break,
            };
        }
        self.mandate.send_replace(Some(Instant::now()));
    }

    /// Lets a successor start at once. Nothing may be acting any more.
    pub async fn resign(&mut self) {
        let release = async {
            let mut lease = self.api.get(NAME).await?;
            if holder(&lease) == Some(&self.identity) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(MANDATE, release).await, Ok(Ok(()))) {
            tracing::warn!("the Lease was not released, so a successor waits until it expires");
        }
    }

    async fn await_theft(&mut self, until: Instant) {
        loop {
            tokio::select! {
                () = sleep_until(until) => return,
                Some(lease) = self.changes.next() => {
                    if lease.as_ref().and_then(holder) != Some(&self.identity) {
                        return;
                    }
                }
            }
        }
    }

    /// Takes or renews the Lease, or says how much longer it is another's.
    async fn campaign(&mut self) -> kube::Result<Option<Duration>> {
        let found = self.api.get_opt(NAME).await?;
        let now = Instant::now();
        self.mandate.send_modify(|until| *until = until.or(Some(now)));
        // A deleted Lease leaves the last sight in force: its holder may not have noticed yet.
        if let Some(found) = &found
            && self.seen.as_ref().is_none_or(|(seen, _)| seen.spec != found.spec)
        {
            self.seen = Some((found.clone(), now));
        }
        if let Some((lease, since)) = &self.seen
            && let Some(remaining) = remaining(lease, &self.identity, now - *since)
        {
            return Ok(Some(remaining));
        }

        let options = PostParams::default();
        let written = match found {
            Some(lease) => self.api.replace(NAME, &options, &claimed(lease, &self.identity)).await,
            None => self.api.create(&options, &claimed(Lease::default(), &self.identity)).await,
        };
        self.seen = Some((written?, now));
        self.mandate.send_replace(Some(now + MANDATE));
        Ok(None)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|name| !name.is_empty())
}

/// How much longer a Lease that has not changed for `still` keeps `identity` out.
fn remaining(lease: &Lease, identity: &str, still: Duration) -> Option<Duration> {
    holder(lease).filter(|holder| *holder != identity)?;
    let seconds = lease.spec.as_ref()?.lease_duration_seconds.and_then(|it| it.try_into().ok());
    seconds.map_or(DURATION, Duration::from_secs).checked_sub(still)
}

fn claimed(mut lease: Lease, identity: &str) -> Lease {
    let now = Some(MicroTime(Timestamp::now()));
    if holder(&lease) != Some(identity) {
        let transitions =
            lease.spec.map(|old| old.lease_transitions.unwrap_or(0).saturating_add(1));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(identity.into()),
            acquire_time: now.clone(),
            lease_transitions: transitions.or(Some(0)),
            ..Default::default()
        });
    }
    let spec = lease.spec.get_or_insert_default();
    (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
    lease.metadata.name = Some(NAME.into());
    lease
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_a_lease_that_is_free_ours_or_expired_may_be_taken() {
        let second = Duration::from_secs(1);
        let mut lease = claimed(Lease::default(), "a");
        assert_eq!(remaining(&lease, "b", second), Some(DURATION - second));
        assert_eq!(remaining(&lease, "b", DURATION + second), None);
        assert_eq!(remaining(&lease, "a", second), None);
        lease.spec.as_mut().unwrap().holder_identity = None;
        assert_eq!(remaining(&lease, "b", second), None);
    }

    #[test]
    fn a_renewal_is_no_transition() {
        let transitions = |lease: &Lease| lease.spec.as_ref().unwrap().lease_transitions;
        let renewed = claimed(claimed(Lease::default(), "a"), "a");
        assert_eq!(transitions(&renewed), Some(0));
        assert_eq!(transitions(&claimed(renewed, "b")), Some(1));
    }

    #[tokio::test]
    async fn nothing_is_confirmed_once_the_mandate_has_run_out() {
        let (mandate, receiver) = watch::channel(Some(Instant::now() + Duration::from_secs(3600)));
        let leadership = Leadership(receiver);
        assert!(leadership.confirm().now_or_never().is_some());
        mandate.send_replace(Some(Instant::now()));
        assert!(leadership.confirm().now_or_never().is_none());
    }
}
