//! Commands that can be pasted into a shell as they are.

use stepwell_engine::Location;
use stepwell_engine::operator::Choice;
use stepwell_rules::base::text::quote;

use super::table;

pub struct Shell {
    /// ` --store …`, if the store was named by flag. It lacks any password.
    store: String,
}

impl Shell {
    pub fn new(store: Option<Location>) -> Self {
        let flag = store.map(|store| format!(" --store {}", quote(&store.to_string())));
        Self { store: flag.unwrap_or_default() }
    }

    /// `stepwell VERB RUN REST`, where `rest` is quoted already.
    pub fn command(&self, verb: &str, run: &str, rest: &str) -> String {
        Choice::new(verb, run, rest, "").command + &self.store
    }

    /// A line for each, with the command and what it is good for.
    pub fn choices(&self, choices: &[Choice]) -> String {
        table(
            "  ",
            choices
                .iter()
                .map(|choice| [format!("{}{}", choice.command, self.store), choice.why.clone()]),
        )
    }

    /// A command that needs no quoting.
    pub fn plain(&self, arguments: &str) -> String {
        format!("stepwell {arguments}{}", self.store)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_paths_stay_text() {
        let shell = Shell::new(Some(Location::Folder("my store".into())));
        assert_eq!(
            shell.command("resume", "it's $(late)", "--fuel 5"),
            r"stepwell resume 'it'\''s $(late)' --fuel 5 --store 'my store'"
        );
    }
}
