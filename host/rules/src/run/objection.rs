//! Why something that was asked for is not done.

/// A refusal that lies in the request or in the state of a run. It is no fault of the host.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    /// The state of the run forbids it, or another run has the name.
    #[error("{0}")]
    Forbidden(String),
    /// It is not for this actor to do.
    #[error("{0}")]
    NotAllowed(String),
    /// It is malformed, names a part that the run lacks, or contradicts what has happened.
    #[error("{0}")]
    Invalid(String),
    /// There is no such store, run, lane or plan.
    #[error("{0}")]
    Unknown(String),
}
