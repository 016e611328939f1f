//! `stepwell serve` on a free port, and a client that holds it to its OpenAPI document.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::contract::Contract;
use super::{Job, PATIENCE, Site, eventually};

pub struct Api {
    pub job: Job,
    pub address: String,
    /// Sent with every request.
    pub headers: String,
    pub contract: Contract,
    /// Set if the server has made its token up.
    pub token_file: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

const LINK: &str = "console: http://";

/// The rest of the message that starts like this, in a plain log or one of JSON.
fn logged<'a>(log: &'a str, start: &str) -> Option<&'a str> {
    Some(log.split_once(start)?.1.split_once(['\n', '"'])?.0)
}

impl Api {
    /// Serves the site's own folder as its plans, so `plan.toml` is `plan`. The client has the
    /// token that the server made up, or else the one in `STEPWELL_TOKEN`.
    pub fn serve(site: &Site, flags: &str) -> Self {
        Self::of(site, site.spawn(&format!("serve --listen 127.0.0.1:0 --plans . {flags}")))
    }

    /// The same, for a server that has been started in another way.
    pub fn of(site: &Site, mut job: Job) -> Self {
        eventually("the server is up", || logged(&job.notes(), LINK).is_some() || job.has_ended());
        let log = job.notes();
        let address = logged(&log, LINK).unwrap_or_else(|| panic!("{log}")).replace('/', "");
        let token_file = logged(&log, "the token is in ").map(PathBuf::from);
        let token = token_file.as_ref().map(|file| std::fs::read_to_string(file).unwrap());
        let token = token.or(site.env("STEPWELL_TOKEN")).unwrap().trim().to_owned();
        let headers = format!("Authorization: Bearer {token}\r\n");
        let mut api = Self { job, address, headers, contract: Contract::default(), token_file };
        api.contract = Contract::new(api.send("GET /api/openapi.json", "").json());
        api
    }

    /// A connection on which these bytes have been sent.
    pub fn connect(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    }

    /// Sends a request such as `GET /path`. As it is HTTP/1.0, the answer ends with the connection.
    pub fn open(&self, request: &str, body: &str) -> TcpStream {
        let (headers, length) = (&self.headers, body.len());
        self.connect(&format!(
            "{request} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ))
    }

    /// The answer, unchecked.
    pub fn send(&self, request: &str, body: &str) -> Answer {
        Answer::read(self.open(request, body))
    }

    /// The answer, which must be as the document says.
    #[track_caller]
    pub fn call(&self, request: &str, body: &str) -> Answer {
        let answer = self.send(request, body);
        self.contract.check(request, body, &answer);
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.call(&format!("GET {path}"), "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call(&format!("POST {path}"), &body.to_string())
    }

    /// Starts a run of `plan.toml`.
    #[track_caller]
    pub fn start(&self, name: &str, input: Value) -> Value {
        self.post("/api/runs", json!({ "plan": "plan", "name": name, "input": input }))
            .is(201)
            .json()
    }

    /// Waits until a field of a run has a value, and gives the run.
    #[track_caller]
    pub fn await_run(&self, name: &str, field: &str, value: &str) -> Value {
        let mut run = Value::Null;
        eventually(&format!("the {field} of run {name} is {value}"), || {
            run = self.get(&format!("/api/runs/{name}")).is(200).json();
            run[field] == value
        });
        run
    }

    /// The name and the data of each event, after the `reset` that a stream begins with.
    pub fn events(&self) -> impl Iterator<Item = (String, Value)> + use<> {
        let mut lines =
            BufReader::new(self.open("GET /api/events", "")).lines().map(Result::unwrap);
        let mut field =
            move |name: &str| lines.find_map(|line| line.strip_prefix(name).map(str::to_owned));
        let next = move || Some((field("event: ")?, field("data: ")?.parse().unwrap()));
        let mut events = std::iter::from_fn(next);
        assert_eq!(events.next(), Some(("reset".to_owned(), json!({}))));
        events
    }
}

impl Answer {
    /// Reads a connection to its end.
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        let body = text[head.parse(text.as_bytes()).unwrap().unwrap()..].to_owned();
        let headers = head.headers.iter().map(|header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        });
        Self { status: head.code.unwrap(), headers: headers.collect(), body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "`{text}` is not in:\n{}", self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.body.parse().unwrap_or_else(|error| panic!("{error} in:\n{}", self.body))
    }
}
