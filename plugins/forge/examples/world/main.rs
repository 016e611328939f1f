//! Serves a made-up forge and a stand-in for a model on loopback, for `triage.toml` to work on.

mod world;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};

const ADDRESS: &str = "127.0.0.1:8078";

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let answer = async |method: Method, uri: Uri, body: String| {
        if method == Method::POST && uri.path().starts_with("/repos/") {
            println!("{method} {uri} {}", body.escape_debug());
        }
        let (status, body) = world::answer(method.as_str(), &uri.to_string(), &body);
        (StatusCode::from_u16(status).unwrap_or_default(), body.to_string())
    };
    let listener = tokio::net::TcpListener::bind(ADDRESS).await?;
    println!("serving at http://{ADDRESS}, and printing each write to the forge");
    axum::serve(listener, Router::new().fallback(answer)).await
}
