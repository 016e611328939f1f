//! TypeScript's declarations for the scripts of a plan.

use stepwell_engine::LoadedPlan;
use stepwell_rules::plan::{declare_tools, indented};

/// For a plan without tools.
pub const CONTEXT: &str = include_str!("context.d.ts");

/// What [`CONTEXT`] says about tools, for as long as it knows of none.
const NO_TOOLS: &str = "  export interface Tools {\n    [name: string]: Tool<unknown, any>;\n  }\n";

pub fn declare(loaded: &LoadedPlan) -> String {
    match &loaded.plan().tools {
        tools if tools.is_empty() => CONTEXT.to_owned(),
        tools => CONTEXT.replace(
            NO_TOOLS,
            &indented(&declare_tools(tools.values(), |name| loaded.catalogue(name))),
        ),
    }
}
