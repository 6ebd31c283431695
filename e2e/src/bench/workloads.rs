//! The workloads. To add one, add a row. All use `acks=all` and idempotence, with one consumer
//! reading everything as it arrives and a replica on every broker.

pub struct Workload {
    pub name: &'static str,
    pub brokers: i32,
    pub partitions: i32,
    pub producers: u32,
    pub value_bytes: u32,
    pub is_keyed: bool,
    pub batch_bytes: u32,
    pub linger_ms: u32,
    /// Records per second from all producers, with Poisson arrivals. `None` is unthrottled.
    pub rate: Option<u32>,
    pub broker_settings: &'static [&'static str],
    pub topic_configs: &'static [(&'static str, &'static str)],
}

const TYPICAL: Workload = Workload {
    name: "typical",
    brokers: 3,
    partitions: 100,
    producers: 4,
    value_bytes: 1024,
    is_keyed: true,
    batch_bytes: 16 << 10,
    linger_ms: 5,
    rate: Some(5000),
    broker_settings: &[],
    topic_configs: &[],
};

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "bulk",
        brokers: 1,
        partitions: 6,
        producers: 1,
        is_keyed: false,
        batch_bytes: 1_000_000,
        linger_ms: 20,
        rate: None,
        // A minute of this is 40 GB, so retention must act within seconds.
        broker_settings: &["log.retention.check.interval.ms=1000", "log.initial.task.delay.ms=0"],
        topic_configs: &[
            ("segment.bytes", "268435456"),
            ("retention.bytes", "1073741824"),
            ("file.delete.delay.ms", "1000"),
        ],
        ..TYPICAL
    },
    TYPICAL,
    Workload {
        name: "chatty",
        partitions: 12,
        producers: 50,
        value_bytes: 200,
        linger_ms: 0,
        rate: Some(1000),
        ..TYPICAL
    },
];

impl Workload {
    /// The flags of `franz load`.
    pub fn generator_flags(&self) -> [String; 6] {
        [
            format!("-producers={}", self.producers),
            format!("-value-bytes={}", self.value_bytes),
            format!("-keyed={}", self.is_keyed),
            format!("-batch-bytes={}", self.batch_bytes),
            format!("-linger={}ms", self.linger_ms),
            format!("-rate={}", self.rate.unwrap_or(0)),
        ]
    }
}
