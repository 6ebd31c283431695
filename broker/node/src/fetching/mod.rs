//! Serving consumers' fetches. A `Session` is the partitions that a consumer follows, `Sessions`
//! keeps it between requests if the consumer asks, and a `Pass` reads those that may have changed.

mod pass;
mod session;
mod sessions;

pub use pass::Pass;
pub use session::Session;
pub use sessions::Sessions;
