//! Labels.

use serde_json::{Value, json};

use crate::column;
use crate::support::{Api, Site};

const PLAN: &str = "labels = { customer = '${input.customer}', kind = 'dunning' }
    steps = [{ id = 'a', each = '${input.invoices}', uses = 'std.echo', labels.invoice = '${item}' },
             { id = 'b', uses = 'std.await-signal', with.name = 'go' }]";

fn found(site: &Site, flags: &[&str]) -> Value {
    column(
        &site.spawn_with(&[&["list", "--json"], flags].concat()).finish().exits(0).json(),
        "name",
    )
}

#[test]
fn labels_of_the_plan_the_command_and_the_steps_select_runs() {
    let (site, awkward) = (Site::with_plan(PLAN), "O'Neil, %\"é\" Ltd");
    for (name, input) in [
        ("r", json!({ "customer": awkward, "invoices": [1, 2] })),
        ("s", json!({ "customer": null, "invoices": [2, "x"] })),
    ] {
        let (input, label) = (input.to_string(), format!("by={name}=1"));
        site.spawn_with(&[
            "run",
            "plan.toml",
            "--detach",
            "--name",
            name,
            "--input",
            &input,
            "--label",
            &label,
        ])
        .finish()
        .exits(0);
    }
    assert_eq!(found(&site, &["--label", &format!("customer={awkward}")]), json!(["r"]));
    site.stepwell("list --label invoice=2").exits(0).says("no run has the label invoice=2");
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(found(&site, &["--label", "invoice=2"]), json!(["s", "r"]));
    assert_eq!(
        found(&site, &["--label", "kind=dunning", "--label", "invoice=x", "--status", "waiting"]),
        json!(["s"])
    );
    assert_eq!(
        site.stepwell("show s --json").json()["labels"],
        json!({ "by": "s=1", "kind": "dunning" })
    );
    assert_eq!(site.show()["steps"][1]["labels"], json!({ "invoice": "1" }));

    assert_eq!(
        column(&site.stepwell("pause --label invoice=1 --json").exits(0).json(), "name"),
        json!(["r"])
    );
    let api = Api::serve(&site, "");
    assert_eq!(
        column(&api.get("/api/runs?label=invoice=2,by=s=1").is(200).json(), "name"),
        json!(["s"])
    );
    assert_eq!(
        column(&api.post("/api/cancel?label=invoice=2", json!({})).is(200).json(), "status"),
        json!(["cancelled", "cancelled"])
    );
    site.stepwell("prune --older-than 0s").exits(0);
    assert_eq!(found(&site, &["--label", "invoice=2"]), json!([]));
}

#[test]
fn a_label_that_cannot_be_typed_or_made_is_refused() {
    let site = Site::with_plan(PLAN);
    site.run(json!({ "invoices": [] })).exits(2).says("in the label `customer`");
    site.run(json!({ "customer": {}, "invoices": [] })).exits(2).says("is an object");
    site.run(json!({ "customer": "a\nb", "invoices": [] })).exits(2).says("no control character");
    site.stepwell("run plan.toml --label nothing").exits(2).says("KEY=VALUE");
    site.edit_plan("${input.customer}", "${steps.a}");
    site.stepwell("check plan.toml").exits(2).says("put this one on a step");
}
