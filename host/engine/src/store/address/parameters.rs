//! libpq's connection parameters. Each comes from the URL, or else from the service file, or else
//! from the environment, and is either honoured or refused by name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail};

use super::keywords::{Environment, KNOWN, Support};
use super::service;

/// No error quotes a value.
pub struct Parameters {
    values: BTreeMap<&'static str, Given>,
    home: Option<PathBuf>,
}

struct Given {
    value: OsString,
    /// The parameter, named as the user has set it.
    source: String,
}

impl Parameters {
    pub fn gather(
        url: Vec<(&'static str, OsString)>,
        environment: Environment<'_>,
    ) -> Result<Self> {
        let mut parameters =
            Self { values: BTreeMap::new(), home: environment("HOME").map(PathBuf::from) };
        for (keyword, value) in url.into_iter().rev() {
            parameters.fill_in(keyword, value, format!("{keyword} in the store's URL"));
        }
        let service = parameters.values.get("service").map(|given| given.value.clone());
        if let Some(name) = service.or_else(|| environment("PGSERVICE")).filter(|n| !n.is_empty()) {
            let (file, pairs) = service::find(&name.to_string_lossy(), environment)?;
            for (keyword, value) in pairs {
                parameters.fill_in(keyword, value, format!("{keyword} in {}", file.display()));
            }
        }
        for (keyword, variable, support) in KNOWN {
            if let Some(variable) = variable
                && let Some(value) = environment(variable)
            {
                parameters.fill_in(keyword, value, variable.to_owned());
            }
            parameters.check(keyword, support)?;
        }
        Ok(parameters)
    }

    fn fill_in(&mut self, keyword: &'static str, value: OsString, source: String) {
        let (keyword, value) = match keyword {
            "requiressl" if value == "1" => ("sslmode", "require".into()),
            _ => (keyword, value),
        };
        self.values.entry(keyword).or_insert(Given { value, source });
    }

    fn check(&self, keyword: &str, support: Support) -> Result<()> {
        match (self.given(keyword), support) {
            (None, _) | (_, Support::Full) => Ok(()),
            (Some(Given { source, .. }), Support::Only([])) => {
                bail!("stepwell does not support {source}; remove it")
            }
            (Some(Given { value, .. }), Support::Only(values)) => {
                let is_among = values.iter().any(|one| value.eq_ignore_ascii_case(one));
                if is_among { Ok(()) } else { Err(self.must_be(keyword, &either(values))) }
            }
        }
    }

    fn given(&self, keyword: &str) -> Option<&Given> {
        self.values.get(keyword).filter(|given| !given.value.is_empty())
    }

    /// Where a parameter was set.
    pub fn source<'a>(&'a self, keyword: &'a str) -> &'a str {
        self.values.get(keyword).map_or(keyword, |given| &given.source)
    }

    pub fn must_be(&self, keyword: &str, what: &str) -> Error {
        anyhow!("{} must be {what} for stepwell; change it or remove it", self.source(keyword))
    }

    pub fn raw(&self, keyword: &str) -> Option<&OsStr> {
        self.given(keyword).map(|given| given.value.as_os_str())
    }

    /// A default file of libpq's, if it is there.
    pub fn in_home(&self, name: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(name)).filter(|file| file.exists())
    }

    pub fn path(&self, keyword: &str) -> Option<PathBuf> {
        self.raw(keyword).map(PathBuf::from)
    }

    pub fn text(&self, keyword: &str) -> Result<Option<&str>> {
        let text = self.raw(keyword).map(OsStr::to_str);
        text.map(|text| text.ok_or_else(|| self.must_be(keyword, "UTF-8"))).transpose()
    }

    pub fn number(&self, keyword: &str) -> Result<Option<i32>> {
        let number = self.text(keyword)?.map(|text| text.trim().parse().ok());
        number
            .map(|number| number.ok_or_else(|| self.must_be(keyword, "a whole number")))
            .transpose()
    }

    /// The items between commas, of which any may be empty.
    pub fn list<T: FromStr>(&self, keyword: &str, what: &str) -> Result<Vec<Option<T>>> {
        let items = self.text(keyword)?.into_iter().flat_map(|text| text.split(','));
        let items = items.map(|item| (!item.is_empty()).then(|| item.parse()).transpose().ok());
        items.collect::<Option<_>>().with_context(|| self.must_be(keyword, what))
    }

    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.raw(keyword) else { return Ok(None) };
        match choices.iter().find(|(name, _)| value.eq_ignore_ascii_case(name)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                Err(self.must_be(keyword, &either(&names)))
            }
        }
    }
}

fn either(values: &[&str]) -> String {
    match values {
        [most @ .., last] if !most.is_empty() => format!("{} or {last}", most.join(", ")),
        _ => values.concat(),
    }
}
