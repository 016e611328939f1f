//! What the machine can run short of. That is no fault of the work that meets it.

use std::error::Error;
use std::{io, iter};

use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("the process has run out of open files; raise `ulimit -n`, or lower --concurrency")]
    Files,
    #[error("the machine has run out of memory; free some, or raise the limit of this process")]
    Memory,
    #[error(
        "the machine has run out of threads and processes; end some, or raise `ulimit -u` or the container's limit"
    )]
    Threads,
}

impl Shortage {
    /// The one that has caused an error, if any has. Not for I/O that never blocks, whose `EAGAIN`
    /// means something else.
    pub fn behind(error: &(dyn Error + 'static)) -> Option<Self> {
        iter::successors(Some(error), |&error| error.source()).find_map(|error| {
            let of_io = || Errno::from_io_error(error.downcast_ref::<io::Error>()?);
            match error.downcast_ref().copied().or_else(of_io)? {
                Errno::MFILE | Errno::NFILE => Some(Self::Files),
                Errno::NOMEM => Some(Self::Memory),
                Errno::AGAIN => Some(Self::Threads),
                _ => None,
            }
        })
    }
}
