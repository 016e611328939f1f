//! How a step says that it failed, and how the host says that an effect did.

use std::any::Any;
use std::error::Error;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::exports::stepwell::plugin::steps;
use crate::bindings::stepwell::plugin::types;

/// What a step returns.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A step's own verdict that it failed. `?` makes one from any error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: String,
    retry: bool,
    data: Option<String>,
}

impl Failure {
    /// A failure that stops the run.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry: false, data: None }
    }

    /// A failure that may pass. The round is tried again, up to the plan's `retries`.
    pub fn retry(message: impl Into<String>) -> Self {
        Self { retry: true, ..Self::new(message) }
    }

    /// Attaches details for programs, which `stepwell show --json` prints as the step's `data`.
    #[must_use]
    pub fn with_data(self, data: &impl Serialize) -> Self {
        match serde_json::to_string(data) {
            Ok(data) => Self { data: Some(data), ..self },
            Err(error) => {
                Self { message: format!("{self} (its data is not JSON: {error})"), ..self }
            }
        }
    }

    /// Whether the round will be tried again.
    pub fn is_retry(&self) -> bool {
        self.retry
    }

    /// The details, if there are any and they are a `T`. A [tool call](crate::tools) that the host
    /// has failed has `{ "reason": … }`.
    pub fn data<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.data.as_ref()?).ok()
    }

    pub(crate) fn from_wit(steps::Failure { message, retry, data }: steps::Failure) -> Self {
        Self { message, retry, data }
    }

    pub(crate) fn into_wit(self) -> steps::Failure {
        steps::Failure { message: self.message, retry: self.retry, data: self.data }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Keeps the chain of causes. An unreachable target is the one error that asks for a retry.
impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let chain = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let message = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let effect = (&error as &dyn Any).downcast_ref::<EffectError>();
        let retry = effect.is_some_and(|effect| effect.code == "unreachable");
        Self { message, retry, data: None }
    }
}

/// An effect that gave no answer. A call whose fate is unknown never returns to the step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EffectError {
    /// `unreadable` means that the call was made but its answer is too large or cannot be decoded.
    /// Any other code means that it took no effect: `denied`, `invalid`, `not-found`,
    /// `unreachable`, `limit`, `failed`. More may be added.
    pub code: String,
    /// The cause, for people.
    pub message: String,
}

impl EffectError {
    pub(crate) fn from_wit(error: types::EffectError) -> Self {
        Self { code: error.code, message: error.message }
    }
}

impl fmt::Display for EffectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl Error for EffectError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unreachable_target_asks_for_a_retry() {
        let failure = |code: &str| {
            Failure::from(EffectError { code: code.to_owned(), message: "why".to_owned() })
        };
        assert_eq!(failure("unreachable"), Failure::retry("unreachable: why"));
        assert_eq!(failure("denied"), Failure::new("denied: why"));
        assert!(!Failure::from("x".parse::<u8>().unwrap_err()).is_retry());
    }
}
