mod ids;

pub use ids::{NodeId, PartitionId, TopicId};
