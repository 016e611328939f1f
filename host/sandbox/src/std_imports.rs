//! What the host does for the built-in plugin alone. It is no part of the contract with others.

use anyhow::Result;
use stepwell_rules::base::Json;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::plan::Schema;
use stepwell_rules::run::{Ending, Reason, Trouble};
use tokio::sync::oneshot;
use wasmtime::component::Linker;

use crate::guest::Guest;
use crate::guest_call::GuestCall;
use crate::{Halt, Share};

pub const PACKAGE: &str = "stepwell:std/";

/// A check burns no fuel, so a round gets few.
const MOST_CHECKS: usize = 4;

/// How a value departs from a schema if it does, or else why that is no schema.
pub type Misfit = Result<Option<String>, String>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut schemas = linker.instance(&format!("{PACKAGE}schemas@0.1.0"))?;
    schemas.func_wrap_async("misfit", |mut store, (schema, value): (String, String)| {
        let (guest, (reply, answer)) = (store.data_mut(), oneshot::channel());
        guest.call_count.schema_checks += 1;
        if guest.call_count.schema_checks <= MOST_CHECKS {
            guest.messages.send(GuestCall::Misfit { schema, value, reply }).ok();
        }
        Box::new(async {
            Ok((answer
                .await
                .map_err(|_| wasmtime::format_err!("the round has made too many checks"))?,))
        })
    })
}

pub async fn misfit(share: &Share, caps: &Caps, schema: &str, value: &str) -> Result<Misfit, Halt> {
    let schema = match Json::parse_within(schema, share.schemas.cap, caps.json_depth) {
        Ok(schema) => Schema::new(Some(&schema)),
        Err(why) => return Ok(Err(why.to_string())),
    };
    let value = match (schema.vet(), Json::parse_within(value, caps.output, caps.json_depth)) {
        (Err(why), _) => return Ok(Err(why.to_owned())),
        (Ok(()), Err(why)) => return Ok(Ok(Some(why.to_string()))),
        (Ok(()), Ok(value)) => value,
    };
    match share
        .schemas
        .check(share, &schema, &value, |how| Trouble::new(Reason::BadOutput, how))
        .await?
    {
        None => Ok(Ok(None)),
        Some(Ending::Stopped(Trouble { reason: Reason::BadOutput, message, .. })) => {
            Ok(Ok(Some(message)))
        }
        Some(ending) => Err(Halt::End(ending)),
    }
}
