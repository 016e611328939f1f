//! The interfaces that a plugin imports. An inner `Err` goes to the guest, and an outer one traps.

use std::time::Duration;

use rand::Rng;
use stepwell_rules::base::{Json, Timestamp, caps, text};
use stepwell_rules::effect::file::FileOp;
use stepwell_rules::effect::{Answer, ErrorCode, FolderEntry, Head, Request};
use stepwell_rules::plan::Tool;
use stepwell_rules::run::{Hold, Level};
use wasmtime::Result;

use super::bindings::types::{self, EffectError};
use super::bindings::{commands, files, host, http, leases};
use super::guest::Guest;
use crate::guest_call::GuestCall;

impl Guest {
    async fn file(
        &mut self,
        grant: String,
        path: String,
        op: FileOp,
    ) -> Result<Result<Vec<u8>, EffectError>> {
        Ok(match self.ask(Request::File { grant, path, op }).await? {
            Answer { head: Head::Done, body, .. } => Ok(body.into()),
            other => Err(error_of(other)),
        })
    }

    fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<()> {
        self.caps.lease_name.check("the name of a lease", name.len())?;
        self.messages.send(GuestCall::Lease(name, hold)).ok();
        Ok(())
    }
}

fn error_of(answer: Answer) -> EffectError {
    let (code, message) = match answer.head {
        Head::Error { code, message } => (code, message),
        _ => (ErrorCode::Unreadable, "the recorded answer is of another kind".to_owned()),
    };
    EffectError { code: code.to_string(), message }
}

impl types::Host for Guest {}

impl http::Host for Guest {
    async fn send(
        &mut self,
        request: http::Request,
    ) -> Result<Result<http::Response, EffectError>> {
        let http::Request { method, url, headers, body } = request;
        Ok(match self.ask(Request::Http { method, url, headers, body: body.into() }).await? {
            Answer { head: Head::Http { status, headers }, body, .. } => {
                Ok(http::Response { status, headers, body: body.into() })
            }
            other => Err(error_of(other)),
        })
    }
}

impl files::Host for Guest {
    async fn read(&mut self, grant: String, path: String) -> Result<Result<Vec<u8>, EffectError>> {
        self.file(grant, path, FileOp::Read).await
    }

    async fn entries(
        &mut self,
        grant: String,
        path: String,
    ) -> Result<Result<Vec<files::Entry>, EffectError>> {
        let entry = |FolderEntry { name, is_dir, size }| files::Entry { name, is_dir, size };
        Ok(match self.ask(Request::File { grant, path, op: FileOp::Entries }).await? {
            Answer { head: Head::Entries(entries), .. } => {
                Ok(entries.into_iter().map(entry).collect())
            }
            other => Err(error_of(other)),
        })
    }

    async fn write(
        &mut self,
        grant: String,
        path: String,
        data: Vec<u8>,
    ) -> Result<Result<(), EffectError>> {
        Ok(self.file(grant, path, FileOp::Write(data.into())).await?.map(drop))
    }

    async fn append(
        &mut self,
        grant: String,
        path: String,
        data: Vec<u8>,
    ) -> Result<Result<(), EffectError>> {
        Ok(self.file(grant, path, FileOp::Append(data.into())).await?.map(drop))
    }

    async fn remove(&mut self, grant: String, path: String) -> Result<Result<(), EffectError>> {
        Ok(self.file(grant, path, FileOp::Remove).await?.map(drop))
    }
}

impl commands::Host for Guest {
    async fn run(
        &mut self,
        grant: String,
        args: Vec<String>,
        stdin: Vec<u8>,
    ) -> Result<Result<commands::Output, EffectError>> {
        Ok(match self.ask(Request::Command { grant, args, stdin: stdin.into() }).await? {
            Answer { head: Head::Exit { status, stdout_bytes }, body, .. } => {
                let (stdout, stderr) = body.split_at(stdout_bytes.min(body.len()));
                Ok(commands::Output { status, stdout: stdout.into(), stderr: stderr.into() })
            }
            other => Err(error_of(other)),
        })
    }
}

impl leases::Host for Guest {
    async fn hold(&mut self, name: String, expires_unix_ms: u64, renewable: bool) -> Result<()> {
        let expires_at = Timestamp(0) + Duration::from_millis(expires_unix_ms);
        self.lease(name, Some(Hold { expires_at, renewable }))
    }

    async fn release(&mut self, name: String) -> Result<()> {
        self.lease(name, None)
    }
}

impl host::Host for Guest {
    async fn now_unix_ms(&mut self) -> Result<u64> {
        Ok(self.clock.now().since_epoch().as_millis() as u64)
    }

    async fn random(&mut self, len: u32) -> Result<Vec<u8>> {
        self.caps.random.check("a call for random bytes", len as usize)?;
        let mut bytes = vec![0; len as usize];
        self.random.fill_bytes(&mut bytes);
        Ok(bytes)
    }

    async fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.messages
            .send(GuestCall::Log(level, text::clip(&message, caps::MESSAGE_BYTES).into_owned()))
            .ok();
        Ok(())
    }

    async fn tools(&mut self) -> Result<Vec<host::ToolInfo>> {
        let Some((task, plan)) = &self.toolbox else { return Ok(Vec::new()) };
        let info = |tool: &Tool| host::ToolInfo {
            name: tool.offered_name().to_owned(),
            summary: tool.summary().to_owned(),
            input_schema: tool.offered_schema().as_ref().map(Json::to_string),
        };
        Ok(task.tools.iter().filter_map(|name| plan.tools.get(name)).map(info).collect())
    }
}
