//! Effects: what a step may ask of the world, and what it gets back.
//!
//! Each kind is one file, [`http`], [`file`], [`command`] or [`mcp`], with its grant, its permit and
//! its summary. The engine has a file of the same name that sends it. `grant`, `permit` and `call`
//! each list the kinds once, and reach them through the traits in `kind`.

mod address;
mod answer;
mod call;
pub mod command;
mod delivery;
pub mod file;
mod grant;
mod held;
pub mod http;
mod kind;
pub mod mcp;
mod meter;
mod oauth;
mod permit;
mod rate;
mod request_head;
mod secret_text;
#[cfg(test)]
mod tests;

pub use self::address::is_public;
pub use self::answer::{Answer, ErrorCode, FolderEntry, Head, Impact, Refusal};
pub use self::call::{Action, Call};
pub use self::delivery::{Delivery, Recovery, Repeat};
pub use self::grant::Grant;
pub use self::kind::Kind;
pub use self::meter::{Allowance, Meter, Tally};
pub use self::oauth::{ClientAuth, OAuth};
pub use self::permit::{Permits, Request, secrets_of};
pub use self::rate::{Admission, Rate, RateQueue};
pub use self::request_head::RequestHead;
pub(crate) use self::secret_text::read_path;
