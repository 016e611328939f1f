//! All that the engine knows of its process. It reads no variable and no home folder by itself.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stepwell_rules::base::caps::HostCaps;
use stepwell_sandbox::helper::Helper;

use crate::os::suspension::Suspension;
use crate::trace::Tracer;

/// Gives the secret with a name, or says why there is none and how to set it. It is called at each
/// send, for each secret of the plan, and should not block for long.
pub type Secrets = Arc<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

/// How an engine behaves. Start from [`Settings::new`], and set the fields that you need.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The program for work that must not endanger this process.
    pub helper: Helper,
    /// Where the values of `${secret.NAME}` come from. By default there are none.
    pub secrets: Secrets,
    /// A folder for the refresh tokens that a login or a renewal gives, each in a file that is named
    /// as its secret. Those count before `secrets`.
    pub saved_secrets: Option<PathBuf>,
    /// How many runs a worker executes at once. A run that sleeps does not count.
    pub concurrency: u16,
    /// The caps on what all runs share.
    pub caps: HostCaps,
    /// A folder for compiled plugins, and for what tells this machine from others. Without one,
    /// each process compiles its plugins anew.
    pub cache: Option<PathBuf>,
    /// Folders that no grant reaches, besides the store and the cache.
    pub private_folders: Vec<PathBuf>,
    /// Where the programs of command grants are looked for. By default, in the system's folders.
    pub path: Option<OsString>,
    /// The variables that a local MCP server gets besides those of its plan, such as `HOME`.
    pub server_variables: Vec<(String, OsString)>,
    /// The soft limit on open files that commands get, if not this process's own.
    pub open_files_of_commands: Option<u64>,
    /// Whether requests go through the proxies that `HTTPS_PROXY` and its like name.
    pub uses_proxy_variables: bool,
    /// After so long a silence, a worker on PostgreSQL counts as dead.
    pub heartbeat_timeout: Duration,
    /// Lets the program wait for a safe moment to stop its process, as on Ctrl-Z.
    pub suspension: Suspension,
    /// Where people reach the console, for the links in notifications.
    pub console_url: String,
    /// Where the spans of runs go, if anywhere.
    pub tracer: Option<Arc<Tracer>>,
}

impl Settings {
    /// How many runs execute at once by default.
    pub const CONCURRENCY: u16 = 32;

    /// The defaults.
    pub fn new(helper: Helper) -> Self {
        Self {
            helper,
            secrets: Arc::new(|name| {
                Err(format!("the secret {name} is not set; give it in `Settings::secrets`"))
            }),
            saved_secrets: None,
            concurrency: Self::CONCURRENCY,
            caps: HostCaps::DEFAULT,
            cache: None,
            private_folders: Vec::new(),
            path: None,
            server_variables: Vec::new(),
            open_files_of_commands: None,
            uses_proxy_variables: false,
            heartbeat_timeout: Duration::from_secs(10),
            suspension: Suspension::default(),
            console_url: "http://127.0.0.1:7411".to_owned(),
            tracer: None,
        }
    }
}
