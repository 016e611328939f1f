//! The handlers of the API, grouped as the commands are.

pub mod about;
pub mod audit;
pub mod lanes;
pub mod resume;
pub mod runs;
mod select;
pub mod steer;
pub mod stop;

use axum::Json;

use super::failure::Answer;
use crate::control::{Control, Report};
use crate::run::RunId;

/// What `show` prints, which is also the answer to an act on a run.
async fn report(control: &Control, id: RunId) -> Answer<Report> {
    Ok(Json(control.report(id, false).await?))
}
