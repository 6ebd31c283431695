//! Producer ids, handed out from blocks that the controller grants.

use std::ops::Range;

use klamm_control::Session;
use klamm_protocol::Failure;
use tokio::sync::Mutex;

#[derive(Default)]
pub struct ProducerIds {
    unused: Mutex<Range<i64>>,
}

impl ProducerIds {
    pub async fn next(&self, cluster: &Session) -> Result<i64, Failure> {
        let mut unused = self.unused.lock().await;
        loop {
            match unused.next() {
                Some(id) => return Ok(id),
                None => *unused = cluster.allocate_producer_ids().await?,
            }
        }
    }
}
