//! The plans that the API may start.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use stepwell_engine::os::threads::blocking_here;
use stepwell_engine::{LoadedPlan, Stepwell};
use stepwell_rules::base::names;
use stepwell_rules::run::Objection;

const ENDING: &str = ".toml";

/// The `NAME.toml` files of one folder. It is read on every request, so a change needs no restart.
pub struct Plans(Option<PathBuf>);

impl Plans {
    pub fn open(folder: Option<PathBuf>) -> Result<Self> {
        let plans = Self(folder);
        plans.all_names().map(|_| plans)
    }

    /// Those that a caller reaches.
    pub fn names(&self, caller: &Stepwell) -> Result<Vec<String>> {
        Ok(blocking_here(|| self.all_names())?
            .into_iter()
            .filter(|name| caller.reaches(name))
            .collect())
    }

    fn all_names(&self) -> Result<Vec<String>> {
        let Some(folder) = &self.0 else { return Ok(Vec::new()) };
        let entries = fs::read_dir(folder)
            .with_context(|| format!("cannot read the folder {} for --plans", folder.display()))?;
        let name_of = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_suffix(ENDING)?.to_owned();
            let is_plan = !name.starts_with('.') && entry.path().is_file();
            (is_plan && names::check_label(&name).is_ok()).then_some(name)
        };
        let mut names: Vec<_> = entries.flatten().filter_map(name_of).collect();
        names.sort();
        Ok(names)
    }

    /// A name is made into a path only once the folder has been seen to list it.
    pub async fn load(&self, name: &str, caller: &Stepwell) -> Result<LoadedPlan> {
        ensure!(
            !name.contains(['/', '\\']),
            Objection::Invalid(format!(
                "`{name}` is a path; give a name that GET /api/plans lists"
            ))
        );
        let Some(folder) = &self.0 else {
            bail!(Objection::Unknown("this server has no plans; start it with --plans".to_owned()))
        };
        let known = self.names(caller)?;
        if !known.iter().any(|known| known == name) {
            let help = names::suggest(name, known.iter().map(String::as_str));
            bail!(Objection::Unknown(format!("there is no plan `{name}`; {help}")));
        }
        let path = folder.join(format!("{name}{ENDING}"));
        // Vars can change where a grant leads, and so where its secrets go. No caller sets them.
        let loaded = caller.loader().load_plan(&path, &[]).await;
        let loaded = loaded.with_context(|| format!("the server's plan `{name}` is broken"))?;
        let own_name = &loaded.plan().name;
        ensure!(
            caller.reaches(own_name),
            Objection::NotAllowed(format!(
                "the plan in {name}{ENDING} is named `{own_name}`; use a token that has --plan for both names"
            ))
        );
        Ok(loaded)
    }
}
