//! OAuth's access tokens. They live in this process alone, which fetches each one once.

mod endpoint;
mod login;
mod saved;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::http::HttpGrant;
use stepwell_rules::effect::{ErrorCode, Refusal};
use stepwell_sandbox::clock;

use self::endpoint::{Endpoint, Issued};
pub use self::login::Login;
pub use self::saved::{refresh_token, save_secret};
use super::Unopened;
use super::http::Clients;
use crate::Settings;

/// A token is renewed this long before it expires, or else in the last quarter of its life.
const MARGIN: Duration = Duration::from_secs(30);
/// How often one call gets a new token.
const MOST_RENEWALS: u32 = 5;
/// How many tokens of each client are still struck from answers once they are replaced.
const REMEMBERED: usize = 4;

pub struct Tokens {
    settings: Arc<Settings>,
    clients: Arc<Clients>,
    /// By a hash of the grant's `oauth`.
    slots: Mutex<HashMap<Digest, Arc<Slot>>>,
}

/// The tokens of one client.
#[derive(Default)]
struct Slot {
    /// The latest first.
    tokens: Mutex<VecDeque<Arc<Token>>>,
    /// Held during a fetch. It has why the last one failed, and when.
    failure: tokio::sync::Mutex<Option<(Timestamp, Unopened)>>,
}

pub struct Token {
    issued: Issued,
    renew_at: Timestamp,
    was_accepted: AtomicBool,
    was_refused: AtomicBool,
}

impl Tokens {
    pub fn new(settings: Arc<Settings>, clients: Arc<Clients>) -> Self {
        Self { settings, clients, slots: Mutex::default() }
    }

    /// A token for the grant with this name, if it takes one.
    pub async fn get(&self, name: &str, grant: &HttpGrant) -> Result<Option<Arc<Token>>, Unopened> {
        let Some(oauth) = &grant.oauth else { return Ok(None) };
        let slot = self.slots.lock().entry(Digest::of(format!("{oauth:?}"))).or_default().clone();
        if let Some(token) = slot.current() {
            return Ok(Some(token));
        }
        let endpoint =
            Endpoint::new(name, grant, oauth, self.settings.clone(), self.clients.clone());
        // A task of its own, since a pause must not drop an answer that has a new refresh token.
        match tokio::spawn(async move { slot.renew(&endpoint).await }).await {
            Ok(token) => token.map(Some),
            Err(error) => {
                Err(Unopened::Refused(Refusal::new(ErrorCode::Failed, error.to_string())))
            }
        }
    }

    /// All tokens that a target may show.
    pub fn known(&self) -> Vec<String> {
        let mut known = Vec::new();
        for slot in self.slots.lock().values() {
            for Token { issued, .. } in slot.tokens.lock().iter().map(|token| &**token) {
                known.extend([&issued.access].into_iter().chain(&issued.refresh).cloned());
            }
        }
        known
    }
}

impl Slot {
    fn current(&self) -> Option<Arc<Token>> {
        let is_good =
            |token: &&Arc<Token>| !token.was_refused.load(Relaxed) && clock::now() < token.renew_at;
        self.tokens.lock().front().filter(is_good).cloned()
    }

    /// All who wait while one fetches get what comes of that.
    async fn renew(&self, endpoint: &Endpoint) -> Result<Arc<Token>, Unopened> {
        let (asked_at, latest) = (clock::steady(), self.tokens.lock().front().cloned());
        let mut failure = self.failure.lock().await;
        let newest = self.tokens.lock().front().cloned();
        let is_new =
            |newest: &Arc<Token>| !latest.as_ref().is_some_and(|it| Arc::ptr_eq(it, newest));
        if let Some(token) = self.current().or(newest.clone().filter(is_new)) {
            return Ok(token);
        }
        if let Some((_, why)) = failure.as_ref().filter(|(at, _)| *at >= asked_at) {
            return Err(why.clone());
        }
        let (began, rotated) = (clock::now(), newest.and_then(|it| it.issued.refresh.clone()));
        let issued = endpoint
            .fetch(rotated)
            .await
            .inspect_err(|why| *failure = Some((clock::steady(), why.clone())))?;
        let renew_at =
            issued.lifetime.map_or(Timestamp::LAST, |life| began + (life - MARGIN.min(life / 4)));
        let token = Arc::new(Token {
            issued,
            renew_at,
            was_accepted: false.into(),
            was_refused: false.into(),
        });
        let mut tokens = self.tokens.lock();
        tokens.truncate(REMEMBERED);
        tokens.push_front(token.clone());
        Ok(token)
    }
}

impl Token {
    pub fn value(&self) -> &str {
        &self.issued.access
    }

    pub fn note_answer(&self, is_unauthorized: bool) {
        if is_unauthorized { &self.was_refused } else { &self.was_accepted }.store(true, Relaxed);
    }

    /// A 401 for a new token that nothing has accepted is the target's answer, and no expiry.
    pub fn is_worth_renewing(&self, renewals: u32) -> bool {
        renewals == 0 || (renewals < MOST_RENEWALS && self.was_accepted.load(Relaxed))
    }
}
