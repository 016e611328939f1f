//! Code mode. An agent that may write code gets one more tool: `std.js`, with the agent's own tools
//! and limits, and no grant.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::task::reference;
use super::{
    Catalogue, Limits, Plan, STD, STD_JS, Schema, StepPlan, Task, TaskId, Tool, declare_tools,
};
use crate::syntax::Template;
use crate::syntax::reference::Root;

const TOOL_TYPE: &str = "type Tool<Input, Output> = (input: Input) => Promise<Output>;";

impl Task {
    pub fn is_agent(&self) -> bool {
        self.plugin == STD && self.export == "agent"
    }

    fn may_write_code(&self) -> bool {
        let is_off =
            |code: &Template| matches!(code, Template::Literal(value) if value.as_str() == "false");
        self.is_agent()
            && match &self.with {
                Template::Object(members) => {
                    members.iter().any(|(key, code)| key == "code" && !is_off(code))
                }
                Template::Literal(with) => with.part().member("code").is_some(),
                _ => true,
            }
    }
}

pub(super) fn add_tools(plan: &mut Plan) {
    let (mut tools, plan_name) = (Vec::new(), plan.name.clone());
    plan.edit_tasks(|id, agent| {
        let name = match id {
            _ if !agent.may_write_code() => return,
            TaskId::Step(id) => format!("{id}/run_code"),
            TaskId::Tool(name) => format!("{name}/tool/run_code"),
            TaskId::Undo(_)
            | TaskId::Check(_)
            | TaskId::StepConfirm(_)
            | TaskId::ToolConfirm(_)
            | TaskId::Notify => return,
        };
        let task = Task {
            export: "js".to_owned(),
            with: Template::Object(vec![("code".to_owned(), reference(Root::Call, &["code"]))]),
            output: None,
            grants: Vec::new(),
            limits: Limits { retries: 0, ..agent.limits },
            ..agent.clone()
        };
        let code = json!({ "type": "string", "description": "The body of an async function." });
        let schema =
            json!({ "type": "object", "properties": { "code": code }, "required": ["code"] });
        let tool = Tool {
            alias: Some(STD_JS.to_owned()),
            runs_code: true,
            own_input: Some(Schema::new(Some(&schema.into())).into()),
            ..Tool::new(StepPlan::new(name.clone(), format!("{plan_name}/{name}"), task.into()))
        };
        agent.tools.push(name.clone());
        tools.push((name, tool));
    });
    plan.tools.extend(tools);
}

/// Makes the summary of each such tool the declarations of those that its code can call.
pub(super) fn declare(plan: &mut Plan, catalogues: &BTreeMap<String, Arc<Catalogue>>) {
    let declared = |(name, tool): (&String, &Tool)| {
        let tools = tool.step.task.tools.iter().filter_map(|lent| plan.tools.get(lent));
        (name.clone(), declare_tools(tools, |name| catalogues.get(name).map(Arc::as_ref)))
    };
    let declared: Vec<_> =
        plan.tools.iter().filter(|(_, tool)| tool.runs_code).map(declared).collect();
    for (name, tools) in declared {
        plan.tools
            .entry(name)
            .and_modify(|tool| tool.own_summary = Some(format!("{TOOL_TYPE}\n{tools}")));
    }
}
