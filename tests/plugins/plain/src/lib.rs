//! A test component that knows nothing of Stepwell: plain functions, and a program.

#![cfg(target_arch = "wasm32")]
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, clippy::unwrap_used)]

wit_bindgen::generate!("plain");

use exports::test::plain::shapes;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::InputStream;

struct Plain;

export!(Plain);
wasip2::cli::command::export!(Plain);

impl Guest for Plain {
    fn name() -> String {
        "world".to_owned()
    }

    fn divide(dividend: i64, divisor: i64, fallback: Option<i64>) -> Result<i64, String> {
        dividend.checked_div(divisor).or(fallback).ok_or_else(|| "division by zero".to_owned())
    }

    fn nothing() {}

    fn zeros(count: u32) -> Vec<u8> {
        vec![0; count as usize]
    }

    fn post(authority: String, chunks: Vec<String>, declare: bool) -> Result<String, String> {
        let length = declare
            .then(|| ("content-length".to_owned(), chunks.concat().len().to_string().into_bytes()));
        let request = OutgoingRequest::new(Fields::from_list(length.as_slice()).unwrap());
        request.set_method(&Method::Post).and(request.set_scheme(Some(&Scheme::Http))).unwrap();
        request
            .set_authority(Some(&authority))
            .and(request.set_path_with_query(Some("/x?y")))
            .unwrap();
        let body = request.body().unwrap();
        let timer = wasip2::clocks::monotonic_clock::subscribe_duration(1);
        let future = outgoing_handler::handle(request, None).unwrap();
        let stream = body.write().unwrap();
        chunks.iter().for_each(|chunk| stream.blocking_write_and_flush(chunk.as_bytes()).unwrap());
        drop(stream);
        if !declare && !chunks.is_empty() {
            OutgoingBody::finish(body, None).unwrap();
        }

        if !chunks.is_empty() {
            assert_eq!(wasip2::io::poll::poll(&[&timer, &future.subscribe()]), [1]);
        }
        future.subscribe().block();
        let response = future.get().unwrap().unwrap().map_err(|code| code.to_string())?;
        let body = response.consume().unwrap();
        Ok(format!("{} {}", response.status(), read_all(body.stream().unwrap())))
    }

    fn abandon(get: bool, length: Option<u32>) -> Result<u16, String> {
        let length =
            length.map(|length| ("content-length".to_owned(), length.to_string().into_bytes()));
        let request = OutgoingRequest::new(Fields::from_list(length.as_slice()).unwrap());
        request.set_method(if get { &Method::Get } else { &Method::Post }).unwrap();
        request
            .set_scheme(Some(&Scheme::Http))
            .and(request.set_authority(Some("api.grant")))
            .unwrap();
        let body = request.body().unwrap();
        let future = outgoing_handler::handle(request, None).unwrap();
        body.write().unwrap().blocking_write_and_flush(b"half").unwrap();
        drop(body);
        future.subscribe().block();
        Ok(future.get().unwrap().unwrap().map_err(|code| code.to_string())?.status())
    }
}

struct Pen;

impl shapes::GuestPen for Pen {
    fn new() -> Self {
        Self
    }
}

impl shapes::Guest for Plain {
    type Pen = Pen;

    fn echo(value: shapes::Everything) -> shapes::Everything {
        value
    }

    fn name() -> String {
        "interface".to_owned()
    }

    fn new_pen() -> shapes::Pen {
        shapes::Pen::new(Pen)
    }
}

/// Prints its input back, unless that is a string which says otherwise.
impl wasip2::exports::cli::run::Guest for Plain {
    fn run() -> Result<(), ()> {
        let print = |text: &str| {
            wasip2::cli::stdout::get_stdout().blocking_write_and_flush(text.as_bytes()).unwrap()
        };
        let input = read_all(wasip2::cli::stdin::get_stdin());
        match input.trim_matches('"') {
            "text" => print("plain text\n"),
            // As Python does: one write, of as much as is offered.
            "long" => {
                let stdout = wasip2::cli::stdout::get_stdout();
                let length = stdout.check_write().unwrap().min(100_000) as usize;
                stdout.write(&vec![b'x'; length]).and(stdout.write_zeroes(5000)).unwrap();
            }
            "silence" => wasip2::cli::exit::exit(Ok(())),
            "flood" => loop {
                print(&"x".repeat(4096));
            },
            "fail" => {
                wasip2::cli::stderr::get_stderr()
                    .blocking_write_and_flush(b"no such luck\n")
                    .unwrap();
                return Err(());
            }
            _ => print(&format!("{input}\n")),
        }
        Ok(())
    }
}

fn read_all(stream: InputStream) -> String {
    let chunks = std::iter::from_fn(|| stream.blocking_read(4096).ok());
    String::from_utf8(chunks.flatten().collect()).unwrap()
}
