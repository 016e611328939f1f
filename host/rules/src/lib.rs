//! The rules of Stepwell: what a plan means, what a grant allows, and what a run does next.
//!
//! Nothing here does I/O or reads a clock. Each module uses only those after it in this list:
//! [`run`], [`plan`], [`effect`], [`syntax`], [`base`].
//!
//! This crate is a part of `stepwell-engine`, and its own interface may change with any release.

#![allow(missing_docs)]

pub mod base;
pub mod effect;
pub mod plan;
pub mod run;
pub mod syntax;
