//! Every cap on what a plan, an input or a plugin may hand to the host, with its default.
//!
//! Each bounds the host's memory or time, and sits well above real use. `docs/caps.md` lists them.

use super::cap::caps;
pub use super::cap::{Cap, OverCap, VARIABLE_PREFIX};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

caps! {
    /// The caps that a plan sets under `[caps]`. A run keeps them, so every worker cuts it alike.
    Caps, Plan {
        /// A run's or a step's input. Documents are copied into the guest and into the store.
        input: Bytes = 16 * MIB, up to 256 * MIB;
        state: Bytes = 16 * MIB, up to 256 * MIB;
        /// Also the stdout of a program.
        output: Bytes = 16 * MIB, up to 256 * MIB;
        /// Of those three, which are walked recursively.
        json_depth: Count = 256, up to JSON_DEPTH;
        /// A request's body, data for a file, or a command's stdin.
        request_body: Bytes = 16 * MIB, up to 256 * MIB;
        /// A request without its body: the URL and the headers, a path, or the arguments.
        request_head: Bytes = 64 * KIB, up to 16 * MIB;
        /// An answer's body, a file, a listing, or all that a command prints.
        answer_body: Bytes = 16 * MIB, up to 256 * MIB;
        /// All answers of one round, which are loaded together when it is attempted again.
        round_answers: Bytes = 48 * MIB, up to 2 * GIB;
        /// Refused ones count too.
        round_effects: Count = 10_000, up to 10_000_000;
        /// Calls out of the guest in one round, which burn no fuel.
        host_calls: Count = 10_000_000, up to usize::MAX;
        /// What one call may copy out of the guest. Above every finer cap, so that those speak
        /// first.
        host_call_bytes: Bytes = 48 * MIB, up to 2 * GIB;
        /// WASI's streams, pollables and requests live in the host's memory.
        handles: Count = 10_000, up to 1_000_000;
        /// All URLs and headers that a round hands to `wasi:http`, which its handles may keep.
        wasi_http_heads: Bytes = 16 * MIB, up to GIB;
        /// One call for random bytes, which costs the guest no fuel.
        random: Bytes = MIB, up to 64 * MIB;
        /// What one attempt may log. The rest is dropped with a notice.
        log: Bytes = MIB, up to 256 * MIB;
        /// Leases of one run. They are stored whole with each change.
        leases: Count = 1000, up to 100_000;
        lease_name: Bytes = KIB, up to 64 * KIB;
        /// Names of signals that one round may wait for.
        signal_names: Count = 1000, up to 100_000;
        /// Tool calls that one round may make. Each is a step, which is in memory until all have
        /// ended.
        tool_calls: Count = 10_000, up to 1_000_000;
        /// The inputs of one round's calls together, and also their results.
        tool_call_bytes: Bytes = 32 * MIB, up to GIB;
        /// Tools that call tools. A step's own calls are at depth 1.
        tool_depth: Count = 8, up to 64;
        /// Rounds of one run that execute at once, since each holds an instance.
        parallel_rounds: Count = 64, up to 4096;
    }
}

caps! {
    /// The caps on what all runs of a host share. The command takes them from `STEPWELL_CAP_…`.
    HostCaps, Variable {
        /// Stock Python components are about 20 MB.
        component: Bytes = 64 * MIB, up to GIB;
        /// Stock Python components take about 15 s on two cores.
        compile_time: Millis = 300_000, up to usize::MAX;
        compile_memory: Bytes = 4 * GIB, up to usize::MAX;
        /// For instantiating, whose cost differs by platform, and for listing a plugin's steps.
        start_fuel: Count = 1_000_000_000, up to usize::MAX;
        /// For listing a plugin's steps, which no step's `memory` covers.
        describe_memory: Bytes = 256 * MIB, up to usize::MAX;
        /// A script's own limit on recursion is reached within this.
        stack: Bytes = 8 * MIB, up to 64 * MIB;
        /// These three cost the host even when empty. Stock toolchains make a few dozen instances.
        memories: Count = 16, up to 256;
        tables: Count = 64, up to 1024;
        instances: Count = 256, up to 4096;
        /// One schema of a step.
        schema: Bytes = MIB, up to 64 * MIB;
        /// All pages of the tools that one MCP server lists.
        tool_list: Bytes = 8 * MIB, up to 256 * MIB;
        /// One check of a value against a schema that may be slow.
        schema_time: Millis = 30_000, up to usize::MAX;
        schema_memory: Bytes = 2 * GIB, up to usize::MAX;
        plan: Bytes = 16 * MIB, up to GIB;
        /// A file for `--inputs`, which is checked whole before any run starts.
        inputs: Bytes = 256 * MIB, up to usize::MAX;
        /// Runs that one such file may start.
        batch_runs: Count = 100_000, up to usize::MAX;
        payload: Bytes = MIB, up to 256 * MIB;
        /// The signals that are queued for one run, which are loaded with it.
        signals: Count = 10_000, up to usize::MAX;
        signal_bytes: Bytes = 64 * MIB, up to usize::MAX;
        /// The body of a request to `serve`, which is read whole before anything is done.
        api_body: Bytes = 16 * MIB, up to GIB;
        /// Each takes a file descriptor, of which runs need their share.
        api_connections: Count = 512, up to 1_000_000;
        /// For a client to send a request's head, to send its body, or to take more of an answer.
        api_wait: Millis = 30_000, up to 3_600_000;
    }
}

impl HostCaps {
    /// All names and schemas of one plugin, which stay in memory for as long as it does.
    pub fn catalogue_bytes(&self) -> usize {
        8 * self.schema.amount
    }
}

/// Bytes of one write's body that the ledger keeps as evidence.
pub const KEPT_BODY_BYTES: usize = 64 * KIB;

/// The same for a read, such as a call of a model, which repeats all that came before.
pub const KEPT_READ_BYTES: usize = KIB;
/// Bytes of a run's output that lists and event streams still carry.
pub const LISTED_OUTPUT_BYTES: usize = 16 * KIB;
/// Bytes of a log line or a failure's message. The rest is cut.
pub const MESSAGE_BYTES: usize = 8 * KIB;
/// What a log line costs besides its text, so that empty lines count too.
pub const LOG_LINE_OVERHEAD: usize = 64;
/// Nesting of a value written in a plan. The stored plan must stay within its parser's limit.
pub const PLAN_DEPTH: usize = 32;
/// Nesting of any JSON at all, which the host's stack must bear.
pub const JSON_DEPTH: usize = 512;
