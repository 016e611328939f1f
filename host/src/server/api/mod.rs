//! The handlers of the API, grouped as the commands are.

pub mod about;
pub mod audit;
pub mod lanes;
pub mod once;
pub mod resolve;
pub mod resume;
pub mod runs;
pub mod schedules;
pub mod search;
mod select;
pub mod sign_in;
pub mod steer;
pub mod stop;
pub mod wait;
