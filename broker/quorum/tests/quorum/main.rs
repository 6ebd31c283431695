//! Whole quorums, in paused time.

mod cluster;
mod durability;
mod elections;
mod founding;
mod wiped;
