//! The imports of `plugin.wit`, served by the trial's world.

use super::answer::Reply;
use super::{Answer, Effect, ScriptedTool, world};
use crate::bindings::stepwell::plugin::host::{Level, ToolInfo};
use crate::bindings::stepwell::plugin::types::EffectError;
use crate::bindings::stepwell::plugin::{commands, files, http};

fn effect(name: String, body: &[u8]) -> Effect {
    Effect { name, headers: Vec::new(), body: body.to_owned() }
}

fn ask(effect: Effect, is_write: bool) -> Result<Reply, EffectError> {
    world::with(|world| world.perform(effect, is_write, None)).0
}

fn change(verb: &str, grant: &str, path: &str, data: &[u8]) -> Result<(), EffectError> {
    let effect = effect(format!("{verb} {grant}/{path}"), data);
    world::with(|world| world.perform(effect, true, Some(Answer::file("")))).0.map(drop)
}

fn misfit(effect: &str, fitting: &str) -> ! {
    panic!("{effect} is answered with `Answer::{fitting}` or `Answer::error`")
}

pub fn send(request: &http::Request) -> Result<http::Response, EffectError> {
    let http::Request { method, url, headers, body } = request.clone();
    let is_write = !["GET", "HEAD"].contains(&&*method);
    match ask(Effect { name: format!("{method} {url}"), headers, body }, is_write)? {
        Reply::Http(response) => Ok(response),
        _ => misfit("a request", "http"),
    }
}

pub fn read(grant: &str, path: &str) -> Result<Vec<u8>, EffectError> {
    match ask(effect(format!("read {grant}/{path}"), &[]), false)? {
        Reply::File(content) => Ok(content),
        _ => misfit("a read", "file"),
    }
}

pub fn entries(grant: &str, path: &str) -> Result<Vec<files::Entry>, EffectError> {
    match ask(effect(format!("entries {grant}/{path}"), &[]), false)? {
        Reply::Entries(entries) => Ok(entries),
        _ => misfit("a listing", "entries"),
    }
}

pub fn write(grant: &str, path: &str, data: &[u8]) -> Result<(), EffectError> {
    change("write", grant, path, data)
}

pub fn append(grant: &str, path: &str, data: &[u8]) -> Result<(), EffectError> {
    change("append", grant, path, data)
}

pub fn remove(grant: &str, path: &str) -> Result<(), EffectError> {
    change("remove", grant, path, &[])
}

pub fn run(grant: &str, args: &[String], stdin: &[u8]) -> Result<commands::Output, EffectError> {
    let name = args.iter().fold(format!("run {grant}"), |name, arg| format!("{name} {arg}"));
    match ask(effect(name, stdin), true)? {
        Reply::Exit(output) => Ok(output),
        _ => misfit("a command", "exit"),
    }
}

pub fn hold(name: &str, expires_unix_ms: u64, renewable: bool) {
    world::with(|world| world.leases.insert(name.to_owned(), (expires_unix_ms, renewable)));
}

pub fn release(name: &str) {
    world::with(|world| world.leases.remove(name));
}

pub fn now_unix_ms() -> u64 {
    world::with(|world| world.now_ms)
}

pub fn random(len: u32) -> Vec<u8> {
    world::with(|world| (0..len).map(|_| world.random_byte()).collect())
}

/// A function that only logs can be tested without a harness.
pub fn log(_: Level, message: &str) {
    world::WORLD.with_borrow_mut(|world| {
        world.iter_mut().for_each(|world| world.log.push(message.to_owned()))
    });
}

pub fn tools() -> Vec<ToolInfo> {
    let info = |ScriptedTool { name, input_schema, .. }: &ScriptedTool| ToolInfo {
        name: name.clone(),
        summary: String::new(),
        input_schema: Some(input_schema.clone()),
    };
    world::with(|world| world.script.tools.iter().map(info).collect())
}
