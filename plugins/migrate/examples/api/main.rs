//! Serves a made-up database on loopback, for `migrate.toml` to work on.

mod database;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use tokio::sync::Mutex;

use self::database::Database;

const ADDRESS: &str = "127.0.0.1:8077";

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let database = Arc::new(Mutex::new(Database::default()));
    let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok());
        let (status, body) =
            database.lock().await.answer(method.as_str(), &uri.to_string(), key, &body);
        (StatusCode::from_u16(status).unwrap_or_default(), body.to_string())
    };
    let listener = tokio::net::TcpListener::bind(ADDRESS).await?;
    println!("serving {} rows at http://{ADDRESS}", database::OLD_ROWS);
    axum::serve(listener, Router::new().fallback(answer)).await
}
