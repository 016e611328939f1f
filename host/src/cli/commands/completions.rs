//! `stepwell completions`.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::{Cli, Exit, out};

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to write them for
    shell: Shell,
}

impl CompletionsArgs {
    pub fn execute(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "stepwell", &mut script);
        out::result(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Ok)
    }
}
