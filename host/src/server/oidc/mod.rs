//! Sign-in through an OpenID Connect provider, whose JWTs are then taken as tokens.

mod provider;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use serde_json::Value;
use stepwell_engine::operator::Role;
use stepwell_rules::base::{Timestamp, names};

pub use self::provider::Code;
use self::provider::Provider;
use super::error::ApiError;

#[derive(Args)]
#[command(next_help_heading = "Sign-in")]
pub struct OidcArgs {
    /// Sign people in with this OpenID Connect provider, and take its JWTs as tokens
    #[arg(long, value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// What the provider knows this server by; a secret goes in $STEPWELL_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Also take the JWTs that are made out to this audience
    #[arg(long, value_name = "AUDIENCE", requires = "oidc_issuer")]
    oidc_audience: Vec<String>,
    /// What the console asks the provider for
    #[arg(
        long,
        value_name = "SCOPES",
        default_value = "openid email profile",
        requires = "oidc_issuer"
    )]
    oidc_scope: String,
    /// The claim that has a person's name, for the history and `approvers`
    #[arg(long, value_name = "CLAIM", default_value = "email", requires = "oidc_issuer")]
    oidc_name_claim: String,
    /// The claim that has their roles or groups, like groups or realm_access.roles
    #[arg(long, value_name = "CLAIM", default_value = "roles", requires = "oidc_issuer")]
    oidc_role_claim: String,
    /// Give a role to those with this value in that claim [default: each role for its own name]
    #[arg(long, value_name = "VALUE=ROLE", value_parser = parse_mapping, requires = "oidc_issuer")]
    oidc_role: Vec<(String, Role)>,
}

/// A group of a directory may have `=` in its name.
fn parse_mapping(text: &str) -> Result<(String, Role), String> {
    let (value, role) = text.rsplit_once('=').ok_or("write it like on-call=operator")?;
    Ok((value.to_owned(), role.parse()?))
}

pub struct Oidc {
    pub provider: Arc<Provider>,
    pub scope: String,
    audiences: Vec<String>,
    name_claim: String,
    role_claim: String,
    roles: Vec<(String, Role)>,
}

/// Someone whom the provider vouches for.
pub struct Person {
    pub name: String,
    /// What the provider knows them by, which never changes.
    pub subject: String,
    /// At least one.
    pub roles: Vec<Role>,
    pub expires_at: Timestamp,
}

impl Oidc {
    pub fn start(args: OidcArgs) -> Result<Option<Self>> {
        let Some((issuer, client_id)) = args.oidc_issuer.zip(args.oidc_client_id) else {
            return Ok(None);
        };
        let own_names = || Role::ALL.iter().map(|&role| (role.to_string(), role)).collect();
        Ok(Some(Self {
            audiences: [client_id.clone()].into_iter().chain(args.oidc_audience).collect(),
            provider: Provider::start(&issuer, client_id)?,
            scope: args.oidc_scope,
            name_claim: args.oidc_name_claim,
            role_claim: args.oidc_role_claim,
            roles: if args.oidc_role.is_empty() { own_names() } else { args.oidc_role },
        }))
    }

    /// The holder of a JWT with this `header`, who may still have to be refused for its expiry.
    pub async fn person(&self, jwt: &str, header: Header) -> Result<Person, ApiError> {
        let claims = self.verified_claims(jwt, header).await?;
        let text = |name: &str| claim(&claims, name).and_then(Value::as_str);
        let subject = text("sub").unwrap_or_default();
        // Some providers let anyone type any address.
        let is_unverified = self.name_claim == "email"
            && claims.get("email_verified").is_some_and(|is| is != true && is != "true");
        let name = text(&self.name_claim).filter(|_| !is_unverified).unwrap_or(subject);
        names::check_label(name).map_err(|why| refused(&format!("has no usable name: {why}")))?;

        let held = claim(&claims, &self.role_claim).unwrap_or(&Value::Null);
        let held = held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice);
        let has = |role| {
            self.roles.iter().any(|it| it.1 == role && held.iter().any(|value| *value == it.0))
        };
        let roles: Vec<_> = Role::ALL.into_iter().filter(|&role| has(role)).collect();
        if roles.is_empty() {
            return Err(ApiError::forbidden(format!(
                "{name} has no role here; none of the values in the claim `{}` gives one, so ask for access or check --oidc-role",
                self.role_claim
            )));
        }
        let expires_at =
            Timestamp(0) + Duration::from_secs(claims["exp"].as_f64().unwrap_or(0.0) as u64);
        Ok(Person { name: name.to_owned(), subject: subject.to_owned(), roles, expires_at })
    }

    async fn verified_claims(&self, jwt: &str, header: Header) -> Result<Value, ApiError> {
        // A public key must never serve as a shared secret.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(refused(
                "is signed with a shared secret; have the provider use RS256 or ES256",
            ));
        }
        let published = self.provider.with_key(header.kid.as_deref()).await?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&published.endpoints.issuer]);
        validation.set_audience(&self.audiences);
        validation.validate_nbf = true;

        let mut error = ErrorKind::InvalidSignature;
        let keys = published.keys_for(header.kid.as_deref()).flat_map(DecodingKey::from_jwk);
        for key in keys.filter(|key| key.family() == header.alg.family()) {
            match jsonwebtoken::decode(jwt, &key, &validation) {
                Ok(token) => return Ok(token.claims),
                Err(other) if *other.kind() != ErrorKind::InvalidSignature => {
                    error = other.into_kind()
                }
                Err(_) => {}
            }
        }
        Err(refused(&match error {
            ErrorKind::ExpiredSignature => return Err(expired()),
            ErrorKind::InvalidSignature => {
                "is not signed with a key of the provider; sign in again".to_owned()
            }
            ErrorKind::InvalidAudience => {
                format!(
                    "is for another audience; ask for one for `{}`",
                    self.audiences.join("` or `")
                )
            }
            ErrorKind::InvalidIssuer => {
                format!("is from another issuer than {}", published.endpoints.issuer)
            }
            ErrorKind::ImmatureSignature => "is not valid yet; check the clocks".to_owned(),
            ErrorKind::MissingRequiredClaim(name) => format!("has no claim `{name}`"),
            _ => "is malformed; sign in again".to_owned(),
        }))
    }
}

/// A name with dots is a path, unless a claim has that whole name, as one that is a URL does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, key| value.get(key)))
}

pub fn expired() -> ApiError {
    refused("has expired; sign in again")
}

fn refused(why: &str) -> ApiError {
    ApiError::unauthorized(format!("the token {why}"))
}
