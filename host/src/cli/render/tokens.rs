//! The API's named tokens.

use stepwell_engine::operator::Token;
use stepwell_engine::os::clock;

use super::table::headed;

pub fn tokens(tokens: &[Token]) -> String {
    let row = |token: &Token| {
        let expires = match token.expires_at {
            Some(_) if token.has_expired(clock::now()) => "expired".to_owned(),
            Some(time) => time.to_string(),
            None => "never".to_owned(),
        };
        let plans = token.plans.as_ref().map_or("all".to_owned(), |plans| plans.join(", "));
        [token.name.clone(), token.role.to_string(), plans, token.created_at.to_string(), expires]
    };
    headed(["TOKEN", "ROLE", "PLANS", "CREATED", "EXPIRES"], tokens.iter().map(row))
}
