//! Values in URLs. A value is data, and cannot change the route or the query around it.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::reference::Reference;
use crate::base::text;

/// All but the unreserved characters of RFC 3986.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub struct UrlBuilder<'a> {
    url: String,
    /// Where each value stands that is data in the path.
    in_path: Vec<(&'a Reference, Range<usize>)>,
}

impl<'a> UrlBuilder<'a> {
    pub fn len(&self) -> usize {
        self.url.len()
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.url.push_str(text);
    }

    pub(crate) fn push_value(&mut self, reference: &'a Reference, value: &str, is_last: bool) {
        let (host, rest) = self.host_and_rest();
        let follows_host = !host.is_empty() && rest.is_empty() && value.starts_with(['/', '?']);
        if reference.is_url_text || (is_last && follows_host) {
            return self.push_text(value);
        }
        let (start, is_in_path) = (self.url.len(), !rest.is_empty() && !rest.contains(['?', '#']));
        self.url.extend(utf8_percent_encode(value, ENCODED));
        self.in_path.extend(is_in_path.then_some((reference, start..self.url.len())));
    }

    /// Fails if a value makes a segment that servers drop, or that leads up.
    pub fn finish(self) -> Result<String, String> {
        for (reference, place) in &self.in_path {
            let (before, after) = (&self.url[..place.start], &self.url[place.end..]);
            let start = before.rfind('/').map_or(0, |slash| slash + 1);
            let segment =
                &self.url[start..place.end + after.find(['/', '?', '#']).unwrap_or(after.len())];
            // Some servers decode a slash before they resolve the path.
            let leads_up =
                segment.split("%2F").flat_map(|part| part.split("%5C")).any(|part| part == "..");
            if leads_up || matches!(segment, "" | ".") {
                let made = match segment {
                    "" => "an empty path segment".to_owned(),
                    _ => format!("the path segment `{}`", text::clip(segment, 100)),
                };
                return Err(format!(
                    "`{reference}` gives the URL {made}, which would lead to another route"
                ));
            }
        }
        Ok(self.url)
    }

    /// What has been written after the scheme.
    fn host_and_rest(&self) -> (&str, &str) {
        let after_scheme = self.url.split_once("://").map_or("", |(_, after)| after);
        after_scheme.split_at(after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len()))
    }
}
