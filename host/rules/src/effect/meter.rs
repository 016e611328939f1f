//! `meter`: a cap on an amount that a target reports in its answers, such as tokens.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Json;
use crate::syntax::reference::descend;
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::vars::Vars;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Meter {
    /// Dotted paths into an answer. Their numbers are added up.
    pub fields: Vec<String>,
    pub per_run: Option<f64>,
    /// For all runs of the plan, in a day of UTC.
    pub per_day: Option<f64>,
    /// What a call counts for until its answer says, if the plan sets that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<f64>,
}

/// What a meter has counted, for one run or for one day of a plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub settled: f64,
    /// The estimates of the calls in flight.
    pub reserved: f64,
    pub in_flight: u64,
}

/// What a meter says to a call that is about to be sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    /// It may go, and counts for this much from now on.
    Reserved(f64),
    /// That depends on what the calls in flight turn out to cost.
    Undecided,
    /// The cap with this key is reached.
    Spent { key: &'static str, used: f64, cap: f64 },
}

impl Meter {
    pub(crate) fn read(node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
        let table = node.table()?;
        table.allow("the meter", &["field", "per-run", "per-day", "estimate"])?;
        let field = table.require("field", "\"usage.total_tokens\"")?;
        let fields = if field.value.is_array() { field.list(path)? } else { vec![path(&field)?] };
        if fields.is_empty() {
            return Err(field.flaw("name a field, like \"usage.total_tokens\""));
        }
        let cap = |key| table.optional(key, |node| amount(node, vars));
        Ok(Self {
            fields,
            per_run: cap("per-run")?,
            per_day: cap("per-day")?,
            estimate: cap("estimate")?,
        })
    }

    /// `dearest` is the most that an answer has lately reported. Until something says what a call
    /// costs, calls go one at a time, and each counts for a tenth of the smaller cap.
    pub fn allow(&self, run: Tally, day: Tally, dearest: Option<f64>) -> Allowance {
        let known = self.estimate.or(dearest);
        let caps = [("per-run", self.per_run, run), ("per-day", self.per_day, day)];
        let caps = || caps.into_iter().filter_map(|(key, cap, tally)| Some((key, cap?, tally)));
        if let Some((key, cap, tally)) = caps().find(|(_, cap, tally)| tally.settled >= *cap) {
            return Allowance::Spent { key, used: tally.settled, cap };
        }
        if caps().any(|(_, cap, tally)| {
            tally.in_flight > 0 && (known.is_none() || tally.settled + tally.reserved >= cap)
        }) {
            return Allowance::Undecided;
        }
        Allowance::Reserved(
            known.or(caps().map(|(_, cap, _)| cap / 10.0).reduce(f64::min)).unwrap_or(0.0),
        )
    }

    /// What an answer says was used, if it has any of the fields.
    pub fn amount_in(&self, answer: &[u8]) -> Option<f64> {
        let answer = Json::parse(&encoding_rs::UTF_8.decode(answer).0).ok()?;
        let amount = |field: &String| {
            let found = descend(&answer, &field.split('.').collect::<Vec<_>>()).ok()?;
            number(found.as_str().trim_matches('"'))
        };
        self.fields.iter().filter_map(amount).reduce(|sum, amount| sum + amount)
    }
}

/// No answer can give anything back, or make a sum infinite.
fn number(text: &str) -> Option<f64> {
    const LARGEST: f64 = 1e18;
    text.parse().ok().filter(|amount: &f64| *amount >= 0.0).map(|amount| amount.min(LARGEST))
}

fn path(node: &Node<'_>) -> Result<String, Flaw> {
    match node.string()? {
        path if path.split('.').any(str::is_empty) || path.contains(['[', '$']) => {
            Err(node.flaw("write a field as keys with dots between, like \"usage.total_tokens\""))
        }
        path => Ok(path.to_owned()),
    }
}

fn amount(node: &Node<'_>, vars: &Vars) -> Result<f64, Flaw> {
    let amount = number(vars.constant(node)?.as_str());
    amount.ok_or_else(|| node.flaw(format!("`{}` takes a number that is not negative", node.key)))
}

impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "metering {}", self.fields.join(" + "))?;
        self.per_run.iter().try_for_each(|cap| write!(f, ", {cap} a run"))?;
        self.per_day.iter().try_for_each(|cap| write!(f, ", {cap} a day"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_that_are_there_are_added_up_and_nothing_counts_down() {
        let fields = vec!["usage.in".to_owned(), "usage.out".to_owned()];
        let meter = Meter { fields, per_run: None, per_day: None, estimate: None };
        let amount = |answer: &str| meter.amount_in(answer.as_bytes());
        assert_eq!(amount(r#"{ "usage": { "in": 3, "out": 0.5 } }"#), Some(3.5));
        assert_eq!(amount(r#"{"usage":{"in":"3","out":-9}}"#), Some(3.0));
        assert_eq!(amount(r#"{"usage":{"in":1e999}}"#), Some(1e18));
        for silent in ["", "[]", r#"{"usage":null}"#, r#"{"usage":{"in":"NaN"}}"#, r#"{"usage""#] {
            assert_eq!(amount(silent), None, "{silent}");
        }
    }
}
