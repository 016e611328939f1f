//! A grant's `oauth`: where its tokens come from.

use serde::{Deserialize, Serialize};
use url::Url;

use super::http::{parse_grant_url, wildcard_of};
use super::secret_text::SecretText;
use crate::base::Digest;
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;
use crate::words;

/// A client of an OAuth server. Without a `refresh_token`, its own credentials get it tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OAuth {
    pub token_url: String,
    /// Where a person gives their consent.
    pub auth_url: Option<String>,
    pub client_id: SecretText,
    pub client_secret: Option<SecretText>,
    pub client_auth: ClientAuth,
    pub scopes: Vec<String>,
    /// More that the server wants to be told, such as an `audience`.
    pub params: Vec<(String, String)>,
    /// The name of the secret that holds it.
    pub refresh_token: Option<String>,
}

words! {
    /// Where a client's credentials go in a request for a token.
    ClientAuth {
        Basic = "basic",
        Body = "body",
    }
}

impl OAuth {
    const KEYS: [&str; 8] = [
        "token-url",
        "auth-url",
        "client-id",
        "client-secret",
        "client-auth",
        "scopes",
        "params",
        "refresh-token",
    ];

    pub(super) fn read(node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
        let table = node.table()?;
        table.allow("`oauth`", &Self::KEYS)?;
        let plain = |node: &Node<'_>| {
            let text = SecretText::read(node, vars)?.plain();
            text.ok_or_else(|| node.flaw(format!("`{}` cannot hold a secret", node.key)))
        };
        let url = |node: &Node<'_>| {
            plain(node).and_then(|text| {
                check_url(&text).map_err(|why| node.flaw(format!("`{text}` {why}")))
            })
        };
        let client_auth = |node: &Node<'_>| {
            node.string()?
                .parse()
                .map_err(|help| node.flaw(format!("`client-auth` cannot be this; {help}")))
        };
        let param = |node: &Node<'_>| Ok((node.key.to_owned(), plain(node)?));
        let mut oauth = Self {
            token_url: url(&table.require("token-url", "\"https://id.example/token\"")?)?,
            auth_url: table.optional("auth-url", url)?,
            client_id: SecretText::read(&table.require("client-id", "\"ID\"")?, vars)?,
            client_secret: read_secret(&table, "client-secret", vars)?,
            client_auth: table.optional("client-auth", client_auth)?.unwrap_or(ClientAuth::Basic),
            scopes: table.optional("scopes", |node| node.list(plain))?.unwrap_or_default(),
            params: table.section("params")?.iter().map(param).collect::<Result<_, _>>()?,
            refresh_token: read_secret(&table, "refresh-token", vars)?
                .and_then(|text| text.secrets().next().map(str::to_owned)),
        };
        if oauth.auth_url.is_some() && oauth.refresh_token.is_none() {
            oauth.refresh_token = Some(format!("OAUTH_{}", oauth.consent().short().to_uppercase()));
        }
        if oauth.client_secret.is_none() && oauth.refresh_token.is_none() {
            return Err(node.flaw(
                "`oauth` needs a `client-secret`, or else an `auth-url` for `stepwell login`",
            ));
        }
        Ok(oauth)
    }

    /// The same for all grants that one consent is good for.
    fn consent(&self) -> Digest {
        let client = self.client_id.to_string();
        let params = self.params.iter().flat_map(|(key, value)| [key, value]);
        let parts = [&self.token_url, &client].into_iter().chain(&self.scopes).chain(params);
        Digest::of_parts(parts.map(String::as_bytes))
    }

    /// The names of the secrets that it uses.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let texts = [&self.client_id].into_iter().chain(&self.client_secret);
        texts.flat_map(SecretText::secrets).chain(self.refresh_token.as_deref())
    }
}

/// A plan is stored with each run, so it must not hold the value itself.
fn read_secret(table: &Table<'_>, key: &str, vars: &Vars) -> Result<Option<SecretText>, Flaw> {
    table.optional(key, |node| match SecretText::read(node, vars)? {
        text if text.fill(|_| Ok::<_, Flaw>(String::new()))?.is_empty()
            && text.secrets().count() == 1 =>
        {
            Ok(text)
        }
        _ => Err(node.flaw(format!("a plan is stored, so write `{key}` as \"${{secret.NAME}}\""))),
    })
}

fn check_url(text: &str) -> Result<String, String> {
    let url: Url = parse_grant_url(text)?;
    match wildcard_of(&url) {
        Some(_) => Err("has a wildcard; name the host".to_owned()),
        None => Ok(url.into()),
    }
}
