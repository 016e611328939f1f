//! The functions that the runtime cannot write in JavaScript. `runtime/native.ts` declares them.

use std::cell::{Cell, RefCell};

use rand::rngs::ChaCha20Rng;
use rand::{Rng, RngExt, SeedableRng};
use rquickjs::context::EvalOptions;
use rquickjs::function::Func;
use rquickjs::{Ctx, Function, Module, Object, Persistent, Result, TypedArray, Value};

use crate::host;

type Bytes<'js> = TypedArray<'js, u8>;

thread_local! {
    static NATIVE: RefCell<Option<Persistent<Object<'static>>>> = const { RefCell::new(None) };
    static NOW_MS: Cell<f64> = const { Cell::new(0.0) };
    static RANDOM: RefCell<ChaCha20Rng> = RefCell::new(ChaCha20Rng::from_seed([0; 32]));
    /// Whether anything has read the time or drawn a random number.
    static HAS_LOOKED: Cell<bool> = const { Cell::new(false) };
}

/// QuickJS's clock.
#[unsafe(no_mangle)]
extern "C" fn __rquickjs_host_now_us() -> f64 {
    HAS_LOOKED.set(true);
    NOW_MS.get() * 1000.0
}

/// Makes the global `native`, which the runtime takes away.
pub fn install<'js>(ctx: &Ctx<'js>) -> Result<()> {
    let native = Object::new(ctx.clone())?;
    native.set("readText", Func::from(|part| text_of(&host::read(part))))?;
    native.set("readBytes", Func::from(|ctx: Ctx<'js>, part| bytes(ctx, &host::read(part))))?;
    native.set("addText", Func::from(|text| utf8(text).map(|text| host::add(text.as_bytes()))))?;
    native.set("addBytes", Func::from(|bytes| with_bytes(&bytes, host::add)))?;
    native.set("open", Func::from(|name: String| host::open(&name)))?;
    native.set("log", Func::from(|level, text| utf8(text).map(|text| host::log(level, &text))))?;
    native.set("encode", Func::from(|ctx: Ctx<'js>, text| bytes(ctx, utf8(text)?.as_bytes())))?;
    native.set("decode", Func::from(|bytes| with_bytes(&bytes, text_of)))?;
    native
        .set("isUtf8", Func::from(|bytes| with_bytes(&bytes, |it| str::from_utf8(it).is_ok())))?;
    native.set("setNow", Func::from(|ms| NOW_MS.set(ms)))?;
    native.set("seed", Func::from(seed))?;
    native.set("random", Func::from(|| draw(|random| random.random::<f64>())))?;
    native.set("randomBytes", Func::from(random_bytes))?;
    native.set("takeHasLooked", Func::from(|| HAS_LOOKED.take()))?;
    native.set("runJobs", Func::from(run_jobs))?;
    let named = |ctx: Ctx<'js>, name, source| evaluate(ctx, name, utf8(source)?.into());
    native.set("evaluate", Func::from(named))?;
    let declare = |ctx: Ctx<'js>, name: String, source: String| Module::declare(ctx, name, source);
    native
        .set("parse", Func::from(move |ctx, name, source| declare(ctx, name, source).map(drop)))?;
    NATIVE.set(Some(Persistent::save(ctx, native.clone())));
    ctx.globals().set("native", native)
}

/// A function that the runtime has put on `native`.
pub fn hook<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    let native = NATIVE.with_borrow(Clone::clone).ok_or(rquickjs::Error::Unknown)?;
    native.restore(ctx)?.get(name)
}

/// Runs a classic script, under a name that stacks show.
pub fn evaluate(ctx: Ctx<'_>, name: String, source: Vec<u8>) -> Result<Value<'_>> {
    let mut options = EvalOptions::default();
    options.filename = Some(name);
    ctx.eval_with_options(source, options)
}

fn run_jobs(ctx: Ctx<'_>) -> Result<()> {
    ctx.drain_jobs().or_else(|error| Err(ctx.throw(error.into_value(&ctx)?)))
}

fn seed(part: u32) {
    RANDOM.set(ChaCha20Rng::from_seed(host::read(part).try_into().unwrap_or_default()));
}

fn draw<T>(from: impl FnOnce(&mut ChaCha20Rng) -> T) -> T {
    HAS_LOOKED.set(true);
    RANDOM.with_borrow_mut(from)
}

fn random_bytes(ctx: Ctx<'_>, count: usize) -> Result<Bytes<'_>> {
    let mut drawn = vec![0; count];
    draw(|random| random.fill_bytes(&mut drawn));
    bytes(ctx, &drawn)
}

fn bytes<'js>(ctx: Ctx<'js>, bytes: &[u8]) -> Result<Bytes<'js>> {
    TypedArray::new_copy(ctx, bytes)
}

fn with_bytes<T>(array: &Bytes<'_>, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: no JavaScript runs while they are read, so the buffer stays as it is.
    read(unsafe { array.as_bytes() }.unwrap_or_default())
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Half of a surrogate pair becomes one U+FFFD.
fn utf8(text: rquickjs::String<'_>) -> Result<String> {
    text.to_string().or_else(|_| hook(text.ctx(), "wellFormed")?.call((text.clone(),)))
}
