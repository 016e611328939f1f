//! The console's files, which are built into the binary. They hold no data, and need no token.

use axum::Router;
use axum::response::Response;
use axum::routing::get;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, HeaderValue};

/// With trusted types required and none allowed, no script can turn a plugin's text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const CONFINEMENT: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (CACHE_CONTROL, "no-store"),
];

/// The path, the media type and the text of each file.
macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)+) => {
        &[$($((concat!("/console/", $name), $media_type, include_str!(concat!("console/", $name))),)+)+]
    };
}

static FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml":
        "icon.svg";
    "text/css; charset=utf-8":
        "console.css", "timeline.css", "views.css";
    "text/javascript; charset=utf-8":
        "acts.js", "address.js", "api.js", "approvals.js", "bulk.js", "dialog.js", "dom.js",
        "doubts.js", "exchange.js", "filters.js", "format.js", "graph.js", "inbox.js",
        "lanes.js", "live.js", "main.js", "parts.js", "pause.js", "records.js",
        "resume.js", "run.js", "runs.js", "scale.js", "schedules.js", "session.js",
        "sign_in.js", "standing.js", "start.js", "store.js", "timeline.js",
        "transcript.js", "view.js";
};

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = ("/", "text/html; charset=utf-8", include_str!("console/index.html"));
    FILES.iter().copied().chain([page]).fold(Router::new(), |router, (path, media_type, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}

/// Every answer gets these headers, since a browser can be led to any route.
pub async fn confine(mut response: Response) -> Response {
    let headers = CONFINEMENT.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
