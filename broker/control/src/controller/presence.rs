//! Which broker processes this controller hears from. Standbys keep track too, for when they lead.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_metadata::Broker;
use klamm_protocol::NodeId;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use crate::wire::Hello;

/// How long a process whose link closed has to come back.
const RECONNECT_GRACE: Duration = Duration::from_millis(300);

/// A timer that is later than this shows that this process itself was not running.
const STALL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Heard {
        applied: u64,
    },
    /// Not connected, but it may be in a moment.
    Awaited,
    Gone,
}

/// One link of one broker process.
#[derive(Clone, Copy)]
pub struct Caller {
    pub node_id: NodeId,
    pub hello: Hello,
}

struct Process {
    hello: Hello,
    is_open: bool,
    applied: u64,
    /// `None` once it has passed.
    deadline: Option<Instant>,
}

struct Table {
    processes: BTreeMap<(NodeId, Uuid), Process>,
    /// Until then, a process that was never seen may simply not have found this controller yet.
    starting_until: Option<Instant>,
}

pub struct Presence {
    session_timeout: Duration,
    table: Mutex<Table>,
    sooner: Notify,
    /// Notified when a process's liveness may have changed.
    pub changed: Notify,
}

impl Presence {
    pub fn new(session_timeout: Duration) -> Self {
        let starting_until = Some(Instant::now() + session_timeout);
        let table = Mutex::new(Table { processes: BTreeMap::new(), starting_until });
        Self { session_timeout, table, sooner: Notify::new(), changed: Notify::new() }
    }

    pub fn opened(&self, Caller { node_id, hello }: Caller) {
        let processes = &mut self.table.lock().processes;
        let key = (node_id, hello.incarnation);
        if processes.get(&key).is_none_or(|known| known.hello.connection < hello.connection) {
            let deadline = Some(Instant::now() + self.session_timeout);
            processes.insert(key, Process { hello, is_open: true, applied: 0, deadline });
            self.changed.notify_one();
        }
    }

    pub fn heard(&self, caller: Caller, applied: u64) {
        self.with_current(caller, |process| {
            process.applied = applied;
            if process.deadline.replace(Instant::now() + self.session_timeout).is_none() {
                self.changed.notify_one();
            }
        });
    }

    pub fn closed(&self, caller: Caller) {
        self.with_current(caller, |process| {
            process.is_open = false;
            process.deadline = process.deadline.min(Some(Instant::now() + RECONNECT_GRACE));
            self.sooner.notify_one();
        });
    }

    /// Whether this link is open, and its process has no newer one.
    pub fn is_current(&self, caller: Caller) -> bool {
        self.with_current(caller, |_| ()).is_some()
    }

    fn with_current<T>(&self, caller: Caller, act: impl FnOnce(&mut Process) -> T) -> Option<T> {
        let mut table = self.table.lock();
        let process = table.processes.get_mut(&(caller.node_id, caller.hello.incarnation))?;
        (process.is_open && process.hello.connection == caller.hello.connection)
            .then(|| act(process))
    }

    pub fn of(&self, broker: &Broker) -> Liveness {
        let table = self.table.lock();
        let deadline = match table.processes.get(&(broker.id, broker.incarnation)) {
            Some(&Process { is_open: true, deadline: Some(_), applied, .. }) => {
                return Liveness::Heard { applied };
            }
            Some(process) => process.deadline,
            None => table.starting_until,
        };
        // Another process can only hold the data directory if this one has ended.
        let mut same_id =
            table.processes.range((broker.id, Uuid::nil())..=(broker.id, Uuid::max()));
        let is_succeeded =
            same_id.any(|(_, other)| other.is_open && other.hello.disk_id == broker.disk_id);
        if deadline.is_some() && !is_succeeded { Liveness::Awaited } else { Liveness::Gone }
    }

    /// Each process whose session lasts, with what it has applied and how long it has been silent.
    pub fn heard_lately(&self) -> Vec<(Caller, u64, Duration)> {
        let table = self.table.lock();
        let open = table.processes.iter().filter(|(_, process)| process.is_open);
        let heard = open.filter_map(|(&(node_id, _), process)| {
            let silence = self.session_timeout.saturating_sub(process.deadline? - Instant::now());
            Some((Caller { node_id, hello: process.hello }, process.applied, silence))
        });
        heard.collect()
    }

    /// Gives processes that were never seen a session's time to find this controller.
    pub fn await_the_unseen(&self) {
        self.table.lock().starting_until = Some(Instant::now() + self.session_timeout);
    }

    /// Lets deadlines pass, but only in time during which this process was running.
    pub async fn keep_time(&self) {
        loop {
            // Waking well within the session timeout leaves no room for an unnoticed long stall.
            let slept_at = Instant::now();
            let next = self.table.lock().deadlines().filter_map(|deadline| *deadline).min();
            let wake_at = slept_at + self.session_timeout / 3;
            let wake_at = next.map_or(wake_at, |next| next.clamp(slept_at, wake_at));
            tokio::select! {
                biased;
                () = self.sooner.notified() => {}
                () = sleep_until(wake_at) => {}
            }
            let now = Instant::now();
            let stall = if now > wake_at + STALL { now - slept_at } else { Duration::ZERO };
            if self.table.lock().advance(now, stall, self.session_timeout) {
                self.changed.notify_one();
            }
        }
    }
}

impl Table {
    fn deadlines(&mut self) -> impl Iterator<Item = &mut Option<Instant>> {
        let of_processes = self.processes.values_mut().map(|process| &mut process.deadline);
        of_processes.chain([&mut self.starting_until])
    }

    /// Whether any deadline passed.
    fn advance(&mut self, now: Instant, stall: Duration, session_timeout: Duration) -> bool {
        let mut passed = false;
        for deadline in self.deadlines() {
            let Some(at) = *deadline else { continue };
            *deadline = Some((at + stall).min(now + session_timeout)).filter(|at| *at > now);
            passed |= deadline.is_none();
        }
        if self.starting_until.is_none() {
            self.processes.retain(|_, process| process.is_open || process.deadline.is_some());
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::{advance, sleep};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);
    const HEARD: Liveness = Liveness::Heard { applied: 0 };

    fn broker() -> Broker {
        Broker {
            id: 1,
            epoch: 1,
            incarnation: Uuid::from_u128(1),
            disk_id: Uuid::from_u128(1),
            rack: None,
            endpoints: Vec::new(),
            settings: Default::default(),
            fenced: false,
            stopping: false,
            changed_after: 0,
        }
    }

    fn caller(incarnation: u128, disk: u128, connection: u64) -> Caller {
        let (incarnation, disk_id) = (Uuid::from_u128(incarnation), Uuid::from_u128(disk));
        let hello =
            Hello { incarnation, disk_id, is_broker: true, controller_disk_id: None, connection };
        Caller { node_id: 1, hello }
    }

    async fn running() -> Arc<Presence> {
        let presence = Arc::new(Presence::new(TIMEOUT));
        let timed = presence.clone();
        tokio::spawn(async move { timed.keep_time().await });
        tokio::task::yield_now().await;
        presence
    }

    #[tokio::test(start_paused = true)]
    async fn a_closed_link_is_forgiven_only_within_the_grace() {
        let presence = running().await;
        presence.opened(caller(1, 1, 1));
        presence.closed(caller(1, 1, 1));
        sleep(RECONNECT_GRACE / 2).await;
        assert_eq!(presence.of(&broker()), Liveness::Awaited);
        presence.opened(caller(1, 1, 2));
        sleep(RECONNECT_GRACE).await;
        assert_eq!(presence.of(&broker()), HEARD);
        presence.closed(caller(1, 1, 2));
        sleep(RECONNECT_GRACE + STALL).await;
        assert_eq!(presence.of(&broker()), Liveness::Gone);
    }

    #[tokio::test(start_paused = true)]
    async fn an_older_link_neither_speaks_for_a_process_nor_ends_it() {
        let presence = running().await;
        presence.opened(caller(1, 1, 2));
        presence.opened(caller(1, 1, 1));
        assert!(!presence.is_current(caller(1, 1, 1)));
        presence.closed(caller(1, 1, 1));
        assert_eq!(presence.of(&broker()), HEARD);
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_a_session_and_a_ping_revives_it() {
        let presence = running().await;
        presence.opened(caller(1, 1, 1));
        sleep(TIMEOUT + STALL).await;
        assert_eq!(presence.of(&broker()), Liveness::Gone);
        presence.heard(caller(1, 1, 1), 9);
        assert_eq!(presence.of(&broker()), Liveness::Heard { applied: 9 });
    }

    #[tokio::test(start_paused = true)]
    async fn the_controllers_own_stall_is_not_a_brokers_silence() {
        let presence = running().await;
        presence.opened(caller(1, 1, 1));
        advance(TIMEOUT * 5).await;
        sleep(TIMEOUT / 2).await;
        assert_eq!(presence.of(&broker()), HEARD);
        sleep(TIMEOUT).await;
        assert_eq!(presence.of(&broker()), Liveness::Gone);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unseen_process_is_awaited_until_its_disk_has_a_new_one() {
        let presence = running().await;
        presence.opened(caller(2, 2, 1));
        assert_eq!(presence.of(&broker()), Liveness::Awaited);
        presence.opened(caller(3, 1, 1));
        assert_eq!(presence.of(&broker()), Liveness::Gone);
    }
}
