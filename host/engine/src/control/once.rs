//! `once list` and `once forget`.

use anyhow::Result;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::run::{Objection, Verb};

use super::{Stepwell, Verdict};
use crate::store::{OnceFilter, OnceReport};

impl OnceFilter {
    /// Selects by the start of a key, and by a value as a person types it: `42` is also `"42"`.
    pub fn new(
        key: Option<&str>,
        plan: Option<String>,
        name: Option<String>,
        value: Option<&str>,
    ) -> Verdict<Self> {
        let range = |start: &str| {
            let filled = |digit: &str| {
                format!("{start}{}", digit.repeat(64_usize.saturating_sub(start.len())))
                    .parse::<Digest>()
                    .ok()
            };
            let keys = filled("0").zip(filled("f")).filter(|_| start.len() >= 8);
            keys.ok_or_else(|| {
                Objection::Invalid(
                    "give 8 or more hex digits of the key, as `once list` prints them".to_owned(),
                )
            })
        };
        let spellings = |text: &str| {
            let values =
                Json::parse(text).into_iter().chain([serde_json::Value::from(text).into()]);
            values.map(|value| value.canonical_text()).collect()
        };
        Ok(Self { keys: key.map(range).transpose()?, plan, name, values: value.map(spellings) })
    }
}

impl Stepwell {
    /// The `once` values that are taken, the latest first.
    pub async fn once_values(&self, filter: OnceFilter, limit: usize) -> Result<Vec<OnceReport>> {
        self.store.once_values(filter, limit).await
    }

    /// Frees values, so that their steps run again, and says how many. One whose step has not ended
    /// stays taken.
    pub async fn forget_once(&self, filter: OnceFilter) -> Result<u64> {
        let OnceFilter { keys, plan, name, values } = &filter;
        let value = values.as_ref().and_then(|values| values.first());
        let details = [
            keys.map(|(key, _)| key.short()),
            plan.as_ref().map(|it| format!("--plan {it}")),
            name.as_ref().map(|it| format!("--name {it}")),
            value.map(|it| format!("--value {it}")),
        ];
        let details = details.into_iter().flatten().collect::<Vec<_>>().join(" ");
        self.store.forget_once(filter, self.act(Verb::Once, &format!("forget {details}"))).await
    }
}
