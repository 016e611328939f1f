//! Undoes an answer's `Content-Encoding`, so that redaction and the step see its content.

use std::io::{self, Cursor, Read};

use brotli_decompressor::Decompressor;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use ruzstd::decoding::StreamingDecoder;

/// Each decoder holds a window of its own, and no real server stacks more than this.
const MOST_LAYERS: usize = 2;

#[derive(Clone, Copy)]
enum Coding {
    Brotli,
    Deflate,
    Gzip,
    Zstd,
}

/// The codings of one answer, in the order in which they were applied.
pub struct Compression(Vec<Coding>);

impl Compression {
    /// `None` if there is none, or one that is not known. Servers also put other things there.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut codings = Vec::new();
        for header in headers.get_all(CONTENT_ENCODING) {
            for name in header.to_str().ok()?.to_ascii_lowercase().split(',') {
                codings.push(match name.trim() {
                    "" | "identity" => continue,
                    "br" => Coding::Brotli,
                    "deflate" => Coding::Deflate,
                    "gzip" | "x-gzip" => Coding::Gzip,
                    "zstd" => Coding::Zstd,
                    _ => return None,
                });
            }
        }
        (!codings.is_empty()).then_some(Self(codings))
    }

    /// The content, up to one byte more than `most`.
    pub fn undo(self, body: Vec<u8>, most: usize) -> io::Result<Vec<u8>> {
        if self.0.len() > MOST_LAYERS {
            return Err(io::Error::other(format!("it has more than {MOST_LAYERS} layers")));
        }
        self.0.into_iter().rev().try_fold(body, |body, coding| {
            let body = Cursor::new(body);
            let decoder: Box<dyn Read> = match coding {
                Coding::Brotli => Box::new(Decompressor::new(body, 4096)),
                Coding::Deflate => Box::new(ZlibDecoder::new(body)),
                Coding::Gzip => Box::new(MultiGzDecoder::new(body)),
                Coding::Zstd => Box::new(StreamingDecoder::new(body).map_err(io::Error::other)?),
            };
            let mut content = Vec::new();
            decoder.take(most as u64 + 1).read_to_end(&mut content).map(|_| content)
        })
    }
}
