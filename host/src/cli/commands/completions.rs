//! `stepwell completions`.

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::cli::exit::Exit;
use crate::cli::out;

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to write them for
    shell: Shell,
}

impl CompletionsArgs {
    pub fn execute(self, mut syntax: clap::Command) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut syntax, "stepwell", &mut script);
        out::result(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Ok)
    }
}
