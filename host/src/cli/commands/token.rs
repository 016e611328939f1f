//! `stepwell token`.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;
use stepwell_engine::operator::{Role, Token};
use stepwell_rules::base::units;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::{out, render};

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it once
    #[command(after_help = "Example: stepwell token add ci --role starter --plan release")]
    Add {
        /// What the history and `approvers` call its holder
        name: String,
        /// One of viewer, starter, approver and operator
        #[arg(long)]
        role: Role,
        /// Let it reach only the plan with this name; may be repeated [default: all plans]
        #[arg(long = "plan", value_name = "NAME")]
        plans: Vec<String>,
        /// How long it works, like 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = units::duration)]
        expires: Option<Duration>,
        #[command(flatten)]
        why: Why,
    },
    /// List the tokens, without their secrets
    #[command(after_help = "Example: stepwell token list --json")]
    List,
    /// Make a token stop working, on every server
    #[command(after_help = "Example: stepwell token revoke ci --reason leaked")]
    Revoke {
        /// The token's name
        name: String,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Serialize)]
struct Added {
    token: String,
    #[serde(flatten)]
    terms: Token,
}

impl TokenCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Add { name, role, plans, expires, why } => {
                let stepwell = context.open_or_create(Some(&why)).await?;
                let (terms, token) = stepwell.add_token(&name, role, plans, expires).await?;
                out::note(format_args!("added the token {name}; it is not shown again"));
                if context.json { out::json(&Added { token, terms }) } else { out::result(token) }?;
                Ok(Exit::Ok)
            }
            Self::List => {
                let tokens = context.open_or_empty().await?.tokens().await?;
                context.print_latest(&tokens, usize::MAX, render::tokens)
            }
            Self::Revoke { name, why } => {
                let token = context.open_to_act(&why).await?.revoke_token(&name).await?;
                context.print(format!("revoked the token {name}"), &token).map(|()| Exit::Ok)
            }
        }
    }
}
