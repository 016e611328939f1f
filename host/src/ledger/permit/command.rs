//! Arguments.

use bytes::Bytes;

use super::Permits;
use crate::base::text;
use crate::ledger::call::{Action, CommandCall, Refusal};
use crate::plan::Grant;
use crate::run::ErrorCode::{Denied, Invalid};

impl Permits<'_> {
    pub(super) fn command(
        self,
        name: &str,
        args: Vec<String>,
        stdin: Bytes,
    ) -> Result<Action, Refusal> {
        // Each argument is charged for its pointer too, which bounds how many there can be.
        let head: usize = args.iter().map(|argument| argument.len() + size_of::<String>()).sum();
        self.plan.caps.request_head.check("the arguments", name.len() + head)?;
        self.plan.caps.request_body.check("the command's stdin", stdin.len())?;
        let Some(Grant::Command(grant)) = self.named(name) else {
            return Err(self.not_held(name, "command", "command = [\"PROGRAM\"]"));
        };
        if args.iter().any(|argument| argument.contains('\0')) {
            return Err(Refusal::new(Invalid, "an argument holds a NUL"));
        }

        if let Some(argument) = args.iter().find(|argument| !grant.allows(argument)) {
            let argument = text::clip(argument, 200);
            let allowed = grant
                .args
                .iter()
                .map(|pattern| pattern.source.clone())
                .chain([regex::escape(&argument)]);
            let pattern = allowed.collect::<Vec<_>>().join("|");
            // A string of JSON is one of TOML too.
            let line = match pattern.contains(|c: char| c == '\'' || c.is_control()) {
                true => format!("args = {}", serde_json::Value::from(pattern)),
                false => format!("args = '{pattern}'"),
            };
            let why =
                if argument.starts_with('-') { " (an option needs its `-` spelt out)" } else { "" };
            let message = format!(
                "the argument `{argument}` is not granted{why}; to allow it, set {line} under [grants.{name}]"
            );
            return Err(Refusal::new(Denied, message));
        }
        Ok(Action::Command(Box::new(CommandCall { grant: grant.clone(), args, stdin })))
    }
}
