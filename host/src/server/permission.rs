//! What a route asks of its caller.

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use schemars::JsonSchema;
use serde::Serialize;
use stepwell_engine::operator::Role;

use super::access::Access;
use super::error::ApiError;

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    Look,
    Start,
    Approve,
    Operate,
}

impl Permission {
    pub const ALL: [Self; 4] = [Self::Look, Self::Start, Self::Approve, Self::Operate];

    pub fn is_given_by(self, roles: &[Role]) -> bool {
        roles.iter().any(|role| self.roles().contains(role))
    }

    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Look => &[Role::Viewer, Role::Starter, Role::Approver, Role::Operator],
            Self::Start => &[Role::Starter, Role::Operator],
            Self::Approve => &[Role::Approver, Role::Operator],
            Self::Operate => &[Role::Operator],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Requirement {
    pub permission: Permission,
    /// Whether the route tells of, or acts on, what all plans share.
    pub is_of_all_plans: bool,
}

/// Lets a request pass if its token meets the route's requirement.
pub async fn require(
    State(Requirement { permission, is_of_all_plans }): State<Requirement>,
    Extension(access): Extension<Access>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let why = if !permission.is_given_by(&access.roles) {
        let words = |roles: &[Role]| Vec::from_iter(roles.iter().map(|role| role.as_str()));
        let has = match &access.roles[..] {
            [Role::Viewer] => "is read-only".to_owned(),
            roles => format!("has the role {}", words(roles).join(" and ")),
        };
        format!(
            "this token {has}; use one with the role {}",
            words(permission.roles()).join(" or ")
        )
    } else if is_of_all_plans && access.stepwell.plans().is_some() {
        "this concerns all plans; use a token that was made without --plan".to_owned()
    } else {
        return Ok(next.run(request).await);
    };
    Err(ApiError::forbidden(why))
}
