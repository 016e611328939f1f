//! A folder with its own store, in which the binary runs with a clean environment.
//!
//! With `STEPWELL_TEST_POSTGRES` set, each store is a database of its own instead of a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;
use tempfile::TempDir;

use super::postgres::{self, Cluster};
use super::{Job, Outcome, Server, eventually, plugin};

pub struct Site {
    folder: TempDir,
    environment: Mutex<BTreeMap<String, PathBuf>>,
    /// Set if the store is not the folder `store`.
    pub url: Option<String>,
}

impl Site {
    pub fn new() -> Self {
        // On the build's disk, since the system's temporary folder may be in memory. The space in
        // the name is a test of its own.
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let site = Self {
            folder: TempDir::with_prefix_in("a site ", scratch).unwrap(),
            environment: Mutex::default(),
            url: None,
        };
        site.set_env("STEPWELL_STORE", site.path("store"));
        site.set_env("STEPWELL_CACHE_DIR", scratch.join("cache"));
        site.set_env("USER", "tester");
        match std::env::var_os("STEPWELL_TEST_POSTGRES") {
            Some(_) => site.on(&Cluster::shared().database()),
            None => site,
        }
    }

    /// The same site, with its store in this database.
    pub fn on(self, url: &str) -> Self {
        self.set_env("STEPWELL_STORE", url);
        Self { url: Some(url.to_owned()), ..self }
    }

    /// The same site, with its store in the folder `store` whatever the tests are asked to use.
    pub fn on_sqlite(self) -> Self {
        self.set_env("STEPWELL_STORE", self.path("store"));
        Self { url: None, ..self }
    }

    /// A site whose plan has one step, `main`, which performs the run's input as a probe script.
    /// It holds the folder `files` as `dir` and, if there is one, the server as `api`. The lines
    /// given go into that grant and into the step.
    pub fn scripted(api: Option<(&Server, &str)>, step: &str) -> Self {
        let (grant, held) = match api {
            Some((server, more)) => {
                let url = &server.url;
                (
                    format!("[grants.api]\nhttp = '{url}'\nmethods = ['GET', 'POST']\n{more}"),
                    "'api'",
                )
            }
            None => (String::new(), ""),
        };
        Self::with_plan(&format!(
            "[defaults]\nbackoff = '1ms'\n{grant}\n[grants.dir]\ndir = 'files'\nwrite = true\n\
             [[steps]]\nid = 'main'\nuses = 'probe.script'\nwith = '${{input}}'\ngrants = ['dir', {held}]\n{step}"
        ))
    }

    /// A site whose plan has one step, `main`, which is that export of `s.ts`. The step holds what that
    /// of [`scripted`](Self::scripted) does, and the lines given go into it or after it.
    pub fn with_script(source: &str, api: Option<(&Server, &str)>, step: &str) -> Self {
        let site = Self::scripted(api, step);
        site.edit_plan(
            "uses = 'probe.script'\nwith = '${input}'",
            "uses = 's.main'\nwith = '${input}'",
        );
        site.edit_plan("probe = 'probe.wasm'", "s = 's.ts'");
        site.write("s.ts", source);
        site
    }

    /// A site with this `plan.toml`, to which the test plugins that it uses are added.
    pub fn with_plan(plan: &str) -> Self {
        let site = Self::new();
        let mut plugins = String::new();
        for (name, folder) in [
            ("probe", "tests/plugins/probe"),
            ("actor", "tests/plugins/actor"),
            ("bare", "tests/plugins/bare"),
            ("greedy", "tests/plugins/greedy"),
            ("plain", "tests/plugins/plain"),
            ("hasher", "tests/plugins/hasher"),
        ] {
            if plan.contains(&format!("'{name}.")) {
                fs::copy(plugin(folder), site.path(&format!("{name}.wasm"))).unwrap();
                plugins += &format!("{name} = '{name}.wasm'\n");
            }
        }
        site.write("plan.toml", format!("{plan}\n[plugins]\n{plugins}"));
        site
    }

    pub fn set_env(&self, name: &str, value: impl Into<PathBuf>) {
        self.environment.lock().unwrap().insert(name.to_owned(), value.into());
    }

    pub fn env(&self, name: &str) -> Option<String> {
        Some(self.environment.lock().unwrap().get(name)?.to_str()?.to_owned())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Any program, in this site.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .envs(self.environment.lock().unwrap().iter());
        command
    }

    /// Starts a shell command, in which `stepwell` is the binary.
    pub fn shell(&self, script: &str) -> Job {
        let binaries = Path::new(env!("CARGO_BIN_EXE_stepwell")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        Job::spawn(self.program("/bin/sh").env("PATH", path).args(["-c", script]))
    }

    pub fn spawn_with(&self, arguments: &[&str]) -> Job {
        Job::spawn(self.program(env!("CARGO_BIN_EXE_stepwell")).args(arguments))
    }

    /// Starts the binary with arguments that hold no spaces.
    pub fn spawn(&self, arguments: &str) -> Job {
        self.spawn_with(&arguments.split_whitespace().collect::<Vec<_>>())
    }

    /// Runs the binary to its end, with arguments that hold no spaces.
    #[track_caller]
    pub fn stepwell(&self, arguments: &str) -> Outcome {
        self.spawn(arguments).finish()
    }

    #[track_caller]
    pub fn create_store(&self) {
        self.stepwell("worker --until-idle").exits(0);
    }

    /// Starts the plan with `--json`, as the run `r`.
    pub fn start(&self, input: Value) -> Job {
        self.spawn_with(&[
            "run",
            "plan.toml",
            "--json",
            "--name",
            "r",
            "--input",
            &input.to_string(),
        ])
    }

    #[track_caller]
    pub fn run(&self, input: Value) -> Outcome {
        self.start(input).finish()
    }

    /// The whole of the run `r`.
    #[track_caller]
    pub fn show(&self) -> Value {
        self.stepwell("show r --full --json").exits(0).json()
    }

    #[track_caller]
    pub fn await_status(&self, status: &str) {
        self.await_field("status", status);
    }

    /// Waits until a field of the run `r` has a value.
    #[track_caller]
    pub fn await_field(&self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("the run's {field} is {value}"), || {
            let shown = self.stepwell("show r --json");
            shown.code == Some(0) && shown.json()[field] == value
        });
    }

    /// Runs a command that the binary has printed.
    #[track_caller]
    pub fn follow(&self, command: &str) -> Outcome {
        self.shell(command).finish()
    }

    /// Replaces text in the plan's file.
    #[track_caller]
    pub fn edit_plan(&self, old: &str, new: &str) {
        let plan = self.read("plan.toml");
        assert!(plan.contains(old), "`{old}` is not in:\n{plan}");
        self.write("plan.toml", plan.replace(old, new));
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("the log says `{text}`"), || {
            self.stepwell("logs r").stdout.contains(text)
        });
    }

    /// Tampers with the store, in SQL that both kinds know.
    #[track_caller]
    pub fn sql(&self, statement: &str) {
        match &self.url {
            Some(url) => drop(postgres::sql(url, statement)),
            None => self.database().execute_batch(statement).unwrap(),
        }
    }

    /// Makes every commit fail that updates a row of this table, until `end_outage`. An effect's
    /// intent still passes.
    pub fn begin_outage(&self, table: &str) {
        let trigger = format!(
            "CREATE TRIGGER outage BEFORE UPDATE ON {table} FOR EACH ROW WHEN (NEW.status != 'started')"
        );
        self.sql(&match self.url {
            Some(_) => format!(
                "CREATE FUNCTION outage() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'outage'; END$$;
                 {trigger} EXECUTE FUNCTION outage()"
            ),
            None => format!("{trigger} BEGIN SELECT raise(ABORT, 'outage'); END"),
        });
    }

    pub fn end_outage(&self) {
        self.sql(if self.url.is_some() {
            "DROP FUNCTION outage CASCADE"
        } else {
            "DROP TRIGGER outage"
        });
    }

    /// The database of a store that is a folder, to damage or to lock.
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("store/stepwell.db")).unwrap()
    }
}
