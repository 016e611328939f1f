//! A Stepwell plugin. `cargo doc -p stepwell-sdk --open` shows all that a step can do.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_sdk::{Next, Result, again, done, files, step};

stepwell_sdk::export!(greet);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Party {
    /// Whom to greet.
    names: Vec<String>,
    /// How long to wait after each greeting.
    #[serde(default)]
    gap_ms: u64,
}

/// Greets each guest in a file, and returns how many there were.
#[step]
fn greet(party: Party, greeted: Option<usize>) -> Result<Next<usize, usize>> {
    let greeted = greeted.unwrap_or(0);
    let Some(name) = party.names.get(greeted) else {
        return Ok(done(greeted));
    };
    files::append("out", "greetings.txt", format!("Hello, {name}!\n"))?;
    // This ends the round. The count is saved, and the next round gets it.
    Ok(again(greeted + 1).after(Duration::from_millis(party.gap_ms)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stepwell_sdk::testing::Harness;

    use super::*;

    #[test]
    fn each_guest_is_greeted_once_wherever_the_step_is_interrupted() {
        let trial = Harness::of::<greet>().drill(json!({ "names": ["Ada", "Grace"] }));
        let written: String = trial.effects.iter().map(|effect| effect.text()).collect();
        assert_eq!(written, "Hello, Ada!\nHello, Grace!\n");
        assert_eq!(trial.output, Ok(json!(2)));
    }
}
