//! `stepwell new`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stepwell_rules::base::text;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::render;
use crate::scaffold::{Language, create};

#[derive(Args)]
pub struct NewArgs {
    /// The folder to make, whose name is the plugin's or the plan's
    name: PathBuf,
    /// ts or javascript for a script, or rust or python for a component
    #[arg(long, value_name = "LANGUAGE", default_value = "rust", value_parser = parse_language)]
    lang: Language,
    /// Make a plan that serves the MCP servers in this client's config, in place of a plugin
    #[arg(long, value_name = "FILE", conflicts_with = "lang")]
    from: Option<PathBuf>,
}

fn parse_language(text: &str) -> Result<Language, String> {
    match text.to_ascii_lowercase().as_str() {
        "py" => Ok(Language::Python),
        "ts" => Ok(Language::TypeScript),
        "js" => Ok(Language::JavaScript),
        name => name.parse(),
    }
}

impl NewArgs {
    pub fn execute(self, context: &Context) -> Result<Exit> {
        if let Some(config) = &self.from {
            return super::new_from::execute(&self.name, config, context);
        }
        let (files, folder) = (create(&self.name, self.lang)?, self.name.to_string_lossy());
        let commands = [format!("cd {}", text::quote(&folder))].into_iter();
        let commands: Vec<_> =
            commands.chain(self.lang.commands().iter().map(ToString::to_string)).collect();
        let next = render::table("  ", commands.iter().map(|command| [command.clone()]));
        let made =
            format!("made {}, a plugin in {}\nNext:\n{next}", text::escape(&folder), self.lang);
        context.print(made, &json!({ "path": folder, "lang": self.lang, "files": files }))?;
        Ok(Exit::Ok)
    }
}
