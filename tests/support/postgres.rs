//! Real PostgreSQL servers, which end with the process that started them.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};

use tokio_postgres::{NoTls, SimpleQueryMessage};

pub struct Cluster {
    /// Without a database.
    pub url: String,
    script: Mutex<Child>,
}

pub fn script() -> Command {
    // Crates at several depths include this file.
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    Command::new(
        folders
            .find_map(|folder| Some(folder.join("tests/postgres")).filter(|script| script.exists()))
            .unwrap(),
    )
}

impl Cluster {
    /// The one for all tests that leave their server in peace.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(&[]));
        &SHARED
    }

    /// With these files in its data folder.
    pub fn start(files: &[PathBuf]) -> Self {
        let mut command = script();
        command.arg("serve").args(files).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        Self { url: answer(&mut script), script: script.into() }
    }

    /// The URL of a new, empty database.
    pub fn database(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("store{}", COUNT.fetch_add(1, Ordering::Relaxed));
        sql(&format!("{}/postgres", self.url), &format!("CREATE DATABASE {name}"));
        format!("{}/{name}", self.url)
    }

    /// Gives one of the orders that `tests/postgres` lists, and returns its answer.
    pub fn order(&self, order: &str) -> String {
        let mut script = self.script.lock().unwrap();
        writeln!(script.stdin.as_ref().unwrap(), "{order}").unwrap();
        answer(&mut script)
    }
}

/// The `HOST:PORT` of a URL with a user.
pub fn host_of(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

/// One of PostgreSQL's own programs.
pub fn program(name: &str) -> String {
    let folder = script().arg("programs").output().unwrap().stdout;
    format!("{}/{name}", String::from_utf8(folder).unwrap().trim_end())
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.script.get_mut().unwrap().wait().ok();
    }
}

fn answer(script: &mut Child) -> String {
    let line = BufReader::new(script.stdout.as_mut().unwrap()).lines().next();
    line.expect("tests/postgres has failed").unwrap()
}

/// Runs statements with the store's tables in sight, and gives the first column of their rows.
#[track_caller]
pub fn sql(url: &str, statements: &str) -> Vec<String> {
    let run = async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute("SET search_path = stepwell").await?;
        client.simple_query(statements).await
    };
    // On a thread of its own, since the caller may be in a runtime.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let messages = std::thread::scope(|scope| scope.spawn(|| runtime().block_on(run)).join());
    let cell = |message| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
        _ => None,
    };
    messages.unwrap().unwrap().into_iter().filter_map(cell).collect()
}
