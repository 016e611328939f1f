//! Reading a run's output, which may be larger than memory.

use anyhow::Result;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use stepwell_rules::run::{Items, Run, RunId};

use super::Stepwell;

/// What one page of items aims at.
const PAGE_BYTES: usize = 256 << 10;

impl Stepwell {
    /// The JSON of a run's output in pieces, unless the run has none. The output of a step with
    /// `each` is read a few items at a time.
    pub async fn output(&self, id: RunId) -> Result<Option<BoxStream<'static, Result<String>>>> {
        let piece = |text: &str| stream::iter([Ok(text.to_owned())]);
        let Run { output, output_items, .. } = self.store.run(id).await?;
        let Some(all) = output_items else {
            return Ok(output.map(|whole| piece(whole.as_str()).boxed()));
        };
        let store = self.store.clone();
        let pages = stream::try_unfold((all, 1), move |(rest, limit)| {
            let store = store.clone();
            async move {
                let outputs = store.outputs(id, rest, limit).await?;
                let Some(&(last, _)) = outputs.last() else { return Ok(None) };
                let mut page = if rest == all { String::new() } else { ",".to_owned() };
                page += &outputs
                    .iter()
                    .map(|(_, output)| output.as_str())
                    .collect::<Vec<_>>()
                    .join(",");
                let limit = (limit * PAGE_BYTES / page.len()).clamp(1, 4 * limit);
                Ok(Some((page, (Items { first_number: last + 1, ..rest }, limit))))
            }
        });
        Ok(Some(piece("[").chain(pages.into_stream()).chain(piece("]")).boxed()))
    }
}
