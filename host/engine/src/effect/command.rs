//! Commands: no shell, a clean environment, capped output, and nothing left running.

pub mod process_group;

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::{Cap, OverCap};
use stepwell_rules::base::units::Span;
use stepwell_rules::effect::command::{CommandCall, CommandGrant};
use stepwell_rules::effect::{ErrorCode, Head, Impact, Refusal};
use stepwell_sandbox::helper::Helper;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use self::process_group::Group;
use super::secrets::SecretValues;
use super::{Channel, Sent, Unopened};
use crate::Settings;
use crate::os::threads::blocking_here;

/// What a command gets unless its grant sets `PATH`.
const PLAIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// How long the pipes are read after the command has ended. Only a process that has left the
/// group can keep them open that long.
const LINGER: Duration = Duration::from_secs(1);

pub fn open(
    settings: &Settings,
    call: &CommandCall,
    key: Digest,
    secrets: &SecretValues,
    cap: Cap,
) -> Result<Box<dyn Channel>, Unopened> {
    let CommandCall { grant, args, stdin } = call;
    let mut command = of_grant(
        settings,
        grant,
        &[(CommandGrant::KEY_VARIABLE.to_owned(), key.to_string().into())],
        secrets,
    )?;
    command.args(args);
    let (helper, timeout) = (settings.helper.clone(), grant.delivery.timeout);
    Ok(Box::new(CommandChannel { command, helper, stdin: stdin.clone(), timeout, cap }))
}

/// A grant's command, with pipes. Its environment has `variables`, and then the grant's own.
pub(super) fn of_grant(
    settings: &Settings,
    grant: &CommandGrant,
    variables: &[(String, OsString)],
    secrets: &SecretValues,
) -> Result<Command, Unopened> {
    let program = locate(grant, settings)
        .map_err(|why| Unopened::Refused(Refusal::new(ErrorCode::NotFound, why)))?;
    let mut command = Command::new(program);
    command
        .current_dir(&grant.cwd)
        .env_clear()
        .env("PATH", PLAIN_PATH)
        .envs(variables.iter().cloned());
    for word in grant.argv.iter().skip(1) {
        command.arg(word.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?);
    }
    for (name, value) in &grant.env {
        command.env(name, value.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    settings
        .open_files_of_commands
        .into_iter()
        .for_each(|most| limit_open_files(&mut command, most));
    Ok(command)
}

#[allow(unsafe_code)]
fn limit_open_files(command: &mut Command, most: u64) {
    let limit = Rlimit { current: Some(most), ..getrlimit(Resource::Nofile) };
    // SAFETY: between `fork` and `exec` this makes one system call, with no lock or allocation.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
}

pub fn check_grant(grant: &CommandGrant, settings: &Settings) -> Result<(), String> {
    locate(grant, settings).map(drop)
}

/// The grant's program, if that and its `cwd` are there.
fn locate(grant: &CommandGrant, settings: &Settings) -> Result<PathBuf, String> {
    blocking_here(|| {
        find_program(grant, settings).and_then(|program| find_cwd(grant).map(|()| program))
    })
}

/// Looks on the grant's `PATH`, or else on the worker's. A relative entry there would depend on
/// the folder that the worker happens to be in, and is passed over.
fn find_program(grant: &CommandGrant, settings: &Settings) -> Result<PathBuf, String> {
    let program = grant.argv.first().map(ToString::to_string).unwrap_or_default();
    let granted =
        grant.env.iter().find(|(name, _)| name == "PATH").and_then(|(_, path)| path.plain());
    let path = granted
        .map(Into::into)
        .or_else(|| settings.path.clone())
        .unwrap_or_else(|| PLAIN_PATH.into());
    let is_program = |file: &PathBuf| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if Path::new(&program).is_absolute() {
        return Some(PathBuf::from(&program))
            .filter(is_program)
            .ok_or_else(|| format!("{program} is missing or not executable"));
    }
    let mut candidates = std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(&program));
    candidates.find(is_program).ok_or_else(|| {
        format!("there is no program `{program}` on the PATH; install it, or give its path")
    })
}

fn find_cwd(CommandGrant { cwd, .. }: &CommandGrant) -> Result<(), String> {
    if cwd.is_dir() {
        Ok(())
    } else {
        Err(format!("the command's `cwd`, {}, is not there", cwd.display()))
    }
}

struct CommandChannel {
    command: Command,
    helper: Helper,
    stdin: Bytes,
    timeout: Duration,
    cap: Cap,
}

#[async_trait]
impl Channel for CommandChannel {
    /// Dropping this kills the command, with all that it has started.
    async fn send(&mut self) -> Sent {
        let started = Group::new(&self.helper)
            .await
            .and_then(|group| Ok((group.spawn(&mut self.command)?, group)));
        let (child, group) = match started {
            Ok(started) => started,
            Err(error) => {
                return Sent::Never(
                    Refusal::new(
                        ErrorCode::Failed,
                        format!("the command cannot be started: {error}"),
                    )
                    .caused_by(&error),
                );
            }
        };
        match tokio::time::timeout(self.timeout, self.wait_for(child, &group)).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(Interruption::OverCap(over))) => {
                Sent::unreadable("the command was started and then killed", &over, Impact::Possible)
            }
            Ok(Err(Interruption::Io(error))) => {
                Sent::Lost(format!("the command was lost: {error}"))
            }
            Err(_) => Sent::Lost(format!(
                "the command was killed at the grant's timeout of {}",
                Span(self.timeout)
            )),
        }
    }
}

enum Interruption {
    OverCap(OverCap),
    Io(io::Error),
}

impl CommandChannel {
    async fn wait_for(&self, mut child: Child, group: &Group) -> Result<Sent, Interruption> {
        let (mut stdout, mut stderr, printed) = (Vec::new(), Vec::new(), AtomicUsize::new(0));
        let (input, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let status = {
            let feed = async {
                // A command need not read its input.
                if let Some(mut input) = input {
                    input.write_all(&self.stdin).await.ok();
                }
                Ok(())
            };
            let pipes = async {
                tokio::try_join!(
                    feed,
                    self.collect(out, &mut stdout, &printed),
                    self.collect(err, &mut stderr, &printed)
                )
            };
            let mut pipes = std::pin::pin!(pipes);
            tokio::select! {
                closed = &mut pipes => closed.map(|_| child.wait())?.await.map_err(Interruption::Io)?,
                status = child.wait() => {
                    group.kill();
                    tokio::time::timeout(LINGER, pipes).await.ok().transpose()?;
                    status.map_err(Interruption::Io)?
                }
            }
        };
        // As a shell reports it.
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        let head = Head::Exit { status, stdout_bytes: stdout.len() };
        stdout.append(&mut stderr);
        Ok(Sent::Answered { head, body: stdout.into(), impact: Impact::of_exit(status) })
    }

    async fn collect(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        into: &mut Vec<u8>,
        printed: &AtomicUsize,
    ) -> Result<(), Interruption> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let mut chunk = vec![0; 64 << 10];
        while let read @ 1.. = pipe.read(&mut chunk).await.map_err(Interruption::Io)? {
            let total = printed.fetch_add(read, Ordering::Relaxed) + read;
            self.cap.check("its output", total).map_err(Interruption::OverCap)?;
            into.extend_from_slice(&chunk[..read]);
        }
        Ok(())
    }
}
