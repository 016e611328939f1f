//! The tools that an MCP server has listed. A run is pinned to them as to a plugin's bytes.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Catalogue, Export, Schema};
use crate::base::json::Part;
use crate::base::{Digest, Json};
use crate::effect::mcp::result;

/// What sets its bytes apart from those of a component or a script.
const MARK: &str = "stepwell-tools\n";

/// Each tool's definition as its server gave it, by its name.
#[derive(Default)]
pub struct ToolList(pub BTreeMap<String, Json>);

impl ToolList {
    /// There is none if the bytes are something else.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let list = Json::parse(str::from_utf8(bytes.strip_prefix(MARK.as_bytes())?).ok()?).ok()?;
        Some(Self(
            list.part().members().into_iter().map(|(name, tool)| (name, tool.into())).collect(),
        ))
    }

    pub fn to_bytes(&self) -> Bytes {
        let list = Json::object(self.0.iter().map(|(name, tool)| (name, tool.part())));
        format!("{MARK}{list}").into()
    }

    /// `plugin` is the hash of its bytes.
    pub fn catalogue(&self, plugin: Digest) -> Catalogue {
        let output = result::output_schema();
        let export = |(name, tool): (&String, &Json)| {
            let input = Schema::new(tool.part().member("inputSchema").map(Json::from).as_ref());
            let export = Export {
                summary: tool
                    .part()
                    .member("description")
                    .and_then(Part::string)
                    .unwrap_or_default(),
                // The server checks its arguments too, so a schema that we cannot read is no bar.
                input: if input.vet().is_ok() { input } else { Schema::default() },
                output: Schema::new(Some(&output)),
                definition: Some(tool.clone()),
                ..Export::default()
            };
            (name.clone(), export)
        };
        Catalogue { plugin, is_script: false, exports: self.0.iter().map(export).collect() }
    }
}

/// What a server's `sha256` pins: the names, descriptions and schemas of its tools.
pub fn pin_of(catalogue: &Catalogue) -> Digest {
    const PINNED: [&str; 4] = ["name", "description", "inputSchema", "outputSchema"];
    let pinned = |tool: &Json| {
        let members = tool.part().members().into_iter();
        Json::object(members.filter(|(key, _)| PINNED.contains(&key.as_str()))).canonical_text()
    };
    let tools: Vec<_> =
        catalogue.exports.values().flat_map(|tool| &tool.definition).map(pinned).collect();
    Digest::of_parts(tools.iter().map(String::as_bytes))
}
