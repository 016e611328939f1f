//! What the tests of earlier releases share: their fixtures, and the server that their plans talk to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::{Reply, Server, Site, model, repo};

/// The folder of each release, as `tests/release/make_fixtures.py` has made it.
pub fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repo("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(folders.contains(&repo("tests/fixtures/0.1.0")));
    folders
}

pub fn unzip(file: &Path) -> Vec<u8> {
    let unzipped = Command::new("gzip").arg("-dc").arg(file).output().unwrap();
    assert!(unzipped.status.success(), "{unzipped:?}");
    unzipped.stdout
}

/// Copies the files of a folder into one of the site's.
pub fn copy_files(from: &Path, site: &Site, to: &str) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = format!("{to}/{}", file.file_name().display());
        site.write(&name, fs::read(file.path()).unwrap());
    }
}

/// What `tests/release/target.py` answers to a request that it lets succeed.
pub fn reply(path: &str, body: &str) -> Reply {
    if path.ends_with("/chat") {
        return model::take_notes(body.matches(r#""role":"assistant""#).count(), 1);
    }
    let next = format!("http://api.grant/{}/pages/2?after=a%2Fb", path.split('/').nth(1).unwrap());
    Reply::new(200, json!({ "cents": 250, "is_open": true, "is_paid": false, "next": next }))
}

/// A server that lets every request succeed, as the site's secret `API`.
pub fn target_of(site: &Site) -> Server {
    let server = Server::start(|request| reply(&request.path, &request.body));
    site.set_env("STEPWELL_SECRET_API", &server.url);
    server
}
