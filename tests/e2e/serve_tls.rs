//! `serve` with a certificate.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{PATIENCE, Site};

pub fn with_certificate(site: &Site, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write(&format!("{name}.crt"), made.cert.pem());
    site.write(&format!("{name}.key"), made.signing_key.serialize_pem());
}

#[test]
fn curl_gets_its_answers_over_tls_and_a_silent_or_plain_client_gets_none() {
    let site = Site::scripted(None, "");
    with_certificate(&site, "own");
    site.set_env("PATH", std::env::var("PATH").unwrap());
    site.set_env("STEPWELL_TOKEN", "full");
    site.set_env("STEPWELL_CAP_API_WAIT", "2s");
    let server =
        site.spawn("serve --listen 127.0.0.1:0 --plans . --tls-cert own.crt --tls-key own.key");
    server.await_note("console: https://");
    let log = server.notes();
    let address = log.split_once("https://").unwrap().1.split('/').next().unwrap();

    let mut clients = [(); 2].map(|()| TcpStream::connect(address).unwrap());
    clients[1].write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
    let flags =
        ["-sS", "--noproxy", "*", "--cacert", "own.crt", "-H", "Authorization: Bearer full"];
    let curl =
        site.program("curl").args(flags).arg(format!("https://{address}/api/plans")).output();
    let curl = curl.unwrap();
    assert_eq!((curl.status.code(), &curl.stdout[..]), (Some(0), &br#"["plan"]"#[..]), "{curl:?}");
    for mut client in clients {
        let mut answer = Vec::new();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.read_to_end(&mut answer).unwrap();
        assert!(!answer.starts_with(b"HTTP"));
    }
}

#[test]
fn a_certificate_that_cannot_be_used_is_explained() {
    let site = Site::new();
    with_certificate(&site, "own");
    with_certificate(&site, "other");
    for (flags, why) in [
        ("--tls-cert own.crt", "--tls-key"),
        ("--tls-cert absent --tls-key own.key", "cannot read absent for --tls-cert"),
        ("--tls-cert own.key --tls-key own.key", "own.key has no certificate"),
        ("--tls-cert own.crt --tls-key own.crt", "cannot read a key from own.crt"),
        ("--tls-cert own.crt --tls-key other.key", "cannot use the key other.key"),
    ] {
        site.stepwell(&format!("serve --listen 127.0.0.1:0 {flags}")).exits(2).says(why);
    }
}
