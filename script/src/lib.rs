//! QuickJS, as a module whose whole state is in its memory between two calls of [`turn`].
//!
//! All that knows of steps is in `runtime/`, which the host hands over with the first turn.

mod allocator;
mod host;
mod modules;
mod native;

use std::cell::OnceCell;

use rquickjs::{Context, Ctx, Function, Persistent, Result, Runtime};

/// Of the 512 KiB that `rebuild` links with. The rest is for what runs between two checks.
const STACK_BYTES: usize = 448 << 10;

struct Engine {
    context: Context,
    turn: Persistent<Function<'static>>,
}

thread_local! {
    static ENGINE: OnceCell<Engine> = const { OnceCell::new() };
}

/// Answers the host's message. The first one is the source of the runtime.
#[unsafe(no_mangle)]
pub extern "C" fn turn() {
    ENGINE.with(|engine| match engine.get() {
        None => drop(engine.set(boot().expect("the engine starts"))),
        Some(Engine { context, turn }) => context.with(|ctx| {
            let called = turn.clone().restore(&ctx).and_then(|turn| turn.call::<_, ()>(()));
            or_trap(&ctx, called);
        }),
    });
}

fn boot() -> Result<Engine> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_loader(modules::Hooks, modules::Hooks);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
        let noted = native::hook(&ctx, "rejected");
        noted.and_then(|hook| hook.call::<_, ()>((promise, reason, handled))).ok();
    })));
    let context = Context::full(&runtime)?;
    let turn = context.with(|ctx| {
        let start = || {
            native::install(&ctx)?;
            native::evaluate(ctx.clone(), "stepwell:runtime".to_owned(), host::read(0))?;
            native::hook(&ctx, "turn")
        };
        Persistent::save(&ctx, or_trap(&ctx, start()))
    });
    Ok(Engine { context, turn })
}

/// The runtime catches what a script throws, so this is for a script that has broken the runtime.
fn or_trap<T>(ctx: &Ctx<'_>, result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        host::log(host::ERROR, &rquickjs::CaughtError::from_error(ctx, error).to_string());
        std::process::abort()
    })
}
