//! Makes a client of either era and a backend of either era each see a peer of its own kind.
//!
//! A call is one future that may `ask` its client things. For a legacy client a question is a
//! request. For a modern one the future is parked, and the question is a result.

mod own_tasks;
mod parking;
mod questions;
mod results;
mod rounds;
mod subscriptions;
mod tasks;

pub use parking::Parked;
pub use questions::Question;
pub use results::{adapt, failure, text_block};
pub use tasks::Tasks;
