//! `token`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use stepwell_rules::base::units::Span;
use stepwell_rules::base::{Digest, names};
use stepwell_rules::run::{Objection, Verb};

use super::Stepwell;
use super::start::random_seed;
use crate::token::{Role, Token};

impl Stepwell {
    /// Makes a token for `plans`, or for all if there are none. Also gives its secret, which cannot
    /// be had again.
    pub async fn add_token(
        &self,
        name: &str,
        role: Role,
        mut plans: Vec<String>,
        lasts: Option<Duration>,
    ) -> Result<(Token, String)> {
        names::check_person(name).map_err(Objection::Invalid)?;
        plans.iter().try_for_each(|plan| names::check_label(plan)).map_err(Objection::Invalid)?;
        plans.sort();
        plans.dedup();
        let mut details = format!("add {name} --role {role}");
        details.extend(plans.iter().map(|plan| format!(" --plan {plan}")));
        details.extend(lasts.map(|span| format!(" --expires {}", Span(span))));
        let act = self.act(Verb::Token, &details);
        let token = Token {
            name: name.to_owned(),
            role,
            plans: Some(plans).filter(|plans| !plans.is_empty()),
            created_at: act.at,
            expires_at: lasts.map(|span| act.at + span),
        };
        let secret = format!("{}{}", Token::PREFIX, random_seed()?);
        ensure!(
            self.store.add_token(token.clone(), Digest::of(&secret), act).await?,
            Objection::Forbidden(format!(
                "there is a token `{name}` already; revoke it first, or choose another name"
            ))
        );
        Ok((token, secret))
    }

    /// All tokens by name, also those that have expired.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.store.tokens().await
    }

    /// The token whose secret has this hash, also if it has expired.
    pub async fn token(&self, hash: Digest) -> Result<Option<Token>> {
        self.store.token(hash).await
    }

    /// Removes a token, and gives it as it was.
    pub async fn revoke_token(&self, name: &str) -> Result<Token> {
        let tokens = self.tokens().await?;
        let Some(token) = tokens.iter().find(|token| token.name == name) else {
            let help = names::suggest(name, tokens.iter().map(|token| token.name.as_str()));
            bail!(Objection::Unknown(format!("there is no token `{name}`; {help}")));
        };
        let act = self.act(Verb::Token, &format!("revoke {name}"));
        self.store.remove_token(name.to_owned(), act).await.map(|()| token.clone())
    }
}
