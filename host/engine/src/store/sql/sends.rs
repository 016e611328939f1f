//! Asks a grant's rate and its meter about one send, in the commit of its intent.

use anyhow::Result;
use stepwell_rules::effect::{Admission, Allowance};

use super::meters::{self, Reservation};
use super::rates::RateRequest;
use super::tx::Tx;
use crate::store::Commit;

/// What one send asks of its grant.
#[derive(Debug)]
pub struct SendRequest {
    pub rate: Option<RateRequest>,
    pub meter: Option<Reservation>,
}

/// The answers of those that were asked. The meter is asked only if the rate lets the send go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SendVerdict {
    pub admission: Option<Admission>,
    pub allowance: Option<Allowance>,
}

impl SendVerdict {
    pub fn may_go(&self) -> bool {
        matches!(self.admission, None | Some(Admission::Until(_)))
            && matches!(self.allowance, None | Some(Allowance::Reserved(_)))
    }
}

/// A commit whose guard fails asks nothing, so a worker that has lost its run takes no room.
pub fn ask(tx: &mut Tx<'_>, commit: &Commit) -> Result<SendVerdict> {
    let mut verdict = SendVerdict::default();
    let Some(SendRequest { rate, meter }) = commit.send.as_deref() else { return Ok(verdict) };
    let run = tx.hold(commit.run)?;
    if !run.satisfies(commit.guard) {
        return Ok(verdict);
    }
    verdict.admission = rate.as_ref().map(|rate| tx.rates.admit(tx.db, rate)).transpose()?;
    let meter = meter.as_ref().filter(|_| verdict.may_go());
    verdict.allowance = meter.map(|meter| meters::reserve(tx, run, meter)).transpose()?;
    Ok(verdict)
}
