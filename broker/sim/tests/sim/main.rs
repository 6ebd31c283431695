//! Whole clusters in the simulator: named scenarios, seeded fault runs, and every request.

mod admin;
mod common;
mod fetch;
mod frames;
mod groups;
mod log_offsets;
mod produce;
mod retention;
mod scenarios;
mod seeded;
