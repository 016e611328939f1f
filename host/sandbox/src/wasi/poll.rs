//! `wasi:io/poll`, with no real time in its answers.
//!
//! Nothing that a guest can poll makes progress in the background. So what is ready depends only
//! on what the guest has done, and when nothing is, the next thing to happen is its earliest timer.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use wasmtime::component::{LinkerInstance, Resource};
use wasmtime::{Result, StoreContextMut, bail};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll::Host;

use crate::guest::Guest;

type Pollable = Resource<DynPollable>;

pub fn replace(poll: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    poll.func_wrap_async(
        "poll",
        |mut store: StoreContextMut<'_, Guest>, (list,): (Vec<Pollable>,)| {
            Box::new(async move { Ok((store.data_mut().wait_for_any(&list).await?,)) })
        },
    )?;
    poll.func_wrap_async(
        "[method]pollable.block",
        |mut store: StoreContextMut<'_, Guest>, (one,): (Pollable,)| {
            Box::new(async move { store.data_mut().wait_for_any(&[one]).await.map(drop) })
        },
    )?;
    poll.func_wrap_async(
        "[method]pollable.ready",
        |mut store: StoreContextMut<'_, Guest>, (one,): (Pollable,)| {
            Box::new(async move { Ok((store.data_mut().ready_among(&[one]).await?.is_some(),)) })
        },
    )
}

impl Guest {
    async fn wait_for_any(&mut self, list: &[Pollable]) -> Result<Vec<u32>> {
        loop {
            self.clock.take_alarm();
            if let Some(ready) = self.ready_among(list).await? {
                return Ok(ready);
            }
            match self.clock.take_alarm() {
                Some(time) => self.clock.sleep_until(time).await,
                None if self.fail_unfinished_requests() => {}
                None => bail!("the step waits for something that can never happen"),
            }
        }
    }

    async fn ready_among(&mut self, list: &[Pollable]) -> Result<Option<Vec<u32>>> {
        self.caps.handles.check("a list of pollables", list.len())?;
        self.send_finished_requests().await?;
        // The guest was held while its request was under way. A timer that has fallen due meanwhile
        // must not beat the answer, or the guest would give up on a write that was made.
        match self.clock.clone().holding_timers(|| self.look_at(list))? {
            None => self.look_at(list),
            ready => Ok(ready),
        }
    }

    fn look_at(&mut self, list: &[Pollable]) -> Result<Option<Vec<u32>>> {
        let list = list.iter().map(|pollable| Resource::new_borrow(pollable.rep())).collect();
        // Otherwise the runtime makes things look unready when the task has had its share.
        let polled = pin!(tokio::task::unconstrained(self.handles.poll(list)));
        match polled.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(ready) => ready.map(Some),
            Poll::Pending => Ok(None),
        }
    }
}
