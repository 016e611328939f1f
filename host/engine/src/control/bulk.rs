//! Acting on many runs at once.

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

/// Does some work for each item, many at once so that their commits are grouped. Gives the results
/// in order.
pub async fn each<T, R, F>(items: Vec<T>, work: impl Fn(T) -> F) -> Result<Vec<R>>
where
    F: Future<Output = Result<R>>,
{
    const AT_ONCE: usize = 256;

    let (mut items, mut results) = (items.into_iter(), Vec::new());
    let mut under_way: FuturesOrdered<_> = items.by_ref().take(AT_ONCE).map(&work).collect();
    while let Some(result) = under_way.next().await {
        results.push(result?);
        under_way.extend(items.next().map(&work));
    }
    Ok(results)
}
