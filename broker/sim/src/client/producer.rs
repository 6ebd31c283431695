//! An idempotent producer for one partition, which pipelines and retries as Java's does.

use std::collections::VecDeque;

use klamm_host::Clock;
use klamm_protocol::batch::Builder;
use klamm_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use super::{
    Backoff, Client, Cursor, PRODUCE_VERSION, Refusal, fill, keyed, patiently, produce, produced,
};
use crate::{Acks, Topic};

/// Brokers remember this many of a producer's batches.
const MOST_IN_FLIGHT: usize = 5;

pub struct Producer {
    cursor: Cursor,
    acks: Acks,
    id: i64,
    next_sequence: i32,
    unacknowledged: VecDeque<(ProduceRequest, Vec<String>)>,
    /// How many of those went out on the present connection.
    in_flight: usize,
}

impl Producer {
    pub async fn new(client: Client, topic: Topic, acks: Acks) -> Self {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let mut backoff = Backoff::default();
        let id = loop {
            let attempt = async {
                let response = client.call(client.any_broker(), 5, &request).await?;
                Refusal::check(response.error_code).map(|()| response.producer_id.0)
            };
            match patiently(attempt).await {
                Ok(id) => break id,
                Err(refusal) => assert!(refusal.is_retriable(), "InitProducerId got {refusal:?}"),
            }
            backoff.wait().await;
        };
        let (cursor, unacknowledged) = (Cursor::new(client, topic), VecDeque::new());
        Self { cursor, acks, id, next_sequence: 0, unacknowledged, in_flight: 0 }
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    pub fn is_idle(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    /// Adds one batch.
    pub fn queue(&mut self, values: Vec<String>) {
        let builder = Builder::new().producer(self.id, 0, self.next_sequence);
        let batch = fill(builder, self.cursor.client.trace.now_ms(), &values);
        self.next_sequence += values.len() as i32;
        self.unacknowledged.push_back((produce(self.cursor.topic, batch, self.acks), values));
    }

    /// Adds a batch of one record, which is a tombstone if it has no value.
    pub fn queue_keyed(&mut self, key: &str, value: Option<&str>) {
        let builder = Builder::new().producer(self.id, 0, self.next_sequence);
        let batch = keyed(builder, self.cursor.client.trace.now_ms(), key, value);
        self.next_sequence += 1;
        let values = vec![value.unwrap_or_default().to_owned()];
        self.unacknowledged.push_back((produce(self.cursor.topic, batch, self.acks), values));
    }

    /// The base offset and values of the oldest batch, unless it is refused for good.
    pub async fn next_acknowledged(&mut self) -> Result<(i64, Vec<String>), Refusal> {
        let mut backoff = Backoff::default();
        loop {
            match patiently(self.attempt()).await {
                Ok(offset) => {
                    self.in_flight -= 1;
                    let (_, values) = self.unacknowledged.pop_front().expect("it was in flight");
                    return Ok((offset, values));
                }
                Err(refusal) if refusal.is_retriable() => {
                    self.in_flight = 0;
                    self.cursor.give_up_on_leader("Produce", refusal);
                    backoff.wait().await;
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    async fn attempt(&mut self) -> Result<i64, Refusal> {
        let connection = self.cursor.leader().await?;
        for (request, _) in self.unacknowledged.iter().take(MOST_IN_FLIGHT).skip(self.in_flight) {
            connection.send(PRODUCE_VERSION, request).await?;
            self.in_flight += 1;
        }
        produced(connection.receive::<ProduceRequest>(PRODUCE_VERSION).await?)
    }
}
