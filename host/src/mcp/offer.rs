//! A plan's tools as MCP has them, where every input is an object.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stepwell_engine::LoadedPlan;
use stepwell_engine::json_rpc::Members;
use stepwell_rules::base::{Json, names, text};
use stepwell_rules::plan::{Plan, Tool};
use stepwell_rules::run::Objection;

use super::input_schema::{WRAPPER_KEY, for_models};
use super::output_schema::with_room_for_pending;

pub struct Offers {
    pub plan: LoadedPlan,
    by_name: BTreeMap<String, Arc<Offer>>,
}

pub struct Offer {
    /// The plan of a run that is one call of it.
    pub plan: Arc<Plan>,
    tool: Tool,
    /// What its server says about it, if its result is that server's.
    definition: Option<Json>,
    input_schema: Value,
    is_wrapped: bool,
    /// With whether a pending answer fits it.
    output_schema: Option<(Value, bool)>,
    /// It changes nothing, and waits for nobody.
    pub is_plain_read: bool,
}

impl Offers {
    /// Leaves out, with a warning, the tools that cannot be called on their own.
    pub fn new(loaded: LoadedPlan) -> Result<Self> {
        let (plan, mut by_name) = (loaded.plan(), BTreeMap::new());
        for (name, tool) in plan.tools.iter().filter(|(_, tool)| !tool.runs_code) {
            match plan.calling(name) {
                Ok(calling) => {
                    let offer =
                        Offer::new(calling, tool.clone(), loaded.definition(&tool.step.task));
                    by_name.insert(tool.offered_name().to_owned(), offer.into());
                }
                Err(why) => tracing::warn!("{}", text::escape(&why)),
            }
        }
        let none = "the plan has no tool to serve; add one under [tools.NAME], or see what its servers offer with `stepwell check`";
        ensure!(!by_name.is_empty(), Objection::Invalid(none.to_owned()));
        Ok(Self { plan: loaded, by_name })
    }

    pub(super) fn listing(&self) -> Json {
        json!({ "tools": Value::from_iter(self.by_name.values().map(|offer| offer.listing())) })
            .into()
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<Offer>, String> {
        let help = || names::suggest(name, self.by_name.keys().map(String::as_str));
        self.by_name
            .get(name)
            .cloned()
            .ok_or_else(|| format!("there is no tool `{name}`; {}", help()))
    }
}

impl Offer {
    fn new(plan: Plan, tool: Tool, definition: Option<&Json>) -> Self {
        let (step, of_server) =
            (&tool.step, |key| Some(Json::from(definition?.part().member(key)?)));
        let input = tool
            .offered_schema()
            .or_else(|| of_server("inputSchema").filter(|_| tool.alias.is_some()));
        let (mut input_schema, is_wrapped) =
            for_models(input.map_or(Value::Null, |schema| schema.part().approximate()));
        remove_header_marks(&mut input_schema);
        let output = of_server("outputSchema")
            .map(|schema| schema.part().approximate())
            .filter(Value::is_object);
        let is_read =
            plan.server_of(&step.task).is_some_and(|server| server.only_reads(&step.task.export));
        Self {
            output_schema: output.map(|schema| with_room_for_pending(schema, step.approve)),
            is_plain_read: is_read && !step.approve,
            definition: definition.cloned(),
            plan: plan.into(),
            input_schema,
            is_wrapped,
            tool,
        }
    }

    pub fn is_of_server(&self) -> bool {
        self.definition.is_some()
    }

    pub fn has_output_schema(&self) -> bool {
        self.output_schema.is_some()
    }

    /// Whether a client would accept an answer that says so.
    pub fn can_be_pending(&self) -> bool {
        self.output_schema.as_ref().is_none_or(|(_, fits)| *fits)
    }

    fn listing(&self) -> Value {
        let mut listing = self
            .definition
            .as_ref()
            .and_then(|it| it.part().approximate().as_object().cloned())
            .unwrap_or_default();
        // The gateway runs no call as a task of the protocol.
        listing.retain(|key, _| !["execution", "outputSchema"].contains(&key.as_str()));
        listing.insert("name".to_owned(), self.tool.offered_name().into());
        listing.insert("description".to_owned(), self.tool.summary().into());
        listing.insert("inputSchema".to_owned(), self.input_schema.clone());
        listing.extend(
            self.output_schema.clone().map(|(schema, _)| ("outputSchema".to_owned(), schema)),
        );
        listing.into()
    }

    /// The input of a run for these arguments, unless it is sure to be refused.
    pub fn input(&self, arguments: Option<&str>) -> Result<Json, String> {
        let arguments = arguments.filter(|text| *text != "null").unwrap_or("{}");
        let members: Members<'_> =
            serde_json::from_str(arguments).map_err(|_| "the arguments must be an object")?;
        let given = match self.is_wrapped {
            true => members.get(WRAPPER_KEY).ok_or(format!("`{WRAPPER_KEY}` is required"))?.get(),
            false => arguments,
        };
        let caps = &self.plan.caps;
        let input = Json::parse_within(given, caps.input, caps.json_depth)
            .map_err(|why| format!("the input is refused: {why}"))?;
        self.plan.admit_call(&self.tool, &input).map(|()| input)
    }
}

/// A client need not repeat arguments in headers, since the gateway adds those where they count.
fn remove_header_marks(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.remove("x-mcp-header");
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(|properties| properties.values_mut())
        .for_each(remove_header_marks);
}
