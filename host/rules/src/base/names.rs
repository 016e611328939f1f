//! Names that people choose, and help when they mistype one.

use serde::{Deserialize, Serialize};

use super::text;

/// How many valid names are listed when none is near.
const LISTED: usize = 12;

/// A name in which `*` stands for any text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Glob(pub String);

impl Glob {
    pub fn new(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub(crate) fn is_one_name(&self) -> bool {
        !self.0.contains('*')
    }

    pub fn matches(&self, name: &str) -> bool {
        let mut pieces = self.0.split('*');
        let rest = pieces.next().and_then(|first| name.strip_prefix(first));
        let Some(last) = pieces.next_back() else { return rest == Some("") };
        rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
            .is_some_and(|rest| rest.ends_with(last))
    }
}

/// Refuses a name of a plan or a run that could not be shown, or typed as an argument.
pub fn check_label(name: &str) -> Result<(), String> {
    const LONGEST: usize = 200;
    let is_typable = !name.starts_with('-') && !name.chars().any(text::is_unprintable);
    if is_typable && !name.trim().is_empty() && name.len() <= LONGEST {
        return Ok(());
    }
    Err(format!("a name takes 1 to {LONGEST} bytes, with no control character and no `-` first"))
}

/// Refuses a name of a token or an approver that could be mistaken for another.
pub fn check_person(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+@".contains(c);
    match check_label(name).is_ok() && name.chars().all(is_plain) {
        true => Ok(()),
        false => {
            Err("this name takes 1 to 200 ASCII letters, digits and `._-+@`, with no `-` first"
                .to_owned())
        }
    }
}

/// A lane that is named after its plan and step may be longer than a name that is chosen.
pub fn check_lane(name: &str) -> Result<(), String> {
    if (1..=1024).contains(&name.len()) && !name.chars().any(text::is_unprintable) {
        return Ok(());
    }
    Err("no lane has such a name; see `stepwell lane list`".to_owned())
}

/// The candidate that `typed` most likely meant, if any is near.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let reach = (typed.len() / 3).max(1);
    let within_reach = |candidate: &'a str| {
        // Comparing is quadratic, and names come from outside.
        if typed.len() > 256 || candidate.len().abs_diff(typed.len()) > reach {
            return None;
        }
        let distance = strsim::osa_distance(&typed, &candidate.to_lowercase());
        (distance <= reach).then_some((distance, candidate))
    };
    candidates.into_iter().filter_map(within_reach).min().map(|(_, candidate)| candidate)
}

/// Ends a complaint about `typed` with the nearest valid name, or else with the choices.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(name) = nearest(typed, candidates.iter().copied()) {
        return format!("did you mean `{name}`?");
    }
    let listed: Vec<_> = candidates.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    match candidates.len() {
        0 => "there are none".to_owned(),
        1 => format!("the only one is {}", listed[0]),
        n if n <= LISTED => format!("the choices are {}", listed.join(", ")),
        n => format!("the choices are {} and {} more", listed.join(", "), n - LISTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_offered_and_otherwise_all_are() {
        assert_eq!(suggest("wiht", ["when", "with"]), "did you mean `with`?");
        assert_eq!(suggest("create_pr", ["create-pr"]), "did you mean `create-pr`?");
        assert_eq!(suggest("zzz", ["a", "b"]), "the choices are `a`, `b`");
        assert_eq!(suggest("zzz", []), "there are none");
    }
}
