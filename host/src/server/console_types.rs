//! Makes the console's types from the OpenAPI document, and fails when the committed ones are
//! stale.

use std::fs;

use super::routes::document;
use stepwell_rules::plan::type_of;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/server/console/shapes.d.ts");
const HEADER: &str =
    "// The API's JSON, for the type checker. Made by `UPDATE=1 tests/run console_types`.\n";

#[tokio::test]
async fn the_committed_types_are_those_of_the_api() {
    let document = document().await;
    let schemas = document["components"]["schemas"].as_object().unwrap();
    let named = |name: &str| name.to_owned();
    let declare = |(name, schema)| format!("\nexport type {name} = {};\n", type_of(schema, &named));
    let current = HEADER.to_owned() + &schemas.iter().map(declare).collect::<String>();
    if std::env::var_os("UPDATE").is_some() {
        fs::write(FILE, &current).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == current, "stale: {HEADER}");
}
