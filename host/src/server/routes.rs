//! Every route, and who may call it. The router and the OpenAPI document are both made from this table.

use axum::handler::Handler;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{self, MethodRouter};
use axum::{Json, Router};
use http::{Method, StatusCode, Uri};
use serde_json::{Map, Value, json};

use super::api::{
    about, audit, lanes, once, resolve, resume, runs, schedules, search, sign_in, steer, stop, wait,
};
use super::app::Shared;
use super::describe::{Schemas, Signature};
use super::error::ApiError;
use super::permission::Permission::{self, Approve, Look, Operate, Start};
use super::permission::{Requirement, require};
use super::{access, acts, console, events, gateway};

#[rustfmt::skip]
fn table() -> Vec<Route> {
    vec![
        get("/healthz", about::health).open().is("health", "Says whether the server takes work"),
        get("/metrics", about::metrics).needs(Look).of_all_plans().gives_text("text/plain").is("metrics", "Gives metrics for Prometheus"),
        get("/api/openapi.json", document).needs(Look).is("openapi", "Gives this document"),
        get("/api/sign-in", sign_in::offer).open().is("showSignIn", "Says where people sign in"),
        post("/api/sign-in", sign_in::finish).open().is("signIn", "Exchanges the provider's code for a token"),
        get("/api/session", about::session).needs(Look).is("session", "Says what the token may do"),
        get("/api/plans", about::plans).needs(Look).is("listPlans", "Lists the plans that can be started"),
        get("/api/workers", about::workers).needs(Look).of_all_plans().is("listWorkers", "Lists the workers, with their runs"),
        get("/api/events", about::events).needs(Look).gives_text(events::CONTENT_TYPE).is("events", "Streams `run` and `reset` events"),

        get("/api/runs", search::list).needs(Look).is("listRuns", "Lists runs, newest first"),
        get("/api/count", search::count).needs(Look).is("countRuns", "Counts runs, in all and by plan"),
        get("/api/inbox", search::inbox).needs(Look).is("listInbox", "Lists the runs that need a person, with the steps and writes that do"),
        post("/api/runs", runs::start).needs(Start).is("startRun", "Starts a run, or finds it by its name"),
        get("/api/runs/{run}", runs::show).needs(Look).is("showRun", "Shows a run"),
        get("/api/runs/{run}/wait", wait::wait).needs(Look).is("waitForRun", "Shows a run once it has stopped, or after a timeout"),
        get("/api/runs/{run}/output", runs::output).needs(Look).gives_any_json().is("showOutput", "Gives the output of a run that is done, however large"),
        get("/api/runs/{run}/logs", runs::logs).needs(Look).is("listLogs", "Lists what a run's steps logged, oldest first"),
        get("/api/runs/{run}/timeline", runs::timeline).needs(Look).is("showTimeline", "Lays out a run's latest rounds and effects in time"),
        get("/api/runs/{run}/graph", runs::graph).needs(Look).is("showGraph", "Gives up to 100 of a run's steps, with what each needs"),
        get("/api/runs/{run}/effect", runs::effect).needs(Look).is("showEffect", "Gives what one effect has sent, and what came back"),
        get("/api/runs/{run}/transcript", runs::transcript).needs(Look).is("showTranscript", "Gives the conversations of a run's agents"),

        post("/api/runs/{run}/pause", stop::pause).needs(Operate).is("pauseRun", "Stops a run so that it can be resumed"),
        post("/api/runs/{run}/cancel", stop::cancel).needs(Operate).is("cancelRun", "Stops a run for good"),
        post("/api/runs/{run}/resume", resume::one).needs(Operate).is("resumeRun", "Leaves a stopped run for any worker"),
        post("/api/pause", stop::pause_selected).needs(Operate).is("pauseRuns", "Pauses the selected runs"),
        post("/api/cancel", stop::cancel_selected).needs(Operate).is("cancelRuns", "Cancels the selected runs"),
        post("/api/resume", resume::selected).needs(Operate).is("resumeRuns", "Resumes the selected runs"),

        post("/api/runs/{run}/approve", steer::approve).needs(Approve).is("approveStep", "Lets a step or a write go on that waits for approval"),
        post("/api/runs/{run}/deny", steer::deny).needs(Approve).is("denyStep", "Fails a step or a write that waits for approval"),
        post("/api/runs/{run}/skip", steer::skip).needs(Operate).is("skipStep", "Drops a step that is not executing"),
        post("/api/runs/{run}/resolve", resolve::one).needs(Operate).is("resolveEffect", "Says what became of an effect in doubt"),
        post("/api/resolve", resolve::many).needs(Operate).is("resolveEffects", "Says what became of many writes in doubt"),
        post("/api/runs/{run}/signal", steer::signal).needs(Start).is("signalRun", "Queues a signal"),
        get("/api/runs/{run}/undo", steer::preview_undo).needs(Look).is("previewUndo", "Lists what an undo would do"),
        post("/api/runs/{run}/undo", steer::undo).needs(Operate).is("undoRun", "Leaves a final run's undo for any worker"),

        get("/api/lanes", lanes::list).needs(Look).of_all_plans().is("listLanes", "Lists lanes, those in use first"),
        post("/api/lanes/pause", lanes::pause).needs(Operate).of_all_plans().is("pauseLane", "Holds a lane, and drains it"),
        post("/api/lanes/resume", lanes::resume).needs(Operate).of_all_plans().is("resumeLane", "Lifts a lane's pause"),
        post("/api/lanes/limit", lanes::limit).needs(Operate).of_all_plans().is("limitLane", "Limits a lane's rounds in flight"),

        get("/api/schedules", schedules::list).needs(Look).is("listSchedules", "Lists schedules, with their next ticks"),
        post("/api/schedules", schedules::set).needs(Operate).is("setSchedule", "Creates a schedule, or replaces one"),
        post("/api/schedules/pause", schedules::pause).needs(Operate).is("pauseSchedule", "Lets no tick start a run"),
        post("/api/schedules/resume", schedules::resume).needs(Operate).is("resumeSchedule", "Goes on with the next tick"),
        post("/api/schedules/remove", schedules::remove).needs(Operate).is("removeSchedule", "Removes a schedule"),
        post("/api/schedules/run", schedules::run).needs(Operate).is("runSchedule", "Starts a run of a schedule now"),
        get("/api/once", once::list).needs(Look).is("listOnce", "Lists the values that `once` has taken, the latest first"),
        post("/api/once/forget", once::forget).needs(Operate).is("forgetOnce", "Frees a value, so that its step runs again"),
        get("/api/effects", audit::effects).needs(Look).is("listEffects", "Lists what was sent, newest first"),
        get("/api/history", audit::history).needs(Look).is("listHistory", "Lists who did what, newest first"),
    ]
}

struct Route {
    method: Method,
    path: &'static str,
    handler: MethodRouter<Shared>,
    /// `None` if it needs no token.
    requirement: Option<Requirement>,
    /// What the document says about it, besides what `describe` adds.
    operation: Value,
    describe: fn(&mut Value, &mut Schemas),
}

fn get<T: 'static, A, H: Handler<T, Shared> + Signature<A>>(
    path: &'static str,
    handler: H,
) -> Route {
    Route::new(Method::GET, path, routing::get(handler), H::describe)
}

fn post<T: 'static, A, H: Handler<T, Shared> + Signature<A>>(
    path: &'static str,
    handler: H,
) -> Route {
    Route::new(Method::POST, path, routing::post(handler), H::describe)
}

impl Route {
    fn new(
        method: Method,
        path: &'static str,
        handler: MethodRouter<Shared>,
        describe: fn(&mut Value, &mut Schemas),
    ) -> Self {
        Self {
            method,
            path,
            handler,
            requirement: Some(Requirement { permission: Operate, is_of_all_plans: false }),
            operation: json!({ "parameters": [] }),
            describe,
        }
    }

    fn open(mut self) -> Self {
        self.operation["security"] = json!([]);
        Self { requirement: None, ..self }
    }

    fn needs(self, permission: Permission) -> Self {
        Self { requirement: self.requirement.map(|it| Requirement { permission, ..it }), ..self }
    }

    fn of_all_plans(self) -> Self {
        let requirement = self.requirement.map(|it| Requirement { is_of_all_plans: true, ..it });
        Self { requirement, ..self }
    }

    fn gives_text(self, media_type: &str) -> Self {
        self.gives(media_type, &json!({ "type": "string" }))
    }

    fn gives_any_json(self) -> Self {
        self.gives("application/json", &json!({}))
    }

    fn gives(mut self, media_type: &str, schema: &Value) -> Self {
        let content = json!({ media_type: { "schema": schema } });
        self.operation["responses"]["200"] = json!({ "description": "Done", "content": content });
        self
    }

    fn is(mut self, id: &str, summary: &str) -> Self {
        self.operation["operationId"] = id.into();
        self.operation["summary"] = summary.into();
        self
    }
}

/// The OpenAPI document.
pub async fn document() -> Json<Map<String, Value>> {
    let (mut schemas, mut paths) = (Schemas::new(), json!({}));
    for Route { method, path, mut operation, describe, requirement, .. } in table() {
        if let Some(Requirement { permission, is_of_all_plans }) = requirement {
            operation["x-roles"] = json!(permission.roles());
            operation["x-all-plans"] = is_of_all_plans.into();
        }
        describe(&mut operation, &mut schemas);
        operation["responses"]["default"] = schemas.answer::<ApiError>("Why it was not done");
        paths[path][method.as_str().to_lowercase()] = operation;
    }
    let info = json!({
        "title": "Stepwell",
        "description": "The verbs and the JSON of the stepwell command. Answers may gain fields.",
        "version": env!("CARGO_PKG_VERSION"),
    });
    let components = json!({
        "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        "schemas": schemas.into_components(),
    });
    let parts = [
        ("openapi", json!("3.1.0")),
        ("info", info),
        ("security", json!([{ "token": [] }])),
        ("paths", paths),
        ("components", components),
    ];
    Json(parts.into_iter().map(|(name, part)| (name.to_owned(), part)).collect())
}

/// The guard covers all that is not marked open, even paths that lead nowhere.
pub fn router(shared: Shared) -> Router {
    let (open, guarded): (Vec<_>, Vec<_>) =
        table().into_iter().partition(|route| route.requirement.is_none());
    let add = |router: Router<Shared>, route: Route| match route.requirement {
        Some(requirement) => router.route(route.path, behind(requirement, route.handler)),
        None => router.route(route.path, route.handler),
    };
    let to_call = Requirement { permission: Start, is_of_all_plans: false };
    let open = open.into_iter().fold(console::router(), add);
    let guarded = guarded.into_iter().fold(Router::new(), add);
    guarded
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn_with_state(shared.acts.clone(), acts::detach))
        // It speaks MCP, which the document cannot describe, and must see its client leave.
        .route("/mcp/{plan}", behind(to_call, routing::post(gateway::post)).fallback(no_method))
        .layer(from_fn_with_state(shared.app.clone(), access::guard))
        .merge(
            open.method_not_allowed_fallback(no_method)
                .layer(from_fn_with_state(shared.acts.clone(), acts::receive_short)),
        )
        .layer(map_response(console::confine))
        .with_state(shared)
}

fn behind(requirement: Requirement, handler: MethodRouter<Shared>) -> MethodRouter<Shared> {
    handler.route_layer(from_fn_with_state(requirement, require))
}

async fn no_route(uri: Uri) -> ApiError {
    let why = format!("there is no route {}; /api/openapi.json lists them", uri.path());
    ApiError::new(StatusCode::NOT_FOUND, why)
}

async fn no_method(method: Method, uri: Uri) -> ApiError {
    let why = format!("{} does not take {method}; see the `Allow` header", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, why)
}
