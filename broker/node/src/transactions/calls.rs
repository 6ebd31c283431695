//! Calls between brokers about transactions. Any number of them share one link to each broker.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use klamm_coordinator::transactions::Producer;
use klamm_peer::{Channel, Error, Link};
use klamm_protocol::{NodeId, PartitionId, ResponseError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Transactions;
use crate::replicas::{Ending, Replicas};

/// How long a broker works on a question before it answers that it has timed out.
pub(super) const WORK_LIMIT: Duration = Duration::from_secs(3);
/// A link that leaves a question unanswered for this long is dropped.
const ANSWER_LIMIT: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// To a coordinator: are these partitions in the transaction, or with `add`, put them there.
    Verify { id: String, producer: Producer, partitions: Vec<(String, i32)>, add: bool },
    /// To a leader: write this marker.
    Mark { ending: Ending, partitions: Vec<PartitionId> },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    /// If a coordinator answers.
    pub coordinator_epoch: Option<i32>,
    /// One for each partition.
    error_codes: Vec<i16>,
}

impl Answer {
    pub fn new(results: impl IntoIterator<Item = Result<(), ResponseError>>) -> Self {
        let codes = results.into_iter().map(|result| result.err().map_or(0, |it| it.code()));
        Self { coordinator_epoch: None, error_codes: codes.collect() }
    }

    /// Says that every partition has timed out.
    pub fn missing() -> Self {
        Self::new([])
    }

    pub fn result(&self, position: usize) -> Result<(), ResponseError> {
        let code = self.error_codes.get(position).ok_or(ResponseError::RequestTimedOut)?;
        ResponseError::try_from_code(*code).map_or(Ok(()), Err)
    }
}

type Call = (Question, oneshot::Sender<Answer>);

#[derive(Default)]
pub(super) struct Links {
    outbound: Mutex<(BTreeMap<NodeId, Outbound>, JoinSet<()>)>,
    /// Ends the link from each broker.
    inbound: Mutex<BTreeMap<NodeId, CancellationToken>>,
}

#[derive(Clone)]
struct Outbound {
    calls: mpsc::UnboundedSender<Call>,
    close: CancellationToken,
}

impl Links {
    fn to(&self, node: NodeId, replicas: &Arc<Replicas>) -> Outbound {
        let (links, tasks) = &mut *self.outbound.lock();
        links.retain(|_, link| !link.close.is_cancelled());
        let open = || {
            while tasks.try_join_next().is_some() {}
            let ((calls, queued), close) = (mpsc::unbounded_channel(), CancellationToken::new());
            let (replicas, closed) = (replicas.clone(), close.clone());
            tasks.spawn(async move {
                let carrying = carry(&replicas, node, queued);
                if let Some(Err(error)) = closed.run_until_cancelled(carrying).await {
                    tracing::debug!(node, %error, "a link for transactions has ended");
                }
                closed.cancel();
            });
            Outbound { calls, close }
        };
        links.entry(node).or_insert_with(open).clone()
    }
}

async fn carry(
    replicas: &Replicas,
    node: NodeId,
    mut queued: mpsc::UnboundedReceiver<Call>,
) -> Result<Infallible, Error> {
    let (mut sender, mut receiver) = replicas.connect(node, Channel::Transactions).await?.split();
    let waiting = Mutex::new(BTreeMap::new());
    let ask = async {
        let mut number = 0_u64;
        while let Some((question, caller)) = queued.recv().await {
            number += 1;
            waiting.lock().insert(number, caller);
            sender.queue(&(number, question), None);
            if queued.is_empty() {
                sender.flush().await?;
            }
        }
        Err(Error::Closed)
    };
    let hear = async {
        loop {
            let (number, answer): (u64, Answer) = receiver.receive().await?;
            let _gave_up = waiting.lock().remove(&number).map(|caller| caller.send(answer));
        }
    };
    tokio::select! {
        biased;
        ended = hear => ended,
        ended = ask => ended,
    }
}

impl Transactions {
    /// Asks a broker, which may be this one.
    pub(super) async fn ask(&self, node: NodeId, question: Question) -> Answer {
        if node == self.config.node_id {
            return self.answer(question).await;
        }
        let (link, (caller, answer)) = (self.links.to(node, &self.replicas), oneshot::channel());
        // If the link has just ended, this drops `caller`.
        drop(link.calls.send((question, caller)));
        if let Ok(Ok(answer)) = timeout(ANSWER_LIMIT, answer).await {
            return answer;
        }
        link.close.cancel();
        Answer::missing()
    }

    async fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Verify { id, producer, partitions, add } => {
                let verifying = self.answer_verify(&id, producer, &partitions, add);
                timeout(WORK_LIMIT, verifying).await.unwrap_or_else(|_| Answer::missing())
            }
            Question::Mark { ending, partitions } => {
                Answer::new(join_all(partitions.into_iter().map(|id| self.mark(ending, id))).await)
            }
        }
    }

    /// Answers a broker's questions until its link ends.
    pub async fn serve_peer(&self, link: Link) {
        // A marker still on its way over an abandoned link has been sent again since. Arriving late,
        // it could end the producer's next transaction.
        let (node, replaced) = (link.peer.identity.node_id, CancellationToken::new());
        if let Some(older) = self.links.inbound.lock().insert(node, replaced.clone()) {
            older.cancel();
        }
        let (mut sender, mut receiver) = link.split();
        let mut working = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                () = replaced.cancelled() => return,
                Some(answered) = working.next() => {
                    let sending = sender.send::<(u64, Answer)>(&answered);
                    if !matches!(timeout(ANSWER_LIMIT, sending).await, Ok(Ok(()))) {
                        return;
                    }
                }
                received = receiver.receive::<(u64, Question)>() => {
                    let Ok((number, question)) = received else { return };
                    working.push(async move { (number, self.answer(question).await) });
                }
            }
        }
    }
}
