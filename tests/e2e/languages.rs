//! The examples in Python and JavaScript, from their stock toolchains and on default limits.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, cache_of, plugin, repo};

fn example(folder: &'static str, server: &Server) -> Site {
    let (site, component) = (Site::new(), plugin(folder));
    fs::copy(&component, site.path(component.file_name().unwrap().to_str().unwrap())).unwrap();
    fs::copy(repo(folder).join("event.toml"), site.path("plan.toml")).unwrap();
    site.edit_plan("https://events.example", &server.url);
    site.set_env("STEPWELL_CACHE_DIR", cache_of(folder));
    site
}

fn repeats_itself_after_a_kill_and_differs_between_runs(folder: &'static str) {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let site = example(folder, &server);
    let run = site.start(json!({ "text": "héllo" }));
    server.await_requests(1);
    run.kill();
    let output = site.stepwell("resume r").exits(0).json();
    let other = site.stepwell(r#"run plan.toml --input {"text":""}"#).exits(0).json();

    let sent = server.requests();
    assert_eq!((sent[0].key(), &sent[0].body), (sent[1].key(), &sent[1].body));
    assert_eq!(
        (&serde_json::from_str::<Value>(&sent[0].body).unwrap(), &output["text"]),
        (&output, &json!("héllo"))
    );
    for field in ["id", "at", "sample"] {
        assert_ne!(output[field], other[field], "{field}");
    }

    site.edit_plan("grants = [\"api\"]", "");
    site.stepwell(r#"run plan.toml --input {"text":""}"#)
        .exits(1)
        .says("add \"api\" to the step's `grants`");
    site.edit_plan("id = \"report\"", "id = 'report'\nmemory = '2MiB'");
    site.stepwell(r#"run plan.toml --input {"text":""}"#).exits(5).says("`memory` is 2MiB");
    assert_eq!(server.count(), 3);
}

#[test]
fn python() {
    repeats_itself_after_a_kill_and_differs_between_runs("plugins/python");
}

#[test]
fn javascript() {
    repeats_itself_after_a_kill_and_differs_between_runs("plugins/javascript");
}

#[test]
fn a_missing_toolchain_is_named_with_how_to_install_it() {
    for (file, install) in
        [("app.py", "pip install componentize-py"), ("package.json", "npm install")]
    {
        let site = Site::new();
        site.write(file, "");
        site.set_env("PATH", site.path("nowhere"));
        site.stepwell("build").exits(2).says(install);
    }
}
