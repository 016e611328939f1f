//! Finds the parts of an input that a step takes for URLs.

use super::schema_tree::Subschemas;
use crate::syntax::Template;
use crate::syntax::reference::Reference;

impl Template {
    /// Makes a [`Template::Url`] of each text for which the schema has `format: "uri"`. Fails with
    /// a reference that keeps its URL from ever being valid.
    pub(super) fn find_urls(&mut self, schema: &Subschemas<'_>) -> Result<(), Reference> {
        match self {
            Self::Text(pieces) if schema.is_uri() => {
                if let [Self::Reference(first), next, ..] = &pieces[..]
                    && !first.is_url_text
                    && !matches!(next, Self::Literal(text) if text.as_str().starts_with("\"://"))
                {
                    return Err(first.clone());
                }
                *self = Self::Url(std::mem::take(pieces));
                Ok(())
            }
            Self::Object(members) => {
                members.iter_mut().try_for_each(|(key, member)| member.find_urls(&schema.at(key)))
            }
            Self::Array(items) => (0..)
                .zip(items)
                .try_for_each(|(index, item)| item.find_urls(&schema.at(&index.to_string()))),
            _ => Ok(()),
        }
    }
}
