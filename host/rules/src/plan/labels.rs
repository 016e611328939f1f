//! `labels`: keys and values that runs are found by.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::json::Shape;
use crate::base::text;
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::{Scope, Template};

/// Of a plan, a step or a command.
const MOST: usize = 32;
const KEY_BYTES: usize = 64;
const VALUE_BYTES: usize = 256;

/// The value of each label, by its key.
pub type Labels = BTreeMap<String, String>;

/// Labels as a plan writes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LabelTemplates(Vec<(String, Template)>);

impl LabelTemplates {
    pub(super) fn read(
        node: &Node<'_>,
        mut value: impl FnMut(&Node<'_>) -> Result<Template, Flaw>,
    ) -> Result<Self, Flaw> {
        let entries: Vec<_> = node.table()?.entries().collect();
        if entries.len() > MOST {
            return Err(node.flaw(format!("these are more than {MOST} labels; remove some")));
        }
        let label = |node: &Node<'_>| {
            check_key(node.key).map_err(|why| Flaw::new(&node.key_span, why))?;
            if node.value.is_table() || node.value.is_array() {
                return Err(node.expected("a string, a number or a boolean"));
            }
            Ok((node.key.to_owned(), value(node)?))
        };
        entries.iter().map(label).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Only those that refer to nothing.
    pub(super) fn constants(&self) -> Self {
        Self(self.0.iter().filter(|(_, value)| value.references().is_empty()).cloned().collect())
    }

    /// A label whose value is null is left out.
    pub fn render(&self, scope: Scope<'_>) -> Result<Labels, String> {
        let mut labels = Labels::new();
        for (key, template) in &self.0 {
            let json = template
                .render(scope)
                .map_err(|why| format!("in the label `{key}`, {}", why.message))?
                .json;
            let value = match json.part().shape() {
                Shape::String(text) => text,
                Shape::Other if json.as_str() == "null" => continue,
                Shape::Other => json.to_string(),
                Shape::Array(_) | Shape::Object(_) => {
                    let kind = json.part().kind();
                    return Err(format!(
                        "the label `{key}` is {kind}; give it a string or a number"
                    ));
                }
            };
            check_label_pair(key, &value)?;
            labels.insert(key.clone(), value);
        }
        Ok(labels)
    }
}

/// Refuses a label that could not be shown, or typed as `KEY=VALUE`.
pub fn check_label_pair(key: &str, value: &str) -> Result<(), String> {
    check_key(key)?;
    if value.len() <= VALUE_BYTES && !value.chars().any(text::is_unprintable) {
        return Ok(());
    }
    Err(format!(
        "the value of the label `{key}` takes up to {VALUE_BYTES} bytes, with no control character"
    ))
}

fn check_key(key: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
    if (1..=KEY_BYTES).contains(&key.len()) && key.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(format!("a label's key takes 1 to {KEY_BYTES} letters, digits, `_`, `-`, `.` and `/`"))
}
