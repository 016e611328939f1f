//! The runs of `tests/release/later.toml`, which a release of format 2 or later has left waiting.

use serde_json::json;

use crate::support::{Server, Site};
use crate::{column, text};

pub fn finish(site: &Site, server: &Server) {
    let held = site.stepwell("effects --status held --json").json()[0]["key"].take();
    for command in [
        "signal script go \"after\"",
        "approve script script/1.0",
        "approve items items/1",
        "approve items items/2",
        &format!("approve payout {}", text(&held)),
        "schedule run nightly",
        "worker --until-idle",
        "approve items items/3",
        "worker --until-idle",
    ] {
        site.stepwell(command).exits(0);
    }
    let runs = site.stepwell("list --plan later --label team=shop --json").json();
    assert_eq!(column(&runs, "status"), json!(vec!["done"; 5]));

    let requests = server.requests().into_iter();
    let mut sent: Vec<_> = requests
        .filter_map(|request| {
            Some(format!("{} {}", request.path.strip_prefix("/later/")?, request.body))
        })
        .collect();
    sent.sort();
    let once =
        ["held held", "items b", "items c", "items d", "lookup ", "note noted", "script after 2"];
    assert_eq!(sent, [&once[..], &["told done"; 5]].concat());
    assert_eq!(
        column(&site.stepwell("once list --plan later --json").json(), "value")
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_eq!(column(&site.stepwell("token list --json").json(), "plans"), json!([["later"]]));
}
