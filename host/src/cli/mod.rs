//! The command line. It parses, calls `control` and renders, and has no rules of its own.

mod commands;
mod context;
mod exit;
mod foreground;
mod inputs;
mod log;
mod out;
mod progress;
mod render;
mod select;
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use self::commands::Command;
use self::context::Context;
use self::exit::Exit;

/// Runs an agent's job as sandboxed steps that can be paused, killed and resumed without doing
/// anything twice
#[derive(Parser)]
#[command(version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_service =
        matches!(cli.command, Command::Worker(_) | Command::Serve(_) | Command::Mcp(_));
    log::start(is_service, cli.context.json);
    let exit = execute(cli).unwrap_or_else(|error| {
        out::error(&error);
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

fn execute(Cli { command, context }: Cli) -> Result<Exit> {
    // Busy guests fill every thread, and timers and sockets are looked at only between their turns.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().event_interval(7).build()?;
    let exit = runtime.block_on(command.execute(&context));
    // A compilation or a file call that was cut may still be going, and must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_millis(100));
    exit
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_has_an_example_that_parses() {
        let cli = Cli::command();
        let nested = cli
            .get_subcommands()
            .flat_map(|group| group.get_subcommands().map(move |command| (group, command)));
        for (group, command) in
            cli.get_subcommands().map(|command| (command, command)).chain(nested)
        {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                help.starts_with(&format!("Example: stepwell {}", group.get_name())),
                "{command} has none"
            );
            Cli::try_parse_from(help.split(' ').skip(1)).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
