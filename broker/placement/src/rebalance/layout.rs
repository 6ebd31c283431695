//! The planner's working copy of the cluster. Brokers and partitions are named by position.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Broker, FULL_PERCENT, Move, Partition, Standing, Wanted};

/// Brokers whose bytes differ by less than this, or by a tenth of the mean, count as even.
const EVEN_WITHIN_BYTES: i128 = 64 << 20;

/// How many candidates one plan may compare, at about one move for each replica.
const COMPARISONS: usize = 2_000_000;

/// Which partitions evening out may touch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Those that move anyway, in ways that copy no more.
    Free,
    All,
}

/// For each broker, the partitions on it that may move.
pub type Holdings = Vec<Vec<usize>>;

pub struct Member {
    pub id: i32,
    pub rack: usize,
    pub standing: Standing,
    pub load: Share,
    pub bytes: i128,
    /// What it can still take. A replica that leaves frees nothing: that move may run last.
    pub room_bytes: i128,
}

#[derive(Clone, Copy, Default)]
pub struct Share {
    pub replicas: i32,
    pub leaders: i32,
}

struct Row {
    /// In `seats`: the brokers that it started on. Those that it is on now come right after.
    origin: Range<usize>,
    count: usize,
    bytes: u64,
    /// Where its topic starts in `topics`. A topic of one partition has no spread to keep.
    topic: Option<usize>,
    is_pinned: bool,
}

pub struct Layout {
    pub brokers: Vec<Member>,
    /// The brokers that take part in evening out.
    pub active: Vec<usize>,
    /// How many candidates to compare for one move: all in a small cluster, a sample in a large one.
    pub breadth: usize,
    positions: BTreeMap<i32, usize>,
    rows: Vec<Row>,
    seats: Vec<usize>,
    /// Each topic's share of each broker.
    topics: Vec<Share>,
}

impl Layout {
    pub fn new(brokers: &[Broker<'_>], partitions: &[Partition<'_>]) -> Self {
        let mut layout = Self {
            brokers: Vec::new(),
            active: Vec::new(),
            breadth: 0,
            positions: BTreeMap::new(),
            rows: Vec::with_capacity(partitions.len()),
            seats: Vec::new(),
            topics: Vec::new(),
        };
        for broker in brokers {
            let rack = brokers.iter().position(|other| other.rack == broker.rack);
            layout.enrol(broker, rack.unwrap_or_default());
        }
        partitions.iter().for_each(|partition| layout.add_row(partition));
        layout.count_topics(partitions);
        layout.partitions().for_each(|partition| layout.weigh(partition, 1));
        let replicas: usize = layout.rows.iter().map(|row| row.count).sum();
        layout.breadth = (COMPARISONS / replicas.max(1)).max(6);
        layout
    }

    fn enrol(&mut self, broker: &Broker<'_>, rack: usize) -> usize {
        *self.positions.entry(broker.id).or_insert_with(|| {
            let room_bytes = broker.disk.map_or(i128::from(u64::MAX) << 32, |disk| {
                let spare = i128::from(disk.total_bytes) * i128::from(100 - FULL_PERCENT) / 100;
                i128::from(disk.free_bytes) - spare
            });
            let Broker { id, standing, .. } = *broker;
            if standing == Standing::Active {
                self.active.push(self.brokers.len());
            }
            let load = Share::default();
            self.brokers.push(Member { id, rack, standing, load, bytes: 0, room_bytes });
            self.brokers.len() - 1
        })
    }

    fn add_row(&mut self, partition: &Partition<'_>) {
        let (start, count) = (self.seats.len(), partition.replicas.len());
        for &id in partition.replicas {
            let broker =
                self.enrol(&Broker { id, standing: Standing::Leaving, ..<_>::default() }, 0);
            self.seats.push(broker);
        }
        self.seats.extend_from_within(start..);
        let wanted = match partition.wanted {
            Wanted::AsIs => count,
            Wanted::Count(wanted) => wanted.min(self.brokers.len()),
            Wanted::Pinned(ids) => ids.len(),
        };
        self.seats.resize(start + count + count.max(wanted), 0);
        let is_pinned = matches!(partition.wanted, Wanted::Pinned(_));
        let origin = start..start + count;
        self.rows.push(Row { origin, count, bytes: partition.bytes, topic: None, is_pinned });
    }

    fn count_topics(&mut self, partitions: &[Partition<'_>]) {
        let mut order: Vec<usize> = self.partitions().collect();
        order.sort_by_key(|&partition| partitions[partition].topic);
        let topics = order.chunk_by(|&a, &b| partitions[a].topic == partitions[b].topic);
        for topic in topics.filter(|topic| topic.len() > 1) {
            let start = self.topics.len();
            self.topics.resize(start + self.brokers.len(), Share::default());
            topic.iter().for_each(|&partition| self.rows[partition].topic = Some(start));
        }
    }

    /// Adds a partition to its brokers' loads, or with a `sign` of -1 takes it off them.
    fn weigh(&mut self, partition: usize, sign: i32) {
        let row = &self.rows[partition];
        let bytes = i128::from(row.bytes) * i128::from(sign);
        for (seat, &broker) in self.seats[row.origin.end..][..row.count].iter().enumerate() {
            let member = &mut self.brokers[broker];
            member.bytes += bytes;
            if !self.seats[row.origin.clone()].contains(&broker) {
                member.room_bytes -= bytes;
            }
            let in_topic = row.topic.map(|start| &mut self.topics[start + broker]);
            for share in [Some(&mut member.load), in_topic].into_iter().flatten() {
                share.replicas += sign;
                share.leaders += if seat == 0 { sign } else { 0 };
            }
        }
    }

    fn change(&mut self, partition: usize, count: usize, edit: impl FnOnce(&mut [usize])) {
        self.weigh(partition, -1);
        let row = &mut self.rows[partition];
        row.count = count;
        edit(&mut self.seats[row.origin.end..][..count]);
        self.weigh(partition, 1);
    }

    /// `brokers` are no more than it has or wants.
    pub fn place(&mut self, partition: usize, brokers: &[usize]) {
        self.change(partition, brokers.len(), |seats| seats.copy_from_slice(brokers));
    }

    /// Puts `to` in the seat of `from`. If `to` has a seat already, they trade.
    pub fn exchange(&mut self, partition: usize, from: usize, to: usize) {
        self.change(partition, self.rows[partition].count, |seats| {
            for seat in seats.iter_mut().filter(|seat| [from, to].contains(seat)) {
                *seat = if *seat == from { to } else { from };
            }
        });
    }

    pub fn partitions(&self) -> Range<usize> {
        0..self.rows.len()
    }

    pub fn position(&self, id: i32) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub fn origin(&self, partition: usize) -> &[usize] {
        &self.seats[self.rows[partition].origin.clone()]
    }

    pub fn holders(&self, partition: usize) -> &[usize] {
        let row = &self.rows[partition];
        &self.seats[row.origin.end..][..row.count]
    }

    pub fn bytes(&self, partition: usize) -> i128 {
        self.rows[partition].bytes.into()
    }

    /// The share of `broker` in the partition's topic.
    pub fn in_topic(&self, partition: usize, broker: usize) -> Share {
        self.rows[partition].topic.map_or_else(Share::default, |start| self.topics[start + broker])
    }

    /// How many of `holders` are on the rack of `broker`.
    pub fn rack_mates(&self, holders: &[usize], broker: usize) -> usize {
        let rack = self.brokers[broker].rack;
        holders.iter().filter(|&&holder| self.brokers[holder].rack == rack).count()
    }

    /// Whether the partition would span its racks as well with `to` in the place of `from`.
    pub fn keeps_racks(&self, partition: usize, from: usize, to: usize) -> bool {
        let holders = self.holders(partition);
        self.brokers[from].rack == self.brokers[to].rack
            || self.rack_mates(holders, to) < self.rack_mates(holders, from)
    }

    pub fn has_room(&self, partition: usize, broker: usize) -> bool {
        self.bytes(partition) <= self.brokers[broker].room_bytes
            || self.origin(partition).contains(&broker)
    }

    /// What the move adds to the plan's copies: 1, or 0 if it redirects one, or -1 if it undoes one.
    pub fn copies(&self, partition: usize, from: usize, to: usize) -> i8 {
        let origin = self.origin(partition);
        i8::from(origin.contains(&from)) - i8::from(origin.contains(&to))
    }

    /// Whether `scope` lets a replica go from `from` to `to`, leaving racks and room aside.
    pub fn allows(&self, scope: Scope, partition: usize, from: usize, to: usize) -> bool {
        !self.holders(partition).contains(&to)
            && (scope == Scope::All || self.copies(partition, from, to) <= 0)
    }

    /// The order of followers is worth a move only if it is pinned.
    pub fn has_changed(&self, partition: usize) -> bool {
        let (origin, holders) = (self.origin(partition), self.holders(partition));
        origin != holders
            && (self.rows[partition].is_pinned
                || origin.len() != holders.len()
                || origin.first() != holders.first()
                || holders.iter().any(|holder| !origin.contains(holder)))
    }

    pub fn movable(&self, scope: Scope) -> impl Iterator<Item = usize> {
        self.partitions().filter(move |&partition| {
            !self.rows[partition].is_pinned && (scope == Scope::All || self.has_changed(partition))
        })
    }

    pub fn holdings(&self, scope: Scope) -> Holdings {
        let mut holdings = vec![Vec::new(); self.brokers.len()];
        for partition in self.movable(scope) {
            self.holders(partition).iter().for_each(|&broker| holdings[broker].push(partition));
        }
        holdings
    }

    /// The gap in bytes between two brokers that is not worth closing.
    pub fn tolerance_bytes(&self) -> i128 {
        let total: i128 = self.active.iter().map(|&broker| self.brokers[broker].bytes).sum();
        (total / self.active.len().max(1) as i128 / 10).max(EVEN_WITHIN_BYTES)
    }

    pub fn move_of(&self, partition: usize) -> Move {
        let (origin, holders) = (self.origin(partition), self.holders(partition));
        let copies = holders.iter().filter(|holder| !origin.contains(holder)).count();
        Move {
            partition,
            replicas: holders.iter().map(|&broker| self.brokers[broker].id).collect(),
            copied_bytes: self.rows[partition].bytes.saturating_mul(copies as u64),
        }
    }
}
