//! `new --from`, and the manual's way from a client's config to an approved write.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::manual_page::{self, Page};
use crate::support::mcp::{Peer, odd_site, python, reference_server, said};
use crate::support::{Site, eventually};
use crate::text;

fn site() -> Site {
    let site = odd_site("", "");
    site.set_env("STEPWELL_SECRETS_DIR", site.path("secrets"));
    site
}

fn block_with(part: &str) -> String {
    manual_page::block_with("mcp", part)
}

/// The id of the next call that waits for approval.
fn held_call(site: &Site) -> String {
    let latest = || site.stepwell("list --json").json()[0].take();
    eventually("a call waits", || latest()["waits_for"] == "approval");
    text(&latest()["id"]).to_owned()
}

#[test]
fn the_manual_leads_from_a_config_to_an_approved_write_and_from_a_function_to_a_tool() {
    let site = site();
    let local = format!("{:?}, \"args\": [", reference_server("filesystem"));
    let config = block_with("server-filesystem")
        .replace(r#""npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "#, &local);
    site.write("mcp.json", config);
    site.write("notes/old.txt", "");
    let mut page = Page::read("mcp", &site).with("serve", "serve --listen 127.0.0.1:0");
    let printed = page.run().all();
    let entry = serde_json::Deserializer::from_str(&printed[printed.find('{').unwrap()..])
        .into_iter::<Value>()
        .next();
    let entry = &entry.unwrap().unwrap()["mcpServers"]["tools"];
    page.run().says("files.write_file");
    let plan =
        site.read("tools/plan.toml").replace("# approve = true", &block_with("approve = true"));
    site.write(
        "tools/plan.toml",
        plan + &block_with("[servers.shop]").replace("\"python3\"", &format!("{:?}", python())),
    );
    site.write("tools/shop.py", block_with("MCPServer"));

    let command = [&entry["command"], &entry["args"][0], &entry["args"][1]].map(text);
    let mut client = Peer::client(&site, ("python", "auto"), &command);
    assert!(
        said(&client.ask(json!(["files_list_directory", { "path": "." }])), false)
            .contains("old.txt")
    );
    client
        .tell(json!(["files_write_file", { "path": "hello.txt", "content": "Hello" }]).to_string());
    let mut page = page.with("RUN", &held_call(&site));
    page.run_next(2).says("hello.txt");
    page.run();
    assert!(
        said(&client.next(), false).contains("hello.txt")
            && site.read("notes/hello.txt") == "Hello"
    );

    page.run().says("write_file");
    page.run();

    client.tell(json!(["shop_refund", { "order": "A1", "cents": 250 }]).to_string());
    site.stepwell(&format!("approve {} shop.refund", held_call(&site))).exits(0);
    assert_eq!(
        client.next()["structuredContent"],
        json!({ "result": "Refunded 250 cents of A1." })
    );
    page.run();
    page.start().await_note("console: ");
}

#[test]
fn secrets_become_references_and_all_else_stays_as_it_is() {
    let site = site();
    let config = json!({ "mcpServers": {
        "My Tools!": {
            "command": "docker",
            "args": ["run", "-e", "DB_PASSWORD=hidden-1", "--api-key", "hidden-2", "--token=hidden-3", "postgres://app:hidden-4@db.test/app", "--root", "/srv/a1b2c3d4e5f6a7b8c9", "--header", "Authorization: Bearer hidden-5"],
            "env": { "GITHUB_TOKEN": "hidden-6", "ODD": "hidden7aB3dE5fG7hJ9", "LEVEL": "debug", "PGPASSWORD": "pw", "PORT": 80, "KEY_FILE": "/etc/key.pem", "API": "https://api.test/v1", "OWN": "${env:MINE}" },
            "autoApprove": [],
        },
        "far": { "type": "http", "url": "https://far.test/mcp?api_key=hidden-8", "headers": { "Authorization": "Bearer hidden-9", "X-Team": "blue" } },
        "old": { "type": "sse", "url": "https://old.test/sse" },
        "off": { "command": "x", "disabled": true },
    }});
    site.write("secrets/FAR_AUTHORIZATION", "another's value");
    site.write("my config.json", format!("\u{FEFF}// mine\n{config:#}").replace('\n', "\r\n"));
    let made = site.spawn_with(&["new", "tools", "--from", "my config.json"]).finish().exits(0);
    let made = made
        .says("`old` is left out")
        .says("`off` is left out")
        .says("`autoApprove`")
        .says("`PGPASSWORD` of `My_Tools` is in the plan as it is")
        .says("the secret MINE is not set");
    let plan = site.read("tools/plan.toml");
    assert!(!plan.contains("hidden") && !made.all().contains("hidden"), "{plan}");

    let mut filled = plan.clone();
    for file in std::fs::read_dir(site.path("secrets")).unwrap().map(Result::unwrap) {
        let (name, value) = (
            file.file_name().into_string().unwrap(),
            std::fs::read_to_string(file.path()).unwrap(),
        );
        assert!(
            !value.contains("hidden")
                || file.metadata().unwrap().permissions().mode() & 0o777 == 0o600
        );
        filled = filled.replace(&format!("${{secret.{name}}}"), &value);
    }
    let (servers, given) =
        (toml::from_str::<Value>(&filled).unwrap()["servers"].take(), &config["mcpServers"]);
    assert_eq!(
        servers["My_Tools"]["command"].as_array().unwrap()[1..],
        given["My Tools!"]["args"].as_array().unwrap()[..]
    );
    assert_eq!(
        (&servers["far"]["url"], &servers["far"]["headers"]),
        (&given["far"]["url"], &given["far"]["headers"])
    );
    assert_eq!(
        (plan.matches("${secret.").count(), site.read("secrets/FAR_AUTHORIZATION").as_str()),
        (10, "another's value")
    );
}

#[test]
fn a_config_that_cannot_be_used_is_refused_and_nothing_is_made() {
    let site = site();
    for (config, why) in [
        (r#"{"mcpServers":{"a":{"command":"sh -c 'x y'"}}}"#, "put its arguments in `args`"),
        ("{", "it is not JSON"),
        ("[]", "it has no `mcpServers`"),
        (r#"{"mcpServers":{}}"#, "no server that Stepwell can call"),
        (r#"{"mcpServers":{"a":1}}"#, "neither `command` nor `url`"),
        (r#"{"servers":{"a":{"command":"x","args":"y"}}}"#, "`args` must be an array"),
    ] {
        site.write("mcp.json", config);
        site.stepwell("new tools --from mcp.json").exits(2).says(why);
    }
    assert!(!site.path("tools").exists());
}
