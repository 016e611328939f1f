//! Commands that can be pasted into a shell as they are.

use crate::store::Location;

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
        self.plain(format!("{verb} {} {rest}", quote(run)).trim_end())
    }

    /// A command that needs no quoting.
    pub fn plain(&self, arguments: &str) -> String {
        format!("stepwell {arguments}{}", self.store)
    }
}

/// A word as a shell reads it back.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+,=".contains(c);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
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
