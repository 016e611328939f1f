//! Logging in at one address of a host.

use std::future::poll_fn;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls, SimpleQueryMessage};

use super::socket::{Endpoint, Socket, Traffic};
use super::{passfile, tls};
use crate::store::address::{Address, Host, Mode};
use crate::store::postgres::fault::{self, Fault, Obstacle};

/// The protocol's SSLRequest. The driver would send it too, but has no type for a refusal.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Rings for each notification, and when the connection ends.
pub type Listener = Option<Arc<Notify>>;

/// A session. It moves only while the runtime that it was opened in is driven.
pub struct Link {
    pub client: Client,
    pub traffic: Traffic,
    pub local_port: Option<u16>,
    /// Closes the socket when it is dropped, even if answers are due.
    _carrier: JoinSet<()>,
}

pub struct Login<'a> {
    pub address: &'a Address,
    pub host: &'a Host,
    pub endpoint: &'a Endpoint,
}

impl Login<'_> {
    /// Under `allow` and `prefer`, a server that turns down one way gets a try of the other.
    pub async fn open(&self, listener: &Listener) -> Result<Link> {
        let mode = self.address.security.mode_at(self.endpoint.ip());
        let (first, second) = match mode {
            Mode::Allow => (Mode::Disable, Mode::Prefer),
            Mode::Prefer => (Mode::Prefer, Mode::Disable),
            _ => return self.attempt(mode, listener).await,
        };
        let is_barred = |error: &Error| {
            fault::code(error) == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        };
        match self.attempt(first, listener).await {
            Err(error) if is_barred(&error) || fault::tls_error(&error).is_some() => {
                let retried = self.attempt(second, listener).await;
                retried.map_err(|again| if is_barred(&again) { error } else { again })
            }
            opened => opened,
        }
    }

    async fn attempt(&self, mode: Mode, listener: &Listener) -> Result<Link> {
        let mut socket = Socket::open(self.endpoint, self.address).await?;
        let (traffic, local_port) = (socket.traffic.clone(), socket.local_port);
        let (mut config, mut carrier) = (self.address.login.clone(), JoinSet::new());
        let password = self.fill_in_password(&mut config);
        // The driver's error has no kind to ask for, but little else can stop a login on this side.
        let explain = |error: tokio_postgres::Error| match (Error::from(error), password) {
            (error, Err(why))
                if fault::code(&error).is_none() && Fault::of(&error) == Fault::Other =>
            {
                error.context(why).context(Obstacle::NoPassword)
            }
            (error, _) => error,
        };
        let client = if agree_on_tls(&mut socket, mode).await? {
            let mut connector =
                tls::connector(&self.address.security, mode).context(Obstacle::TlsFiles)?;
            let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, &self.host.name)?;
            config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
            carry(config.connect_raw(socket, tls).await.map_err(explain)?, listener, &mut carrier)?
        } else {
            config.ssl_mode(SslMode::Disable);
            carry(
                config.connect_raw(socket, NoTls).await.map_err(explain)?,
                listener,
                &mut carrier,
            )?
        };
        Ok(Link { client, traffic, local_port, _carrier: carrier })
    }

    /// An error says why there is none, which matters only if the server asks for one.
    fn fill_in_password(&self, config: &mut Config) -> Result<(), String> {
        if config.get_password().is_none() {
            let file = self.address.passfile.as_ref().ok_or("there is no ~/.pgpass")?;
            let (host, port) = (self.host.name_in_passfile(), self.host.port.to_string());
            let [database, user] =
                [config.get_dbname(), config.get_user()].map(Option::unwrap_or_default);
            let found = passfile::look_up(file, [host, &port, database, user]);
            config.password(found.map_err(|why| format!("{why:#}"))?);
        }
        Ok(())
    }
}

async fn agree_on_tls(socket: &mut Socket, mode: Mode) -> Result<bool> {
    if mode == Mode::Disable {
        return Ok(false);
    }
    socket.write_all(&TLS_REQUEST).await?;
    match socket.read_u8().await? {
        b'S' => Ok(true),
        b'N' if mode == Mode::Prefer => Ok(false),
        b'N' => bail!(Obstacle::NoTls),
        _ => bail!(Obstacle::Garbled),
    }
}

fn carry<T: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    (client, mut messages): (Client, Connection<Socket, T>),
    listener: &Listener,
    carrier: &mut JoinSet<()>,
) -> Result<Client> {
    check_version(messages.parameter("server_version").unwrap_or_default())?;
    let listener = listener.clone();
    carrier.spawn(async move {
        let notify = || listener.iter().for_each(|listener| listener.notify_one());
        while let Some(Ok(message)) = poll_fn(|cx| messages.poll_message(cx)).await {
            if matches!(message, AsyncMessage::Notification(_)) {
                notify();
            }
        }
        notify();
    });
    Ok(client)
}

impl Link {
    /// The first row of an answer, as text. It leaves nothing behind in a session that is pooled.
    pub async fn ask<const N: usize>(&self, sql: &str) -> Result<[String; N]> {
        let row =
            self.client.simple_query(sql).await?.into_iter().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(row),
                _ => None,
            });
        let row = row.context("the server has answered with no row")?;
        Ok(std::array::from_fn(|index| {
            row.try_get(index).ok().flatten().unwrap_or_default().to_owned()
        }))
    }
}

fn check_version(version: &str) -> Result<()> {
    const OLDEST_SERVER: u32 = 14;

    let major = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    ensure!(
        major.parse().is_ok_and(|major: u32| major >= OLDEST_SERVER),
        "its server has the version `{version}`, and stepwell needs PostgreSQL {OLDEST_SERVER} or later"
    );
    Ok(())
}
