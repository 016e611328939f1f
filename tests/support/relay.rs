//! A network between the binary and PostgreSQL that fails on request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// What a cut connection loses.
#[derive(Clone, Copy)]
pub enum Loss {
    Nothing,
    /// The server never sees the commit.
    Commit,
    /// The server commits, and the client never hears of it.
    Answer,
}

pub struct Relay {
    /// The database's URL, through the relay.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_severed: bool,
    clients: Vec<TcpStream>,
    /// How many connections there have been.
    count: usize,
    /// What the connections before this one send goes nowhere.
    first_heard: usize,
    /// What becomes of the next commits, the first last.
    losses: Vec<Loss>,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let server = super::postgres::host_of(url).to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, state) = (server.clone(), shared.clone());
                thread::spawn(move || {
                    carry(&client, &server, &state).ok();
                    client.shutdown(Shutdown::Both).ok();
                });
            }
        });
        Self { url, state }
    }

    /// Cuts every connection, and lets none be made while `is_severed`.
    pub fn set_severed(&self, is_severed: bool) {
        let mut state = self.state.lock().unwrap();
        state.is_severed = is_severed;
        state.clients.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// From now on it accepts connections and bytes, and passes nothing on.
    pub fn hang(&self) {
        self.state.lock().unwrap().first_heard = usize::MAX;
    }

    /// The same, but only for the connections that are open, as when a firewall forgets them.
    pub fn forget_connections(&self) {
        let mut state = self.state.lock().unwrap();
        state.first_heard = state.count;
    }

    pub fn cut_commits(&self, losses: &[Loss]) {
        self.state.lock().unwrap().losses = losses.iter().rev().copied().collect();
    }

    pub fn cuts_left(&self) -> usize {
        self.state.lock().unwrap().losses.len()
    }
}

/// The names of a connection's statements that are a whole transaction.
#[derive(Default)]
struct Commits(Vec<Vec<u8>>);

impl Commits {
    fn is_one(&mut self, sent: &[u8]) -> bool {
        // After its kind and length, a Parse has a name and SQL, and a Bind a portal and a name.
        let fields: Vec<_> =
            sent.get(5..).unwrap_or_default().splitn(3, |&byte| byte == 0).collect();
        match (sent[0], &fields[..]) {
            (b'P', [name, sql, _]) if sql.starts_with(b"WITH into_") => self.0.push(name.to_vec()),
            (b'B', [_, name, _]) if self.0.iter().any(|whole| whole == name) => return true,
            _ => {}
        }
        sent.ends_with(b"COMMIT\0")
    }
}

fn carry(mut client: &TcpStream, server: &str, state: &Mutex<State>) -> io::Result<()> {
    let number = match &mut *state.lock().unwrap() {
        State { is_severed: true, .. } => return Ok(()),
        State { clients, count, .. } => {
            clients.push(client.try_clone()?);
            *count += 1;
            *count - 1
        }
    };
    let mut server = TcpStream::connect(server)?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));

    let (mut buffer, mut commits) = (vec![0; 1 << 16], Commits::default());
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        if number < state.lock().unwrap().first_heard {
            continue;
        }
        let sent = &buffer[..length];
        let loss = commits.is_one(sent).then(|| state.lock().unwrap().losses.pop()).flatten();
        match loss.unwrap_or(Loss::Nothing) {
            Loss::Nothing => {}
            Loss::Commit => break,
            Loss::Answer => client.shutdown(Shutdown::Both)?,
        }
        server.write_all(sent)?;
    }
    server.shutdown(Shutdown::Write)
}
