//! Asks a grant's rate and its meter about one send, in one commit.

use anyhow::Result;
use stepwell_rules::effect::{Admission, Allowance};

use super::Store;
use super::meters::{self, Reservation};
use super::rates::RateRequest;
use super::shared::Shared;
use super::tx::Tx;
use super::writer::WriteOptions;

impl Store {
    /// The meter is asked only if the rate lets the send go.
    pub async fn ask_to_send(
        &self,
        rate: Option<RateRequest>,
        meter: Option<Reservation>,
    ) -> Result<(Option<Admission>, Option<Allowance>)> {
        if rate.is_none() && meter.is_none() {
            return Ok((None, None));
        }
        let rates = rate.iter().map(|rate| Shared::Rate(rate.key));
        let meters = meter.iter().map(|meter| Shared::Meter(meter.run, meter.grant.clone()));
        let (run, shared) = (meter.as_ref().map(|meter| meter.run), rates.chain(meters).collect());
        let ask = move |tx: &mut Tx<'_>| {
            let admission = rate.as_ref().map(|rate| tx.rates.admit(tx.db, rate)).transpose()?;
            let meter = meter.as_ref().filter(|_| !matches!(admission, Some(Admission::Turn(_))));
            Ok((admission, meter.map(|meter| meters::reserve(tx, meter)).transpose()?))
        };
        self.enter().await.writer.write_on(WriteOptions { run, shared, deadline: None }, ask).await
    }
}
