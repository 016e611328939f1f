//! Lists that come a page at a time, with a `Link` header to the next.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::Uri;
use http::header::LINK;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

/// How many items a page may have.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(inline, extend("minimum" = 1, "maximum" = Limit::MOST, "default" = Limit::default().0))]
pub struct Limit(usize);

impl Limit {
    const MOST: usize = 1000;

    /// How many items to ask the store for. The extra one tells whether there is another page.
    pub fn and_one(self) -> usize {
        self.0 + 1
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        match limit {
            1..=Self::MOST => Ok(Self(limit)),
            _ => Err(format!("a page has 1 to {} items; follow `Link` for more", Self::MOST)),
        }
    }
}

/// How many items come before a page, in a list that has no cursor. They are all read.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(inline, extend("maximum" = Offset::MOST))]
pub struct Offset(usize);

impl Offset {
    const MOST: usize = 100_000;

    /// How many items to ask the store for.
    pub fn reach(self, limit: Limit) -> usize {
        self.0 + limit.and_one()
    }
}

impl TryFrom<usize> for Offset {
    type Error = String;

    fn try_from(offset: usize) -> Result<Self, String> {
        match offset {
            ..=Self::MOST => Ok(Self(offset)),
            _ => Err(format!("only the latest {} are paged; narrow the list", Self::MOST)),
        }
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    next: Option<String>,
}

impl<T> Page<T> {
    /// The first of `items`. The next page is at the same `uri`, with the parameter `name` set to
    /// the `cursor` of this page's last item.
    pub fn new<C: ToString>(
        mut items: Vec<T>,
        Limit(limit): Limit,
        uri: &Uri,
        name: &str,
        cursor: impl FnOnce(&T) -> C,
    ) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(|last| {
            let given = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(given.filter(|(key, _)| key != name))
                .append_pair(name, &cursor(last).to_string())
                .finish();
            format!("<{}?{query}>; rel=\"next\"", uri.path())
        });
        Self { items, next }
    }

    /// Those of `items` that come after an offset.
    pub fn at(mut items: Vec<T>, Offset(offset): Offset, limit: Limit, uri: &Uri) -> Self {
        items.drain(..offset.min(items.len()));
        Self::new(items, limit, uri, "offset", |_| offset + limit.0)
    }
}

impl<T: Serialize> IntoResponse for Page<T> {
    fn into_response(self) -> Response {
        (self.next.map(|link| [(LINK, link)]), Json(self.items)).into_response()
    }
}
