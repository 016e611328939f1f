//! What a script says that the world answers.

use crate::bindings::stepwell::plugin::{commands, files, http, types};

/// An answer to an effect, for [`Harness::on`](super::Harness::on).
#[derive(Clone, Debug)]
#[must_use]
pub struct Answer(pub(super) Result<Reply, types::EffectError>);

#[derive(Clone, Debug)]
pub(super) enum Reply {
    Http(http::Response),
    File(Vec<u8>),
    Entries(Vec<files::Entry>),
    Exit(commands::Output),
}

impl Answer {
    /// For a request. `body` may be text, or a `serde_json::Value`.
    pub fn http(status: u16, body: impl ToString) -> Self {
        let body = body.to_string().into();
        Self(Ok(Reply::Http(http::Response { status, headers: Vec::new(), body })))
    }

    /// Adds a header to an HTTP answer.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        if let Ok(Reply::Http(response)) = &mut self.0 {
            response.headers.push((name.to_ascii_lowercase(), value.into()));
        }
        self
    }

    /// For reading a file.
    pub fn file(content: impl Into<Vec<u8>>) -> Self {
        Self(Ok(Reply::File(content.into())))
    }

    /// For listing a folder: names and sizes. The name of a folder ends with `/`.
    pub fn entries(entries: &[(&str, u64)]) -> Self {
        let entry = |&(name, size): &(&str, u64)| files::Entry {
            name: name.trim_end_matches('/').to_owned(),
            is_dir: name.ends_with('/'),
            size,
        };
        Self(Ok(Reply::Entries(entries.iter().map(entry).collect())))
    }

    /// For a command.
    pub fn exit(status: i32, stdout: impl Into<Vec<u8>>, stderr: impl Into<Vec<u8>>) -> Self {
        let (stdout, stderr) = (stdout.into(), stderr.into());
        Self(Ok(Reply::Exit(commands::Output { status, stdout, stderr })))
    }

    /// For any effect: an [`EffectError`](crate::EffectError) with a code such as `unreachable`.
    pub fn error(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Err(types::EffectError { code: code.into(), message: message.into() }))
    }

    /// Whether a write that was answered like this is certain to have happened.
    pub(super) fn is_success(&self) -> bool {
        match &self.0 {
            Ok(Reply::Http(response)) => response.status < 400,
            Ok(Reply::Exit(output)) => output.status == 0,
            Ok(Reply::File(_) | Reply::Entries(_)) => true,
            Err(error) => error.code == "unreadable",
        }
    }
}
