//! The engine's settings, as this process's variables, folders and limits give them.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stepwell_engine::os::files;
use stepwell_engine::{Helper, Settings, Tracer};
use stepwell_rules::base::caps::{Cap, HostCaps, VARIABLE_PREFIX};
use stepwell_rules::base::units;

/// What MCP clients hand on to a server, so that one which works under them works here.
const SERVER_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

pub fn settings(helper: Helper) -> Result<Settings> {
    let mut settings = Settings::new(helper);
    settings.caps = caps()?;
    let usual = || Some(dirs::config_dir()?.join("stepwell/secrets"));
    let (folder, cap) =
        (variable("STEPWELL_SECRETS_DIR").map(PathBuf::from).or_else(usual), settings.caps.plan);
    settings.saved_secrets.clone_from(&folder);
    settings.private_folders.extend(folder.clone());
    settings.secrets = Arc::new(move |name| secret(name, folder.as_deref(), cap));
    settings.cache = variable("STEPWELL_CACHE_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("stepwell")));
    settings.path = env::var_os("PATH");
    let inherited =
        SERVER_VARIABLES.iter().filter_map(|&name| Some((name.to_owned(), variable(name)?)));
    settings.server_variables = inherited.collect();
    settings.open_files_of_commands = raise_open_files();
    settings.uses_proxy_variables = true;
    settings.console_url = console_url().unwrap_or(settings.console_url);
    settings.heartbeat_timeout = heartbeat_timeout()?.unwrap_or(settings.heartbeat_timeout);
    Ok(settings)
}

/// One that is empty counts as unset. A user may have a home folder without `HOME`.
pub fn variable(name: &str) -> Option<OsString> {
    match name {
        "HOME" => dirs::home_dir().map(Into::into),
        _ => env::var_os(name).filter(|value| !value.is_empty()),
    }
}

pub fn console_url() -> Option<String> {
    variable("STEPWELL_CONSOLE_URL")?.into_string().ok()
}

/// There is one if a collector is named.
pub fn tracer() -> Result<Option<Tracer>> {
    let otlp = |key: &str| {
        let of_traces = variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{key}"));
        of_traces.or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{key}")))
    };
    let is = |name, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    if otlp("ENDPOINT").is_none()
        || is("OTEL_SDK_DISABLED", "true")
        || is("OTEL_TRACES_EXPORTER", "none")
    {
        return Ok(None);
    }
    ensure!(
        otlp("PROTOCOL").is_none_or(|protocol| protocol == "http/protobuf"),
        "set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, which collectors take on port 4318"
    );
    Tracer::from_env().context("check the OTEL_ variables").map(Some)
}

fn caps() -> Result<HostCaps> {
    let mut caps = HostCaps::DEFAULT;
    for (variable, value) in env::vars_os() {
        if let Some(name) = variable.to_string_lossy().strip_prefix(VARIABLE_PREFIX) {
            let set = caps.set(&name.to_lowercase().replace('_', "-"), &value.to_string_lossy());
            set.map_err(Error::msg).with_context(|| variable.display().to_string())?;
        }
    }
    Ok(caps)
}

fn secret(name: &str, folder: Option<&Path>, cap: Cap) -> Result<String, String> {
    let variable = format!("STEPWELL_SECRET_{name}");
    let value = match (env::var(&variable), folder.map(|folder| folder.join(name))) {
        (Ok(value), _) if !value.is_empty() => value,
        (_, Some(file)) => files::read_text_if_present(&file, cap)
            .map_err(|error| format!("the secret {name} is unusable: {error:#}"))?
            .unwrap_or_default(),
        (_, None) => String::new(),
    };
    Some(value).filter(|value| !value.trim().is_empty()).ok_or_else(|| {
        format!(
            "the secret {name} is not set; set {variable}, or put it in the file {name} \
             in $STEPWELL_SECRETS_DIR"
        )
    })
}

fn heartbeat_timeout() -> Result<Option<Duration>> {
    const NAME: &str = "STEPWELL_HEARTBEAT_TIMEOUT";
    let Some(typed) = variable(NAME) else { return Ok(None) };
    let allowed = Duration::from_secs(1)..=Duration::from_secs(3600);
    let timeout =
        units::duration(&typed.to_string_lossy()).ok().filter(|timeout| allowed.contains(timeout));
    timeout.with_context(|| format!("{NAME} must be a duration from 1s to 1h")).map(Some)
}

/// Each run in flight takes some files, and the usual soft limit is low only for the sake of
/// programs that use `select`. So this raises it to the hard one, and gives the one that commands
/// should keep.
fn raise_open_files() -> Option<u64> {
    /// The most that macOS grants, where the hard limit is none.
    const OPEN_MAX: u64 = 10_240;
    let inherited = getrlimit(Resource::Nofile);
    let most = inherited.maximum.unwrap_or(OPEN_MAX);
    let soft = inherited.current.filter(|current| *current < most)?;
    setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..inherited }).ok().map(|()| soft)
}
