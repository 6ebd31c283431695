//! Whole clusters in the simulator: named scenarios, seeded fault runs, and every request.

mod scenarios;
mod seeded;
