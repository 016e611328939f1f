//! The API's named tokens, by the hashes of their secrets.

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::run::Act;

use super::Store;
use super::acts::put_act;
use super::db::params;
use super::tx::Tx;
use super::value::{FromRow, Row};
use crate::token::Token;

impl FromRow for Token {
    fn from_row(row: &dyn Row) -> Result<Self> {
        let plans: Option<String> = row.get("plans")?;
        Ok(Self {
            name: row.get("name")?,
            role: row.get("role")?,
            plans: plans.as_deref().map(serde_json::from_str).transpose()?,
            created_at: row.get("created_at")?,
            expires_at: row.get("expires_at")?,
        })
    }
}

impl Store {
    /// All tokens, by name.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.enter().await.read(|db| db.all("SELECT * FROM tokens ORDER BY name", params![])).await
    }

    pub async fn token(&self, hash: Digest) -> Result<Option<Token>> {
        let sql = "SELECT * FROM tokens WHERE hash = $1";
        self.enter().await.read(move |db| db.optional(sql, params![hash])).await
    }

    /// Gives `false` if its name is taken.
    pub async fn add_token(&self, token: Token, hash: Digest, act: Act) -> Result<bool> {
        let add = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            let Token { name, role, plans, created_at, expires_at } = &token;
            let plans = plans.as_ref().map(serde_json::to_string).transpose()?;
            let sql = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
            match db.execute(sql, params![name, hash, role, plans, created_at, expires_at])? {
                0 => Ok(false),
                _ => put_act(db, None, &act).map(|()| true),
            }
        };
        self.enter().await.writer.write(add).await
    }

    pub async fn remove_token(&self, name: String, act: Act) -> Result<()> {
        let remove = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            db.execute("DELETE FROM tokens WHERE name = $1", params![name])?;
            put_act(db, None, &act)
        };
        self.enter().await.writer.write(remove).await
    }
}
