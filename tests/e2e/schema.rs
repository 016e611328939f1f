//! The JSON Schema of plans, against the parser.

use std::fs;

use serde_json::Value;

use crate::support::{Site, repo};

fn schema() -> Value {
    serde_json::from_slice(&fs::read(repo("host/templates/common/plan.schema.json")).unwrap())
        .unwrap()
}

#[test]
fn the_plans_that_ship_fit_it_and_a_misspelt_key_does_not() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let folders = fs::read_dir(repo("plugins"))
        .unwrap()
        .chain(fs::read_dir(repo("examples")).unwrap())
        .map(|folder| folder.unwrap().path());
    let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap());
    let texts = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    let plans: Vec<_> = texts.filter(|text| text.contains("\n[[steps]]\n")).collect();
    assert!(plans.len() >= 6);
    for plan in plans {
        validator.validate(&toml::from_str(&plan).unwrap()).unwrap();
        let misspelt = plan.replace("\nuses =", "\nretry = 1\nuses =");
        assert!(!validator.is_valid(&toml::from_str(&misspelt).unwrap()));
    }
}

#[test]
fn each_table_has_the_keys_that_the_parser_knows() {
    let (schema, site) = (schema(), Site::new());
    for (pointer, plan) in [
        ("/properties/budget", "tools.t.uses = 'std.echo'\nbudget = { @ }"),
        ("/properties/caps", "tools.t.uses = 'std.echo'\ncaps = { @ }"),
        ("/properties/defaults", "defaults = { @ }"),
        ("/definitions/step", "steps = [{ @ }]"),
        ("/definitions/undo", "steps = [{ id = 'a', uses = 'std.echo', undo = { @ } }]"),
        ("/definitions/confirm", "steps = [{ id = 'a', uses = 'std.echo', confirm = { @ } }]"),
        ("/definitions/notify", "tools.t.uses = 'std.echo'\nnotify = [{ @ }]"),
        ("/definitions/check", "tools.t.uses = 'std.echo'\nchecks.c = { @ }"),
        ("/definitions/tool", "tools.t = { @ }"),
        ("/definitions/server", "servers.s = { @ }"),
        ("/definitions/http-grant", "grants.g = { @ }"),
        ("/definitions/dir-grant", "grants.g = { @ }"),
        ("/definitions/command-grant", "grants.g = { @ }"),
        ("/definitions/oauth", "grants.g = { http = 'http://a.test', oauth = { @ } }"),
        ("/definitions/meter", "grants.g = { http = 'http://a.test', meter = { @ } }"),
    ] {
        let keys = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
        // The first key that is unknown gets the error, which counts those that are known.
        let members: String = keys.keys().map(|key| format!("{key} = 1, ")).collect();
        site.write("plan.toml", plan.replace('@', &format!("{members}zzzzzzzz = 1")));
        let error = site.stepwell("check plan.toml").exits(2).says("`zzzzzzzz`").stderr;
        let choices = error.lines().next().unwrap().rsplit(';').next().unwrap();
        let unlisted =
            choices.strip_suffix(" more").and_then(|rest| rest.rsplit(' ').next()?.parse().ok());
        assert_eq!(choices.matches('`').count() / 2 + unlisted.unwrap_or(0), keys.len(), "{error}");
    }
}
