//! Write Stepwell steps as typed Rust functions.
//!
//! A step's input and output types give its schemas, and its doc comment gives its summary.
//! [`export!`] lists the steps of a plugin, and `stepwell build` makes the component.
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! use stepwell_sdk::{Result, http, step};
//!
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct NewPr {
//!     branch: String,
//! }
//!
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Pr {
//!     number: u64,
//! }
//!
//! /// Opens a pull request for a branch.
//! #[step]
//! fn create_pr(input: NewPr) -> Result<Pr> {
//!     http::post("http://api.grant/pulls").json(&input).send()?.ok()?.json()
//! }
//!
//! stepwell_sdk::export!(create_pr);
//! ```
//!
//! A plan calls this step `PLUGIN.create-pr`; `#[step(name = "open")]` picks another name.
//!
//! # Long steps
//!
//! A step with a second parameter runs in rounds. Each round gets the state that the one before
//! it saved, and the run can be paused or moved between any two.
//!
//! ```
//! use std::time::Duration;
//! use stepwell_sdk::{Next, Result, again, done, step};
//!
//! /// Counts to a number, one a second.
//! #[step]
//! fn count(to: u32, counted: Option<u32>) -> Result<Next<u32, String>> {
//!     match counted.unwrap_or(0) {
//!         n if n < to => Ok(again(n + 1).after(Duration::from_secs(1))),
//!         n => Ok(done(format!("counted to {n}"))),
//!     }
//! }
//!
//! assert_eq!(count(2, Some(2)).unwrap(), done("counted to 2".to_owned()));
//! ```
//!
//! A round can also wait for `stepwell signal`, for any length of time and at no cost:
//!
//! ```
//! use stepwell_sdk::{Next, Result, Wake, again, context, done, step};
//!
//! /// Waits for a verdict.
//! #[step]
//! fn review(_: (), _: Option<()>) -> Result<Next<(), bool>> {
//!     match context().wake {
//!         Wake::Signal(verdict) => Ok(done(verdict.payload()?)),
//!         _ => Ok(again(()).on_signal("verdict")),
//!     }
//! }
//! ```
//!
//! Or it can call other steps as [`tools`].
//!
//! # Rounds are attempted again
//!
//! After a pause, a crash or a retry, a round starts over and its effects are answered from the
//! ledger. It must ask for the same things in the same order, which it does as long as it takes
//! the time from [`now`] and randomness from [`random`]. The harness in [`testing`] checks that
//! under `cargo test`.
//!
//! # Features
//!
//! `allocator` is on by default, and makes a small round cheaper. Turn it off to set a
//! `#[global_allocator]` of your own.

#[cfg(any(test, all(feature = "allocator", target_arch = "wasm32")))]
mod arena;
mod bindings;
pub mod commands;
mod context;
mod failure;
pub mod files;
mod host;
pub mod http;
pub mod json;
pub mod leases;
pub mod log;
mod next;
mod schema;
mod step;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
pub mod tools;

pub use context::{Context, Signal, Wake, context, now, random};
pub use failure::{EffectError, Failure, Result};
pub use next::{Next, again, done};
pub use stepwell_sdk_macros::step;

/// Exports the listed [`#[step]`](macro@step) functions from this plugin. Use it once.
#[macro_export]
macro_rules! export {
    ($($step:ty),+ $(,)?) => {
        const _: () = {
            use $crate::__private::{Declared, Exports, Plugin, Step};

            struct Listed;

            impl Plugin for Listed {
                fn steps() -> ::std::vec::Vec<Step> {
                    ::std::vec![$(<$step as Declared>::step()),+]
                }
            }

            type Component = Exports<Listed>;

            #[cfg(target_arch = "wasm32")]
            $crate::__private::export_component!(Component with_types_in $crate::__private);

            // Native linkers reject the export names, so there the steps only count as used.
            #[cfg(not(target_arch = "wasm32"))]
            let _ = <Component as $crate::__private::Guest>::describe;
        };
    };
}

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::exports::stepwell::plugin::steps::Guest;
    pub use crate::bindings::{export_component, exports};
    pub use crate::step::{Declared, Exports, Plugin, Step};
}
