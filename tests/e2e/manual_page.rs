//! The commands that a page of the manual shows, for a test to type in their order.

use std::collections::VecDeque;
use std::fs;

use crate::support::{Job, Outcome, Site, repo};

/// Fails its test if a command is left over.
pub struct Page<'a> {
    site: &'a Site,
    commands: VecDeque<String>,
}

/// Each fenced block of a page, with its language.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(repo(&format!("docs/{page}.md"))).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

/// The first block of a page that has this text.
pub fn block_with(page: &str, part: &str) -> String {
    blocks(page).into_iter().map(|(_, text)| text).find(|text| text.contains(part)).unwrap()
}

pub fn commands(page: &str) -> Vec<String> {
    let of_block = |(language, text): (String, String)| -> Vec<String> {
        let prompt = match language.as_str() {
            "sh" => "",
            "console" => "$ ",
            _ => return Vec::new(),
        };
        let text = text.replace("\\\n", "");
        let lines = text.lines().filter_map(|line| line.strip_prefix(prompt));
        lines.map(|line| line.split("  # ").next().unwrap().trim().to_owned()).collect()
    };
    blocks(page).into_iter().flat_map(of_block).collect()
}

impl<'a> Page<'a> {
    pub fn read(page: &str, site: &'a Site) -> Self {
        Self { site, commands: commands(page).into() }
    }

    /// Puts something real in the place of a made-up host, port, key or the like.
    #[track_caller]
    pub fn with(mut self, shown: &str, real: &str) -> Self {
        assert!(
            self.commands.iter().any(|command| command.contains(shown)),
            "no `{shown}` is left"
        );
        self.commands.iter_mut().for_each(|command| *command = command.replace(shown, real));
        self
    }

    /// Starts the next command.
    pub fn start(&mut self) -> Job {
        let command = self.commands.pop_front().unwrap();
        self.site.shell(&format!("exec env {}", command.trim_end_matches('&')))
    }

    /// Runs the next command, which must succeed. What it exports stays set.
    #[track_caller]
    pub fn run(&mut self) -> Outcome {
        let command = self.commands.pop_front().unwrap();
        for setting in command.strip_prefix("export ").into_iter().flat_map(str::split_whitespace) {
            if let Some((name, _)) = setting.split_once('=') {
                let value = self.site.follow(&format!("{command}; printf %s \"${name}\"")).stdout;
                self.site.set_env(name, value);
            }
        }
        self.site.follow(&command).exits(0)
    }

    /// Runs so many commands, and gives what came of the last.
    #[track_caller]
    pub fn run_next(&mut self, count: usize) -> Outcome {
        (1..count).for_each(|_| drop(self.run()));
        self.run()
    }

    /// Passes over a command that no test can type.
    #[track_caller]
    pub fn skip(&mut self, command: &str) {
        assert_eq!(self.commands.pop_front().unwrap(), command);
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        assert!(
            self.commands.is_empty() || std::thread::panicking(),
            "never typed: {:?}",
            self.commands
        );
    }
}
