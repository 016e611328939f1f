//! Plans for unit tests, with a catalogue in place of real plugins.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Catalogue, Checked, Draft, Export, Given, Plan, STD, Schema};
use crate::base::Digest;
use crate::syntax::{PlanError, Source};

/// Checks a plan against a `std` whose `any` takes anything, and whose `greet` is strict.
pub fn check(text: &str, vars: &[(String, String)]) -> Result<Checked, PlanError> {
    let closed = |properties: Value, required: &[&str]| {
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        Schema::new(Some(&schema.into()))
    };
    let export = |input, output| Export { input, output, ..Export::default() };
    let greeting =
        closed(json!({ "name": { "type": "string" }, "times": { "type": "integer" } }), &["name"]);
    let exports = BTreeMap::from([
        ("any".to_owned(), export(Schema::new(None), Schema::new(None))),
        ("greet".to_owned(), export(greeting, closed(json!({ "text": {} }), &[]))),
        (
            "broken".to_owned(),
            export(
                Schema::new(Some(&json!({ "$ref": "file:///schema.json" }).into())),
                Schema::new(None),
            ),
        ),
    ]);
    let catalogue = Arc::new(Catalogue { plugin: Digest::of("std"), is_script: false, exports });
    let source =
        Source { path: "plan.toml".into(), folder: "/plans".into(), text: text.to_owned() };
    Draft::parse(source, Given { vars, amended: None })?
        .link(BTreeMap::from([(STD.to_owned(), catalogue)]))
}

/// A valid plan. One without steps gets the step `main`.
pub fn plan(text: &str) -> Arc<Plan> {
    let step = if text.contains("steps") { "" } else { "[[steps]]\nid = 'main'\nuses = 'std.any'" };
    check(&format!("{text}\n{step}"), &[]).unwrap_or_else(|error| panic!("{error}")).plan
}
