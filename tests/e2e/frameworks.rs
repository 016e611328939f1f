//! Agents of other frameworks that call a tool through the gateway, and are killed as it writes.

use std::fs;

use rustix::process::{Pid, kill_process};

use crate::manual_page::Page;
use crate::support::{Job, Server, Signal, Site, repo};
use crate::text;

const AGENTS: [&str; 2] = ["with_pydantic_ai.py", "with_langgraph.py"];

const REPORT: &str = r#"The shop says: "refunded""#;

fn python() -> String {
    format!("'{}'", repo("examples/agents/.venv/bin/python").display())
}

fn start(site: &Site, agent: &str, shop: &Server) -> Job {
    let agent = repo("examples/agents").join(agent);
    site.shell(&format!("exec {} '{}' --var shop={}", python(), agent.display(), shop.url))
}

#[test]
fn an_agent_that_is_killed_gets_the_result_of_its_write_when_it_starts_again() {
    for agent in AGENTS {
        let (site, (shop, latch)) = (Site::new(), Server::holding(0));
        let first = start(&site, agent, &shop);
        shop.await_requests(1);
        first.kill();
        latch.open();

        start(&site, agent, &shop).finish().exits(0).says("The shop says: ");
        assert_eq!(shop.bodies(), [r#"{"order":"A1"}"#], "{agent}");
    }
}

#[test]
fn if_its_gateway_is_killed_too_the_write_waits_for_an_operator() {
    for agent in AGENTS {
        let (site, (shop, _latch)) = (Site::new(), Server::holding(0));
        let first = start(&site, agent, &shop);
        shop.await_requests(1);
        let worker = site.stepwell("workers --json").json()[0]["id"].take();
        let gateway = text(&worker).rsplit('-').nth(1).unwrap().parse().unwrap();
        first.freeze();
        kill_process(Pid::from_raw(gateway).unwrap(), Signal::KILL).unwrap();
        first.kill();

        start(&site, agent, &shop).finish().says("in doubt");
        site.stepwell("resolve --plan shop --done --body refunded --resume").exits(0);
        start(&site, agent, &shop).finish().exits(0).says(REPORT);
        assert_eq!(shop.count(), 1, "{agent}");
    }
}

#[test]
fn the_manual_runs_both_against_the_shop() {
    let site = Site::new();
    for file in AGENTS.into_iter().chain(["plan.toml", "shop.py"]) {
        let file = format!("examples/agents/{file}");
        site.write(
            &file,
            fs::read_to_string(repo(&file)).unwrap().replace("sleep(10)", "sleep(0)"),
        );
    }
    let mut page =
        Page::read("frameworks", &site).with("python3", &python()).with("shop.py", "shop.py 0");
    let shop = page.start();
    let plan = site.read("examples/agents/plan.toml");
    site.write(
        "examples/agents/plan.toml",
        plan.replace("http://127.0.0.1:8720", &shop.await_address()),
    );
    for _ in AGENTS {
        page.run().says(REPORT);
    }
    assert_eq!(shop.notes().matches("refunding").count(), 2);
}
