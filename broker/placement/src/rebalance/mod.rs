//! Plans the moves that bring existing partitions to where they belong.
//!
//! The planner works on a copy of the cluster (`layout.rs`). It makes the moves that were asked for
//! (`required.rs`), and then evens out racks, replicas (`replicas.rs`), bytes (`bytes.rs`) and leaders
//! (`leaders.rs`), in that order of importance. A step is taken only if it improves its measure and
//! harms no earlier one, and the planner stops when no step is left. That is why it needs no memory:
//! a finished plan leaves nothing to do, and half a plan leaves the other half.

mod bytes;
mod layout;
mod leaders;
mod obstacle;
mod replicas;
mod required;

use layout::{Layout, Scope};
pub use obstacle::{Cause, Obstacle};

/// No move takes a disk past this share of its size.
pub const FULL_PERCENT: u64 = 85;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Broker<'a> {
    pub id: i32,
    pub rack: Option<&'a str>,
    /// Absent, it is taken to have room for anything.
    pub disk: Option<Disk>,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disk {
    pub total_bytes: u64,
    /// Less what moves under way have yet to copy to it.
    pub free_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Active,
    /// Keeps what it has, and gets nothing more.
    Cordoned,
    /// Like a cordoned broker, but expected back, so evening out waits for it.
    Unavailable,
    /// Is to hold nothing, as is any broker that is not listed.
    Leaving,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition<'a> {
    pub topic: &'a str,
    /// The preferred leader first. For a move that is under way, its target.
    pub replicas: &'a [i32],
    /// The size of one replica.
    pub bytes: u64,
    pub wanted: Wanted<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wanted<'a> {
    /// As many replicas as it has.
    #[default]
    AsIs,
    Count(usize),
    /// These brokers, in this order.
    Pinned(&'a [i32]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Only drains, replica counts and pins. No other partition is touched.
    Required,
    /// Those, and an even cluster.
    Even,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The required ones first. They may run in any order, or all at once: none counts on room that
    /// another one frees.
    pub moves: Vec<Move>,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// Its position among the partitions that were given.
    pub partition: usize,
    /// The preferred leader first.
    pub replicas: Vec<i32>,
    /// The size of its new replicas together.
    pub copied_bytes: u64,
}

/// The same input gives the same plan.
pub fn plan(brokers: &[Broker<'_>], partitions: &[Partition<'_>], goal: Goal) -> Plan {
    let mut layout = Layout::new(brokers, partitions);
    let mut obstacles = required::satisfy(&mut layout, partitions);
    let is_required: Vec<bool> = layout.partitions().map(|it| layout.has_changed(it)).collect();
    even_out(&mut layout, Scope::Free);

    let mut scope = Scope::Free;
    if goal == Goal::Even {
        let absent = brokers.iter().filter(|broker| broker.standing == Standing::Unavailable);
        let mut causes: Vec<_> = absent.map(|it| Cause::Unavailable { broker: it.id }).collect();
        if causes.is_empty() {
            scope = Scope::All;
            required::spread_over_racks(&mut layout);
            even_out(&mut layout, Scope::Free);
            causes = even_out(&mut layout, Scope::All);
        }
        obstacles.extend(causes.into_iter().map(|cause| Obstacle { partition: None, cause }));
    }
    leaders::even_out(&mut layout, scope);

    let changed = layout.partitions().filter(|&partition| layout.has_changed(partition));
    let mut moves: Vec<_> = changed.map(|partition| layout.move_of(partition)).collect();
    moves.sort_by_key(|planned| !is_required[planned.partition]);
    Plan { moves, obstacles }
}

/// Returns what keeps the replica counts apart.
fn even_out(layout: &mut Layout, scope: Scope) -> Vec<Cause> {
    loop {
        let causes = replicas::even_out(layout, scope);
        // Redirecting a copy that is planned already comes before adding one.
        let mut has_moved = bytes::even_out(layout, Scope::Free);
        has_moved |= scope == Scope::All && bytes::even_out(layout, Scope::All);
        if !has_moved {
            return causes;
        }
    }
}
