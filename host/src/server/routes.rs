//! Every route. The router and the OpenAPI document are both made from this table.

use axum::Router;
use axum::handler::Handler;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{self, MethodRouter};
use http::{Method, StatusCode, Uri};

use super::api::{about, audit, lanes, resume, runs, steer, stop};
use super::failure::Failure;
use super::{Shared, access, acts, console, events, metrics, openapi};

const SELECTORS: &str = "all status plan paused_by";

#[rustfmt::skip]
pub fn table() -> Vec<Route> {
    vec![
        get("/healthz", about::health).open().gives("Health").is("health", "Says whether the server takes work"),
        get("/metrics", metrics::scrape).gives("text/plain").is("metrics", "Gives metrics for Prometheus"),
        get("/api/openapi.json", openapi::document).gives("Document").is("openapi", "Gives this document"),
        get("/api/session", about::session).gives("Session").is("session", "Says what the token may do"),
        get("/api/plans", about::plans).gives("[Name]").is("listPlans", "Lists the plans that can be started"),
        get("/api/workers", about::workers).gives("[Worker]").is("listWorkers", "Lists the workers, with their runs"),
        get("/api/events", events::stream).gives(events::CONTENT_TYPE).is("events", "Streams `run` and `reset` events"),

        get("/api/runs", runs::list).query("status plan paused_by needs_person before limit").gives("[Summary]").is("listRuns", "Lists runs, newest first"),
        post("/api/runs", runs::start).takes("Start").creates().gives("Run").is("startRun", "Starts a run, or finds it by its name"),
        get("/api/runs/{run}", runs::show).query("full").gives("Run").is("showRun", "Shows a run"),
        get("/api/runs/{run}/logs", runs::logs).query("after limit").gives("[LogLine]").is("listLogs", "Lists what a run's steps logged, oldest first"),
        get("/api/runs/{run}/timeline", runs::timeline).gives("Timeline").is("showTimeline", "Lays out a run's latest rounds and effects in time"),

        post("/api/runs/{run}/pause", stop::pause).takes("Stop").gives("Run").is("pauseRun", "Stops a run so that it can be resumed"),
        post("/api/runs/{run}/cancel", stop::cancel).takes("Stop").gives("Run").is("cancelRun", "Stops a run for good"),
        post("/api/runs/{run}/resume", resume::one).takes("Resume").gives("ResumedRun").is("resumeRun", "Leaves a stopped run for any worker"),
        post("/api/pause", stop::pause_selected).query(SELECTORS).takes("Stop").gives("[Summary]").is("pauseRuns", "Pauses the selected runs"),
        post("/api/cancel", stop::cancel_selected).query(SELECTORS).takes("Stop").gives("[Summary]").is("cancelRuns", "Cancels the selected runs"),
        post("/api/resume", resume::selected).query(SELECTORS).takes("Resume").gives("[Summary]").is("resumeRuns", "Resumes the selected runs"),

        post("/api/runs/{run}/approve", steer::approve).takes("Decision").gives("Run").is("approveStep", "Lets a step go on that waits for approval"),
        post("/api/runs/{run}/deny", steer::deny).takes("Decision").gives("Run").is("denyStep", "Fails a step that waits for approval"),
        post("/api/runs/{run}/skip", steer::skip).takes("Skip").gives("Run").is("skipStep", "Drops a step that is not executing"),
        post("/api/runs/{run}/resolve", steer::resolve).takes("Resolve").gives("Run").is("resolveEffect", "Says what became of an effect in doubt"),
        post("/api/runs/{run}/signal", steer::signal).takes("Signal").gives("Run").is("signalRun", "Queues a signal"),
        get("/api/runs/{run}/undo", steer::preview_undo).gives("RunWithUndo").is("previewUndo", "Lists what an undo would do"),
        post("/api/runs/{run}/undo", steer::undo).takes("Undo").gives("RunWithUndo").is("undoRun", "Leaves a final run's undo for any worker"),

        get("/api/lanes", lanes::list).gives("[Lane]").is("listLanes", "Lists lanes, those in use first"),
        post("/api/lanes/pause", lanes::pause).takes("LanePauseOrder").gives("DrainedLane").is("pauseLane", "Holds a lane, and drains it"),
        post("/api/lanes/resume", lanes::resume).takes("LaneResumeOrder").gives("Lane").is("resumeLane", "Lifts a lane's pause"),
        post("/api/lanes/limit", lanes::limit).takes("LaneLimitOrder").gives("Lane").is("limitLane", "Limits a lane's rounds in flight"),

        get("/api/effects", audit::effects).query("run plan lane since writes offset limit").gives("[ListedEffect]").is("listEffects", "Lists what was sent, newest first"),
        get("/api/history", audit::history).query("run offset limit").gives("[ListedAct]").is("listHistory", "Lists who did what, newest first"),
    ]
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    handler: MethodRouter<Shared>,
    /// Whether it needs no token.
    pub is_open: bool,
    pub about: About,
}

/// What the document says about a route. The names are those in `openapi.json`.
#[derive(Default)]
pub struct About {
    pub id: &'static str,
    pub summary: &'static str,
    /// The names of its query's parameters, with spaces between them.
    pub query: &'static str,
    pub body: Option<&'static str>,
    /// A schema, `[Schema]` for an array, or a media type.
    pub answer: &'static str,
    pub may_create: bool,
}

fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Shared>) -> Route {
    Route::new(Method::GET, path, routing::get(handler))
}

fn post<T: 'static>(path: &'static str, handler: impl Handler<T, Shared>) -> Route {
    Route::new(Method::POST, path, routing::post(handler))
}

impl Route {
    fn new(method: Method, path: &'static str, handler: MethodRouter<Shared>) -> Self {
        Self { method, path, handler, is_open: false, about: About::default() }
    }

    fn open(self) -> Self {
        Self { is_open: true, ..self }
    }

    fn query(self, query: &'static str) -> Self {
        Self { about: About { query, ..self.about }, ..self }
    }

    fn takes(self, body: &'static str) -> Self {
        Self { about: About { body: Some(body), ..self.about }, ..self }
    }

    fn creates(self) -> Self {
        Self { about: About { may_create: true, ..self.about }, ..self }
    }

    fn gives(self, answer: &'static str) -> Self {
        Self { about: About { answer, ..self.about }, ..self }
    }

    fn is(self, id: &'static str, summary: &'static str) -> Self {
        Self { about: About { id, summary, ..self.about }, ..self }
    }
}

/// The guard covers all that is not marked open, even paths that lead nowhere.
pub fn router(shared: Shared) -> Router {
    let (open, guarded): (Vec<_>, Vec<_>) = table().into_iter().partition(|route| route.is_open);
    let add = |router: Router<Shared>, route: Route| router.route(route.path, route.handler);
    let open = open.into_iter().fold(console::router(), add);
    let guarded = guarded.into_iter().fold(Router::new(), add);
    guarded
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn_with_state(shared.clone(), acts::detach))
        .layer(from_fn_with_state(shared.clone(), access::guard))
        .merge(open.method_not_allowed_fallback(no_method))
        .layer(map_response(console::confine))
        .with_state(shared)
}

async fn no_route(uri: Uri) -> Failure {
    let why = format!("there is no route {}; /api/openapi.json lists them", uri.path());
    Failure::new(StatusCode::NOT_FOUND, why)
}

async fn no_method(method: Method, uri: Uri) -> Failure {
    let why = format!("{} does not take {method}; see the `Allow` header", uri.path());
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, why)
}
