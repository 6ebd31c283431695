//! How a partition tells the fetches that wait on it that there is news.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use klamm_protocol::TopicRef;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A partition, as a consumer names it.
pub type Named = (TopicRef, i32);

/// The partitions that have changed since one consumer last looked.
#[derive(Default)]
pub struct News {
    changed: Mutex<Vec<Named>>,
    arrived: Notify,
}

impl News {
    pub fn take(&self) -> Vec<Named> {
        std::mem::take(&mut self.changed.lock())
    }

    pub async fn wait(&self) {
        while self.changed.lock().is_empty() {
            self.arrived.notified().await;
        }
    }
}

/// One consumer's interest in one partition. It lapses when the consumer drops it.
pub struct Interest {
    partition: Named,
    news: Arc<News>,
    is_registered: AtomicBool,
}

impl Interest {
    pub fn new(partition: Named, news: &Arc<News>) -> Arc<Self> {
        Arc::new(Self { partition, news: news.clone(), is_registered: AtomicBool::new(false) })
    }
}

/// Those who have read a partition since it last changed. Dropping this tells them all.
#[derive(Default)]
pub(super) struct Readers(Vec<Weak<Interest>>);

impl Readers {
    pub fn add(&mut self, interest: &Arc<Interest>) {
        if interest.is_registered.swap(true, Ordering::AcqRel) {
            return;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|interest| interest.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(interest));
    }

    pub fn tell(&mut self) {
        for interest in self.0.drain(..).filter_map(|interest| interest.upgrade()) {
            interest.is_registered.store(false, Ordering::Release);
            interest.news.changed.lock().push(interest.partition.clone());
            interest.news.arrived.notify_one();
        }
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.tell();
    }
}
