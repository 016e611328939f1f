//! The steps that every plan can use as `std.NAME`.

mod agent;
mod command;
mod fields;
mod files;
mod flow;
mod http;
mod text;

stepwell_sdk::export!(
    flow::echo,
    flow::sleep,
    flow::await_signal,
    http::request,
    files::read,
    files::write,
    files::append,
    command::command,
    agent::agent,
);
