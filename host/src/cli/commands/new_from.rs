//! `stepwell new --from`.

use std::env;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use stepwell_engine::operator::save_secret;
use stepwell_engine::os::files;
use stepwell_rules::base::text;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::client_config::{Converted, Secrets, convert};
use crate::{environment, scaffold};

pub fn execute(folder: &Path, config: &Path, context: &Context) -> Result<Exit> {
    let (name, settings) = (scaffold::name_of_new(folder, "plan")?, context.loader.settings());
    let (text, absolute) =
        (files::read_text(config, settings.caps.plan)?, std::path::absolute(config)?);
    let existing = |name: &str| (settings.secrets)(name).ok();
    let mut secrets = Secrets::new(&existing);
    let converted = convert(&text, absolute.parent().unwrap_or(&absolute), &name, &mut secrets);
    let Converted { plan, servers, warnings } =
        converted.with_context(|| format!("cannot use {}", config.display()))?;
    warnings.iter().for_each(|warning| out::warning(warning));

    let mut notes = Vec::new();
    for (secret, value) in &secrets.found {
        match value {
            Some(value) => notes.push(format!(
                "The secret {secret} is saved in {}.",
                save_secret(secret, value, settings)?.display()
            )),
            None => (settings.secrets)(secret).err().into_iter().for_each(|why| out::warning(&why)),
        }
    }
    let files = scaffold::create_with_plan(folder, &plan)?;

    let (plan, shown) = (folder.join("plan.toml"), folder.to_string_lossy());
    let client = json!({ "mcpServers": { &name: entry(&plan, context)? } });
    notes.insert(0, format!("made {shown}, a plan with the servers {}", servers.join(", ")));
    notes.push(format!(
        "See their tools with `stepwell check {}`. Then give your client this in their place:",
        text::quote(&plan.to_string_lossy())
    ));
    let notes: Vec<_> = notes.iter().map(|note| text::escape(note)).collect();
    let secrets = Vec::from_iter(secrets.found.keys());
    let facts = json!({ "path": shown, "files": files, "servers": servers, "secrets": secrets, "client": client });
    context.print(
        format!("{}\n{}", notes.join("\n"), out::printable_json(&client.to_string())),
        &facts,
    )?;
    Ok(Exit::Ok)
}

/// A client starts its servers in a folder of its own, and hands on few variables.
fn entry(plan: &Path, context: &Context) -> Result<Value> {
    let whole = |path: &Path| anyhow::Ok(Value::from(std::path::absolute(path)?.to_string_lossy()));
    let mut entry =
        json!({ "command": whole(&env::current_exe()?)?, "args": ["mcp", whole(plan)?] });
    if let Some(folder) = environment::variable("STEPWELL_SECRETS_DIR") {
        entry["env"]["STEPWELL_SECRETS_DIR"] = whole(folder.as_ref())?;
    }
    if let Some(store) = context.named_store()? {
        entry["env"]["STEPWELL_STORE"] = store.into();
    }
    Ok(entry)
}
