//! How a helper ends.

/// How a helper tells its parent what became of the job. Its stderr may quote its input, so that
/// decides nothing.
#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    ParentGone = 1,
    /// Its stderr has the objection.
    Objects = 3,
    OutOfMemory = 4,
    OutOfThreads = 5,
}

impl Exit {
    pub fn now(self) -> ! {
        std::process::exit(self as i32)
    }
}
