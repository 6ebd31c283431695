//! The cluster's topics, as groups on the consumer protocol see them.

use std::sync::Arc;

use klamm_config::{BrokerConfig, GroupConfig};
use klamm_coordinator::{TopicShape, Topics};
use klamm_metadata::Image;
use klamm_protocol::TopicId;
use parking_lot::Mutex;

use crate::broker::Broker;
use crate::replicas::Replicas;

/// Tells the changes that groups must look at from the many, such as elections, that they need not.
#[derive(Default)]
pub struct TopicWatch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    image: Arc<Image>,
    /// The offset of the image in which a change was last seen.
    version: u64,
}

pub struct TopicView {
    image: Arc<Image>,
    version: u64,
    settings: Arc<BrokerConfig>,
}

impl Broker {
    /// Call it under the shard's lock, so that no group sees an older view after a newer one.
    pub fn topics(&self) -> TopicView {
        let mut view = self.topic_watch.0.lock();
        let image = self.cluster.image();
        if !Arc::ptr_eq(&image, &view.image) {
            let size = |image: &Image, id| image.topic_by_id(id).map(|it| it.partitions.len());
            let mut changed = image.changed_topics(&view.image).into_iter();
            if changed.any(|id| size(&image, id) != size(&view.image, id)) {
                view.version = image.offset();
            }
            view.image = image;
        }
        let settings = self.replicas.settings();
        TopicView { image: view.image.clone(), version: view.version, settings }
    }
}

impl TopicView {
    /// For work that does not ask whether topics have changed.
    pub(super) fn unversioned(replicas: &Replicas) -> Self {
        Self { image: replicas.cluster().image(), version: 0, settings: replicas.settings() }
    }
}

impl Topics for TopicView {
    fn group_settings(&self, group_id: &str) -> GroupConfig {
        self.settings.group(self.image.group_configs(group_id))
    }

    fn version(&self) -> u64 {
        self.version
    }

    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.image.topics().map(|topic| &*topic.name))
    }

    fn shape(&self, name: &str) -> Option<TopicShape> {
        let topic = self.image.topic(name)?;
        Some(TopicShape { id: topic.id, partition_count: topic.partitions.len() })
    }

    fn name(&self, id: TopicId) -> Option<&str> {
        self.image.topic_by_id(id).map(|topic| &*topic.name)
    }
}
