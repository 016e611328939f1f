//! Finds the secrets in a client's config, and leaves references in their place.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use stepwell_engine::operator::is_too_short_for_a_secret;
use url::Url;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is fixed")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)token|key|secret|pass|auth|credential|cookie|session|dsn|connection|(^|[-_])(pat|pwd?)$",
    )
});
static CLIENT_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*)(?::-([^}]*))?\}"));
static SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(bearer|basic|token) +"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(-*[A-Za-z][\w-]*)(=|: +|:\$)"));
static LONG_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[A-Za-z0-9]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}"));

/// As a connection string or a piece of JSON may have.
static ASSIGNED_SECRET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)(token|key|secret|password|pwd|authorization)"?\s*[=:]"#));

pub struct Secrets<'a> {
    /// The value that a secret has on this machine already.
    existing: &'a dyn Fn(&str) -> Option<String>,
    /// By name. One has no value if the config only refers to it.
    pub found: BTreeMap<String, Option<String>>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Secrets<'a> {
    pub fn new(existing: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { existing, found: BTreeMap::new(), warnings: Vec::new() }
    }

    /// A plan's text for an argument, which may be the value of the option `before` it.
    pub(super) fn in_argument(&mut self, server: &str, before: Option<&str>, word: &str) -> String {
        match ASSIGNMENT.captures(word) {
            Some(found) => {
                let (key, value) = word.split_at(found[0].trim_end_matches('$').len());
                format!("{key}{}", self.in_value(server, &found[1], value))
            }
            None => {
                let option =
                    before.filter(|option| option.starts_with('-') && !word.starts_with('-'));
                self.in_value(
                    server,
                    option.filter(|option| SECRET_NAME.is_match(option)).unwrap_or("ARGUMENT"),
                    word,
                )
            }
        }
    }

    /// A plan's text for the value of a variable, a header or an option.
    pub(super) fn in_value(&mut self, server: &str, key: &str, value: &str) -> String {
        if CLIENT_VARIABLE.is_match(value) {
            return self.with_variables(server, key, value);
        }
        let (scheme, rest) = value.split_at(SCHEME.find(value).map_or(0, |scheme| scheme.end()));
        let is_secret = !scheme.is_empty() || is_secret(key, rest);
        if is_secret && !is_too_short_for_a_secret(rest.trim()) {
            return format!(
                "{scheme}${{secret.{}}}",
                self.keep(&format!("{server}_{}", key.trim_start_matches('-')), rest.trim())
            );
        }
        if is_secret && !["", "true", "false"].contains(&rest) {
            self.warnings.push(format!("the `{key}` of `{server}` is in the plan as it is, because it is too short to be kept as a secret"));
        }
        literal(value)
    }

    /// A variable that the client would fill in becomes a secret, unless it has a default.
    fn with_variables(&mut self, server: &str, key: &str, value: &str) -> String {
        let filled =
            CLIENT_VARIABLE.replace_all(value, |found: &Captures<'_>| match found.get(2) {
                Some(default) => {
                    self.warnings
                        .push(format!("the plan has the default of the variable {}", &found[1]));
                    self.in_value(server, key, default.as_str())
                }
                None => {
                    let name = name_of(&found[1]);
                    self.found.entry(name.clone()).or_default();
                    format!("${{secret.{name}}}")
                }
            });
        filled.into_owned()
    }

    /// Gives a name under which no other value is known.
    fn keep(&mut self, wanted: &str, value: &str) -> String {
        let stem = name_of(wanted);
        let is_free = |name: &String| match self.found.get(name) {
            Some(known) => known.as_deref() == Some(value),
            None => (self.existing)(name).is_none_or(|known| known.trim() == value),
        };
        let mut names =
            (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}_{number}") });
        let name = names.find(is_free).unwrap_or_default();
        self.found.insert(name.clone(), Some(value.to_owned()));
        name
    }
}

/// Text that a plan takes as it is.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn name_of(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase()
}

/// A secret is struck from every answer, so a path or a plain address must not be taken for one.
fn is_secret(key: &str, value: &str) -> bool {
    let looks_random = |text: &str| {
        LONG_WORD.find_iter(text).any(|word| word.as_str().contains(|c: char| c.is_ascii_digit()))
    };
    match Url::parse(value).ok().filter(Url::has_host) {
        Some(url) => {
            let mut query = url.query_pairs();
            url.password().is_some()
                || (!url.username().is_empty() && url.scheme().starts_with("http"))
                || looks_random(url.path())
                || query.any(|(key, value)| SECRET_NAME.is_match(&key) || looks_random(&value))
        }
        None if value.starts_with(['/', '~']) || value.starts_with("./") => false,
        None => SECRET_NAME.is_match(key) || looks_random(value) || ASSIGNED_SECRET.is_match(value),
    }
}
