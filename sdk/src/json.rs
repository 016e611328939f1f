//! Reading JSON into a step's types.

use serde::de::DeserializeOwned;

/// Like `serde_json::from_str`, but half of a surrogate pair is no error. JSON allows one, as when
/// a model's reply ends in the middle of an emoji, and it becomes U+FFFD.
pub fn from_str<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|error| match replace_lone_surrogates(json) {
        Some(mended) => serde_json::from_str(&mended),
        None => Err(error),
    })
}

/// `None` if there is none.
fn replace_lone_surrogates(json: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (None::<String>, 0);
    while let Some(at) = json.get(next..).and_then(|rest| Some(next + rest.find('\\')?)) {
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => next = at + 12,
            (Some(0xD800..0xE000), _) => {
                mended.get_or_insert_with(|| json.to_owned()).replace_range(next..at + 6, "fffd");
            }
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_half_that_stands_alone_is_replaced() {
        let text: String = super::from_str(r#""\udc00 \\ud800 \ud83d\ude00\ud83d""#).unwrap();
        assert_eq!(text, "\u{FFFD} \\ud800 😀\u{FFFD}");
    }
}
