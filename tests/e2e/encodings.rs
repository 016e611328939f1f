//! Answers in any encoding are read right, and hold no secret.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use crate::assert_stopped;
use crate::http::requesting;
use crate::secrets::{BEARER, SECRET, assert_nowhere};
use crate::support::{Reply, Server, Site};

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content).and_then(|()| encoder.finish()).unwrap()
}

fn deflate(content: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content).and_then(|()| encoder.finish()).unwrap()
}

/// One block that is not compressed, and then the empty last one (RFC 7932).
fn brotli(content: &[u8]) -> Vec<u8> {
    let header = ((content.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    [&header[..3], content, &[3]].concat()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// A site that holds the secret, whose step gets this answer.
fn answered(header: (&'static str, &'static str), body: Vec<u8>) -> (Site, Server) {
    let server = Server::start(move |_| Reply::bytes(200, body.clone()).header(header.0, header.1));
    let site = requesting(&format!("http = '{}'\n{BEARER}", server.url));
    site.set_env("STEPWELL_SECRET_TOKEN", SECRET);
    (site, server)
}

fn get() -> Value {
    json!({ "url": "http://api.grant/" })
}

#[test]
fn an_answer_is_decoded_first_and_redacted_second() {
    let text = format!(r#"["café","{SECRET}"]"#);
    let (bytes, marked) = (text.as_bytes(), format!("\u{FEFF}{text}"));
    let (coding, kind) = ("Content-Encoding", "Content-Type");
    for (header, body) in [
        ((coding, "gzip"), gzip(bytes)),
        ((coding, "deflate"), deflate(bytes)),
        ((coding, "br"), brotli(bytes)),
        ((coding, "zstd"), compress_to_vec(bytes, CompressionLevel::Fastest)),
        ((coding, "deflate, GZIP"), gzip(&deflate(&utf16(&marked, u16::to_le_bytes)))),
        ((kind, "text/plain; charset=iso-8859-1"), text.chars().map(|c| c as u8).collect()),
        ((kind, "text/plain; charset=\"UTF-16BE\""), utf16(&text, u16::to_be_bytes)),
        ((kind, "text/plain; charset=iso-8859-1"), marked.clone().into()),
        ((kind, "application/json"), utf16(&marked, u16::to_be_bytes)),
    ] {
        let (site, _server) = answered(header, body);
        let done = site.run(get()).exits(0);
        assert_eq!(done.json()["output"]["json"], json!(["café", "[redacted]"]), "{header:?}");
        assert_nowhere(&site, &done.all());
    }
}

#[test]
fn an_answer_that_is_no_text_is_in_base64() {
    for body in [b"\x89PNG\r\n\xff".to_vec(), utf16("no mark", u16::to_le_bytes)] {
        let (site, _server) = answered(("Content-Type", "application/octet-stream"), body.clone());
        let output = site.run(get()).exits(0).json()["output"].take();
        assert_eq!(
            (&output["body"], &output["base64"]),
            (&Value::Null, &json!(BASE64_STANDARD.encode(body)))
        );
    }
}

#[test]
fn a_compressed_answer_that_is_broken_or_too_large_is_unreadable() {
    let bomb = gzip(&vec![0; 1 << 20]).repeat(1000);
    for (body, why) in [(b"not gzip".to_vec(), "cannot be decompressed"), (bomb, "16MiB")] {
        let (site, _server) = answered(("Content-Encoding", "gzip"), body);
        site.run(get()).exits(1).says("unreadable").says(why);
    }
}

#[test]
fn a_secret_in_a_file_or_in_a_commands_output_is_struck_in_utf_16_too() {
    let site = Site::with_plan(
        "grants.dir.dir = '.'
         grants.cat = { command = ['cat', 'note'], env.TOKEN = '${secret.TOKEN}' }
         steps = [
           { id = 'read', uses = 'std.read', with = { grant = 'dir', path = 'note' }, grants = ['dir'] },
           { id = 'cat', uses = 'std.command', with.grant = 'cat', grants = ['cat'] },
         ]",
    );
    site.set_env("STEPWELL_SECRET_TOKEN", SECRET);
    site.write("note", utf16(&format!("é {SECRET}"), u16::to_le_bytes));
    let failed = site.run(json!({})).exits(1).says("UTF-16 with a byte order mark");
    assert_nowhere(&site, &failed.all());

    site.write("note", utf16(&format!("\u{FEFF}é {SECRET}"), u16::to_le_bytes));
    let done = site.stepwell("resume r --json").exits(0);
    assert_eq!(done.json()["steps"][0]["output"]["text"], "é [redacted]");
    assert_eq!(done.json()["output"]["stdout"], "é [redacted]");
    assert_nowhere(&site, &done.all());
}

#[test]
fn a_secret_that_comes_back_in_base64_is_struck_at_each_alignment() {
    let echo =
        ["me:", "you:", "user:"].map(|user| BASE64_STANDARD.encode(format!("{user}{SECRET}")));
    let (site, _server) = answered(("Content-Type", "text/plain"), echo.join(" ").into());
    let body = site.run(get()).exits(0).json()["output"]["body"].take();
    assert_eq!(body, "bWU6[redacted]Q= eW91Om[redacted] dXNlcjp[redacted]A==");
}

#[test]
fn a_secret_that_could_be_ordinary_text_blocks_before_anything_is_sent() {
    let (site, server) = answered(("Content-Type", "text/plain"), "a test of patience".into());
    site.set_env("STEPWELL_SECRET_TOKEN", "test");
    let blocked = site.run(get()).exits(5).says("the secret TOKEN is too short");
    assert_stopped(&blocked.json(), "blocked", "missing-secret");
    assert_eq!(server.count(), 0);
}
