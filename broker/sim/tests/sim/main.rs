//! Whole clusters in the simulator: named scenarios, seeded fault runs, and every request.

mod admin;
mod common;
mod compaction;
mod fetch;
mod fetch_sessions;
mod frames;
mod groups;
mod log_admin;
mod log_offsets;
mod produce;
mod retention;
mod scenarios;
mod seeded;
mod settings;
mod transactions;
