//! Sending effects. Each kind is one file, `http`, `file`, `command` or `mcp`, named as in the
//! rules. `world` lists the kinds once, and adds what they share: secrets, and their redaction.

mod channel;
mod command;
mod counted;
mod file;
mod http;
mod mcp;
mod oauth;
mod peers;
mod redact;
mod secret_pattern;
mod secrets;
mod world;

pub use self::channel::{Channel, Finding, Outside, Sent, Staging, Unopened};
pub use self::command::process_group;
pub use self::file::Files;
pub use self::oauth::{Login, save_secret};
pub use self::peers::Peers;
pub use self::secrets::is_too_short_for_a_secret;
pub use self::world::{World, check_grant, check_secrets};
