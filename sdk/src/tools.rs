//! Other steps, which the plan lets this one call.
//!
//! Each call is a step of its own, with the grants, lane, limits and approval that the plan gives
//! its tool. A call that fails, or is denied or skipped, does not stop the run: its caller gets the
//! failure.
//!
//! ```
//! use stepwell_sdk::tools::Call;
//! use stepwell_sdk::{Next, Result, Wake, again, context, done, step};
//!
//! /// Measures pages, all at once.
//! #[step]
//! fn total(urls: Vec<String>, _: Option<()>) -> Result<Next<(), u64>> {
//!     let Wake::Results(sizes) = context().wake else {
//!         let calls: Result<Vec<_>> = urls.iter().map(|url| Call::new("size", url)).collect();
//!         return Ok(again(()).calling(calls?));
//!     };
//!     sizes.into_iter().map(|size| size?.parse::<u64>()).sum::<Result<_>>().map(done)
//! }
//!
//! let harness = stepwell_sdk::testing::Harness::of::<total>().tool("size", |url: String| Ok(url.len()));
//! assert_eq!(harness.run(["ab", "cde"]).output.unwrap(), 5);
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::stepwell::plugin::host::ToolInfo;
use crate::step::{decode, encode};
use crate::{Result, host};

/// A tool that this step may call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tool {
    /// Its name in the plan.
    pub name: String,
    /// What it does.
    pub summary: String,
    /// A JSON Schema, without the keys that the plan sets.
    pub input_schema: Option<String>,
}

/// The tools that this step may call, in the plan's order.
pub fn list() -> Vec<Tool> {
    let tool = |ToolInfo { name, summary, input_schema }| Tool { name, summary, input_schema };
    host::tools().into_iter().map(tool).collect()
}

/// A call to make with [`Next::calling`](crate::Next::calling).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub(crate) tool: String,
    pub(crate) input: String,
}

impl Call {
    /// A call of the tool with this name.
    pub fn new(tool: impl Into<String>, input: &impl Serialize) -> Result<Self> {
        Ok(Self::from_json(tool, encode("tool's input", input)?))
    }

    /// A call whose input is text already. If that is not JSON, the call fails.
    pub fn from_json(tool: impl Into<String>, input: impl Into<String>) -> Self {
        Self { tool: tool.into(), input: input.into() }
    }
}

/// What a tool has returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output(pub(crate) String);

impl Output {
    /// The output as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        decode("tool's output", &self.0)
    }

    /// The output as JSON text.
    pub fn as_json(&self) -> &str {
        &self.0
    }
}
