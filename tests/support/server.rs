//! An HTTP server on loopback that records what reaches it, and misbehaves on request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use super::{PATIENCE, eventually};

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before this one.
    pub index: usize,
    /// Whether one came before it on its connection.
    pub reuses_connection: bool,
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The body as it was sent.
    pub bytes: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn key(&self) -> &str {
        self.header("idempotency-key").unwrap()
    }
}

pub enum Reply {
    Answer {
        status: u16,
        headers: String,
        body: Vec<u8>,
    },
    /// Closes the connection without a word.
    Drop,
    /// Says nothing until the client leaves.
    Hang,
    /// Answers 200 with a body that never ends.
    Endless,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::bytes(status, body.to_string())
    }

    pub fn bytes(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Answer { status, headers: String::new(), body: body.into() }
    }

    pub fn ok() -> Self {
        Self::new(200, "ok")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Answer { headers, .. } = &mut self {
            headers.push_str(&format!("{name}: {value}\r\n"));
        }
        self
    }
}

/// Holds a handler back until a test opens it.
#[derive(Clone, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub fn pass(&self) {
        drop(
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |open| !*open).unwrap(),
        );
    }
}

/// A certificate for `name`, its key, and the certificate of its made-up authority as PEM.
fn certify(name: &str) -> (rcgen::Certificate, rcgen::KeyPair, String) {
    let mut authority = rcgen::CertificateParams::new([]).unwrap();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "a made-up authority");
    let [own, key] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
    let authority = rcgen::CertifiedIssuer::self_signed(authority, own).unwrap();
    let subject = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
    (subject.signed_by(&key, &authority).unwrap(), key, authority.pem())
}

pub struct Server {
    pub url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    arrived: Condvar,
    closed: AtomicBool,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(None, handler)
    }

    /// Answers every request with 200.
    pub fn agreeable() -> Self {
        Self::start(|_| Reply::ok())
    }

    /// Answers 200, but from request `index` on only once the latch is open.
    pub fn holding(index: usize) -> (Self, Latch) {
        let latch = Latch::default();
        let held = latch.clone();
        let server = Self::start(move |request| {
            if request.index >= index {
                held.pass();
            }
            Reply::ok()
        });
        (server, latch)
    }

    /// An HTTPS server with a certificate for `name`, and its own authority's certificate as PEM.
    pub fn secure(
        name: &str,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> (Self, String) {
        let (certificate, key, authority) = certify(name);
        let key = key.serialize_der().try_into().unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate.der().clone()], key).unwrap();
        (Self::listen(Some(Arc::new(config)), handler), authority)
    }

    fn listen(
        tls: Option<Arc<rustls::ServerConfig>>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            requests: Mutex::default(),
            arrived: Condvar::new(),
            closed: AtomicBool::new(false),
        });
        let server = Self { url, address, shared: shared.clone() };
        thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !shared.closed.load(Ordering::SeqCst))
            {
                let (shared, tls) = (shared.clone(), tls.clone());
                stream.set_nodelay(true).ok();
                thread::spawn(move || match tls {
                    Some(tls) => shared.converse(rustls::StreamOwned::new(
                        rustls::ServerConnection::new(tls).unwrap(),
                        stream,
                    )),
                    None => shared.converse(stream),
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.body).collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.path).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.key().to_owned()).collect()
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().unwrap().len()
    }

    /// Waits until all that dead clients have sent is on record. No client may be connected.
    pub fn catch_up(&self) {
        // Connections are accepted in order, so the others have their threads once this is closed.
        let mut last = TcpStream::connect(self.address).unwrap();
        last.shutdown(Shutdown::Write).unwrap();
        last.read_to_end(&mut Vec::new()).unwrap();
        // This handle and the listener's are the two that stay.
        eventually("all connections are closed", || Arc::strong_count(&self.shared) == 2);
    }

    /// Waits until this many requests have arrived in all.
    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        let requests = self.shared.requests.lock().unwrap();
        let waited =
            self.shared.arrived.wait_timeout_while(requests, PATIENCE, |seen| seen.len() < count);
        assert!(!waited.unwrap().1.timed_out(), "request {count} never came");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn converse(&self, stream: impl Read + Write) -> io::Result<()> {
        let (mut stream, mut is_used) = (BufReader::new(stream), false);
        loop {
            let mut request = read_request(&mut stream)?;
            request.reuses_connection = std::mem::replace(&mut is_used, true);
            let mut requests = self.requests.lock().unwrap();
            request.index = requests.len();
            requests.push(request.clone());
            drop(requests);
            self.arrived.notify_all();

            match (self.handler)(&request) {
                Reply::Answer { status, headers, body } => {
                    let head = format!(
                        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n",
                        body.len()
                    );
                    stream.get_mut().write_all(&[head.into_bytes(), body].concat())?;
                }
                Reply::Drop => return Ok(()),
                Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
                Reply::Endless => {
                    stream
                        .get_mut()
                        .write_all(b"HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n")?;
                    let chunk = format!("10000\r\n{}\r\n", "x".repeat(0x10000));
                    loop {
                        stream.get_mut().write_all(chunk.as_bytes())?;
                    }
                }
            }
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |h: &httparse::Header<'_>| {
        (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into_owned())
    };
    let mut request = Request {
        index: 0,
        reuses_connection: false,
        at: Instant::now(),
        method: parsed.method.unwrap().to_owned(),
        path: parsed.path.unwrap().to_owned(),
        headers: parsed.headers.iter().map(header).collect(),
        body: String::new(),
        bytes: Vec::new(),
    };
    let mut body =
        vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    request.body = String::from_utf8_lossy(&body).into_owned();
    request.bytes = body;
    Ok(request)
}
