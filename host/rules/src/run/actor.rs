//! Who acts, as the history writes it: `NAME@PLACE`.

use std::fmt;
use std::net::IpAddr;

use super::Objection;

/// Who acts, by what vouches for their name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor<'a> {
    /// The holder of a named token.
    Token(&'a str, IpAddr),
    /// Someone whom the provider of sign-in vouches for.
    Person(&'a str, IpAddr),
    /// Anyone with the server's own token. The name is their own word.
    Shared(&'a str, IpAddr),
    /// `USER@HOST` for a command, or what a program with the library has chosen.
    Local(&'a str),
}

impl<'a> Actor<'a> {
    /// The place comes last, so no name can pass for another kind of actor.
    pub fn parse(text: &'a str) -> Self {
        let remote = || {
            let (name, place) = text.rsplit_once('@')?;
            match place.split_once(':')? {
                ("token", address) => Some(Self::Token(name, address.parse().ok()?)),
                ("oidc", address) => Some(Self::Person(name, address.parse().ok()?)),
                ("api", address) => Some(Self::Shared(name, address.parse().ok()?)),
                _ => None,
            }
        };
        remote().unwrap_or(Self::Local(text))
    }

    /// Whether this actor may approve the step at `path`. `approvers` are those that the plan
    /// names, if any, and `caller` is the MCP client whose call the run is.
    pub fn may_approve(
        self,
        path: &str,
        approvers: &[String],
        caller: Option<Actor<'_>>,
    ) -> Result<(), Objection> {
        let is_own_call = match (self, caller) {
            (
                Self::Token(name, _) | Self::Person(name, _),
                Some(Actor::Token(caller, _) | Actor::Person(caller, _)),
            ) => name == caller,
            (Self::Shared(..), Some(Actor::Shared(..))) => true,
            _ => false,
        };
        if is_own_call {
            return Err(Objection::NotAllowed(
                "the token that has made a call cannot approve it; use another token, or `stepwell approve`"
                    .to_owned(),
            ));
        }
        let (name, who) = match self {
            Self::Token(name, _) => (Some(name), format!("the token `{name}`")),
            Self::Person(name, _) => (Some(name), format!("`{name}`")),
            Self::Shared(..) => (None, "a token without a name".to_owned()),
            Self::Local(text) => {
                let user = text.rsplit_once('@').map_or(text, |(user, _)| user);
                (Some(user), format!("the user `{user}`"))
            }
        };
        if approvers.is_empty() || approvers.iter().any(|approver| Some(&**approver) == name) {
            return Ok(());
        }
        Err(Objection::NotAllowed(format!(
            "step {path} can be approved or skipped only by {}, and this is {who}",
            approvers.join(" or ")
        )))
    }
}

impl fmt::Display for Actor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(name, address) => write!(f, "{name}@token:{address}"),
            Self::Person(name, address) => write!(f, "{name}@oidc:{address}"),
            Self::Shared(name, address) => write!(f, "{name}@api:{address}"),
            Self::Local(text) => f.write_str(text),
        }
    }
}
