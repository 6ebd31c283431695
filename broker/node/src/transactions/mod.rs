//! Transactions: the shards of `__transaction_state`, and what their coordinators and the leaders of
//! partitions ask of each other.
//!
//! A leader has a transaction's first write checked (`verifying.rs`), and a coordinator has its
//! markers written (`markers.rs`). `calls.rs` carries both between brokers.

mod calls;
mod markers;
mod verifying;

use std::sync::Arc;
use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_coordinator::transactions::{TRANSACTIONS_TOPIC, Transaction, TransactionShard};
use klamm_coordinator::{RecordError, Step};
use klamm_host::Host;
use klamm_metadata::{Image, NewTopic};
use klamm_protocol::ResponseError;
use klamm_protocol::batch::{Header, Record};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use self::calls::Links;
use crate::coordinating::{Coordinator, Coordinators, Rules};
use crate::groups::Groups;
use crate::replicas::Replicas;

pub struct Transactions {
    pub coordinators: Arc<Coordinators<TransactionShard>>,
    host: Host,
    config: Arc<BrokerConfig>,
    replicas: Arc<Replicas>,
    groups: Arc<Groups>,
    links: Links,
}

impl Transactions {
    pub fn start(
        host: &Host,
        config: &Arc<BrokerConfig>,
        replicas: &Arc<Replicas>,
        groups: &Arc<Groups>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let coordinators = Coordinators::new(host, config, replicas);
        let transactions = Arc::new(Self {
            coordinators: coordinators.clone(),
            host: host.clone(),
            config: config.clone(),
            replicas: replicas.clone(),
            groups: groups.clone(),
            links: Links::default(),
        });
        let marking = transactions.clone();
        tasks.spawn(coordinators.follow_leadership(move |it| marking.clone().end_decided(it)));
        transactions
    }

    /// Acts for the client of a transactional id. The answer, even a refusal, waits for a record to
    /// be replicated, so it is never that of a coordinator that has been replaced.
    pub async fn act<T>(
        &self,
        id: &str,
        act: impl FnOnce(&mut TransactionShard, &mut Step) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let confirmed = |shard: &mut TransactionShard, step: &mut Step| {
            let result = act(shard, step);
            if !matches!(result, Err(ResponseError::ConcurrentTransactions)) {
                shard.confirm(step, id);
            }
            result
        };
        self.after_markers(id).await?.write(confirmed).await?
    }

    /// The id's coordinator, once the markers of its last transaction are written or have had a
    /// moment. That spares a busy producer a backoff between every two transactions.
    async fn after_markers(
        &self,
        id: &str,
    ) -> Result<Arc<Coordinator<TransactionShard>>, ResponseError> {
        if id.is_empty() {
            return Err(ResponseError::InvalidRequest);
        }
        let coordinator = self.coordinators.coordinator(id)?;
        let patience_ms = self.config.add_partitions_to_txn_retry_backoff_max_ms;
        let deadline = Instant::now() + Duration::from_millis(patience_ms);
        loop {
            let written = coordinator.written();
            if !coordinator.glance(|shard, _| shard.get(id).is_some_and(Transaction::is_ending))?
                || timeout_at(deadline, written).await.is_err()
            {
                return Ok(coordinator.clone());
            }
        }
    }
}

impl Rules for TransactionShard {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    const NOUN: &str = "transaction";

    fn topic(config: &BrokerConfig) -> NewTopic {
        let configs = [
            ("cleanup.policy", "compact".into()),
            ("compression.type", "uncompressed".into()),
            ("min.insync.replicas", config.transaction_state_log_min_isr.to_string()),
            ("segment.bytes", config.transaction_state_log_segment_bytes.to_string()),
            ("unclean.leader.election.enable", "false".into()),
        ];
        NewTopic {
            name: TRANSACTIONS_TOPIC.into(),
            partitions: Some(config.transaction_state_log_num_partitions),
            replication_factor: Some(config.transaction_state_log_replication_factor),
            assignments: Vec::new(),
            configs: configs.map(|(name, value)| (name.into(), Some(value))).into(),
        }
    }

    fn load_buffer_bytes(config: &BrokerConfig) -> usize {
        config.transaction_state_log_load_buffer_size
    }

    fn new(config: Arc<BrokerConfig>) -> Self {
        Self::new(config)
    }

    fn replay(
        &mut self,
        step: &mut Step,
        header: &Header,
        _: &[u8],
        record: &Record,
    ) -> Result<(), RecordError> {
        if header.is_control() {
            return Ok(());
        }
        Self::replay(self, step, record.key.unwrap_or_default(), record.value)
    }

    /// Timeouts run from the stored times.
    fn finish_loading(&mut self, _: &mut Step, _: &Replicas) {}

    /// A deleted topic is left out when the markers are written.
    fn retain_live_topics(&mut self, _: &mut Step, _: &Image) {}

    fn tick(&mut self, step: &mut Step) {
        self.tick(step);
    }

    fn next_deadline_ms(&self) -> Option<u64> {
        self.next_deadline_ms()
    }

    fn memory_bytes(&self) -> usize {
        self.memory_bytes()
    }
}
