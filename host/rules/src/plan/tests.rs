//! Each kind of mistake in a plan, and what a valid plan comes to.

use std::time::Duration;

use super::testing::{check, plan};
use super::*;
use crate::base::{Json, caps};
use crate::syntax::Scope;

const STEP: &str = "[[steps]]\nid = 'a'\nuses = 'std.any'\n";

/// Asserts the error of each plan. The line at fault is the last, or the one marked `# here`.
#[track_caller]
fn refused(before: &str, cases: &[(&str, &str)], after: &str) {
    for (mistake, expected) in cases {
        let text = format!("{before}{mistake}");
        let line = 1 + text
            .lines()
            .position(|line| line.ends_with("# here"))
            .unwrap_or(text.lines().count() - 1);
        let Err(error) = check(&format!("{text}\n{after}"), &[]) else {
            panic!("accepted: {mistake}")
        };
        let error = error.to_string();
        assert!(
            error.starts_with(&format!("plan.toml:{line}:")) && error.contains(expected),
            "{mistake}\n{error}"
        );
    }
}

#[test]
fn mistakes_at_the_top_are_located() {
    let cases = [
        ("name = 'unclosed", "this is not TOML"),
        ("name\u{a0}= 'x'", "retype the U+00A0"),
        ("name = “x”", "retype the U+201C"),
        ("nmae = 'x'", "unknown key `nmae` in the plan; did you mean `name`?"),
        ("name = 1", "`name` takes a string, but this is an integer"),
        ("name = ''", "a name takes 1 to 200 bytes"),
        ("budget = { round = 1 }", "did you mean `rounds`?"),
        ("budget = { fuel = -1 }", "`fuel` must be from 0"),
        ("defaults = { timeot = '1s' }", "did you mean `timeout`?"),
        ("vars = { a = '${secret.X}' }", "cannot hold a reference"),
        ("plugins = { std = 'x.wasm' }", "`std` is built in"),
        ("plugins = { p = { path = 'x', sha256 = 'ab' } }", "64 hex digits"),
        ("plugins = { p = '${secret.X}' }", "cannot hold a secret"),
    ];
    refused("", &cases, STEP);
    refused("", &[("# nothing", "has no steps"), ("[steps]", "start each one with [[steps]]")], "");
}

#[test]
fn mistakes_in_a_grant_are_located() {
    let cases = [
        ("method = ['GET']", "did you mean `methods`?"),
        ("methods = 'GET'", "takes an array"),
        ("methods = ['PSOT']", "did you mean `POST`?"),
        ("repeat = 'keyd'", "did you mean `keyed`?"),
        ("no-effect = [200]", "from 300 to 599"),
        ("key-lifetime = 24", "a duration like"),
        ("timeout = '0s'", "more than zero"),
        ("headers = { Host = 'x' }", "set by stepwell"),
        ("headers = { Idempotency-Key = 'x' }", "each write's own key"),
        ("headers = { A = \"a\\nb\" }", "line break"),
        ("headers = { A = '${input.x}' }", "`input` cannot be used here"),
        ("headers = { A = '${secrets.X}' }", "did you mean `secret`?"),
        ("headers = { A = '${secret.../x}' }", "not a reference"),
        ("write = true", "unknown key `write`"),
        ("dir = 'x'", "split this in two"),
    ];
    refused("[grants.g]\nhttp = 'https://a.test'\n", &cases, STEP);
    let cases = [
        ("grants.g = { http = 'a.test' }", "is not a URL"),
        ("grants.g = { http = 'ftp://a.test' }", "not an HTTP URL"),
        ("grants.g = { http = 'https://me:pw@a.test' }", "user name or password"),
        ("grants.g = { http = '${vars.hots}' }", "did you mean `host`?"),
        ("grants.g = { htpp = '' }", "did you mean `http`?"),
        ("grants.g.http = 'https://a*.test'", "a misplaced `*`"),
        ("grants.g.http = 'https://*.*.test'", "a misplaced `*`"),
        ("grants.g = { http = 'https://*', headers.a = '${secret.A}' }", "a host of its own"),
        ("grants.g.command = 'git push'", "there is no shell"),
        ("grants.g.command = []", "there is no shell"),
        ("grants.g.command = ['${secret.A}']", "cannot hold a secret"),
        (
            "grants.g = { command = ['git'], args = 'a)|(b' }",
            "not a regular expression: unopened group",
        ),
        ("grants.g = { command = ['git'], env.STEPWELL_KEY = '' }", "each command's own key"),
        ("grants.g = { command = ['git'], methods = [] }", "unknown key `methods`"),
        ("caps.stat = 1", "did you mean `state`?"),
        ("caps.state = '1 ton'", "is not a size"),
        ("grants.g = {}", "needs http"),
        ("grants.'a b' = { dir = '.' }", "not a valid name"),
        ("grants.g.dir = '.'\ngrants.G = { dir = '.' }", "in case alone"),
    ];
    refused("vars.host = ''\n", &cases, STEP);
}

#[test]
fn mistakes_in_a_step_are_located() {
    let cases = [
        ("wiht = {}", "did you mean `with`?"),
        ("needs = ['b']", "there is no step `b`"),
        ("grants = ['api']", "there is no grant `api`"),
        ("fuel = 0", "`fuel` must be from 1"),
        ("memory = 'lots'", "is not a size"),
        ("backoff = '5 parsecs'", "is not a duration"),
        ("when = 'false'", "takes one reference"),
        ("when = '${input.a} and ${input.b}'", "takes one reference"),
        ("with = '${inptu.x}'", "did you mean `input`?"),
        ("with = '${input.x'", "is not closed"),
        ("with = '${secret.X}'", "never sees a secret"),
        ("with = '${run.name}'", "only ${run.id}"),
        ("with = '${state.x}'", "only an `undo` can use"),
        ("lane = '${input.x}'", "`lane` cannot hold a reference"),
        ("lane = ''", "a name takes 1 to 200 bytes"),
        ("approve = 'yes'", "takes true or false"),
        ("requires = ['c']", "there is no check `c`"),
        ("requires = ['c', 'c'] # here\n[checks.c]\nuses = 'std.any'", "listed twice"),
        ("undo = 'std.any'", "`undo` takes a table"),
        ("undo = { uses = 'std.any', wiht = 1 }", "in the undo of `a`; did you mean `with`?"),
        ("undo = { uses = 'std.greet' }", "the input of the undo of `a` does not fit"),
        ("[checks.c]\nuses = 'std.ayn'", "did you mean `any`?"),
        ("[checks.c]\nlane = 'x'", "unknown key `lane` in the check `c`"),
        ("requires = ['c']\n[checks.c]\nuses = 'std.greet'", "the input of the check `c`"),
        ("with = [nan]", "JSON has no number nan"),
        ("[[steps]]\nid = 'a'", "an earlier step has the id `a`"),
        ("[[steps]]\nid = 'a/b'", "not a valid name"),
        ("[[steps]] # here\nid = 'b'", "`uses` is missing"),
        ("[[steps]]\nid = 'b'\nuses = 'any'", "PLUGIN.STEP"),
        ("[[steps]]\nid = 'b'\nuses = 'sdt.any'", "did you mean `std`?"),
        ("[[steps]]\nid = 'b'\nuses = 'std.broken'", "the input schema of std.broken is invalid"),
    ];
    refused(STEP, &cases, "");
}

#[test]
fn mistakes_in_a_tool_or_a_meter_are_located() {
    let cases = [
        ("sumary = 'x'", "did you mean `summary`?"),
        ("needs = []", "unknown key `needs`"),
        ("once = true", "the value that makes calls the same"),
        ("once = '${cal.n}'", "did you mean `call`?"),
        ("with = 'x'", "takes a table"),
        ("tools = ['lok']", "did you mean `look`?"),
        ("requires = ['c']", "there is no check `c`"),
    ];
    refused("[tools.look]\nuses = 'std.any'\n", &cases, STEP);
    let cases =
        [("tools = ['t']", "there is no tool `t`"), ("with.a = '${call.a}'", "only a tool")];
    refused(STEP, &cases, "");
    let cases = [
        ("meter = { per-run = 1 }", "`field`"),
        ("meter = { field = 'a[0]' }", "keys with dots between"),
        ("meter = { field = [] }", "name a field"),
        ("meter = { field = 'a', per-run = -1 }", "not negative"),
        ("meter = { field = 'a', per-week = 1 }", "unknown key `per-week`"),
    ];
    refused("[grants.g]\nhttp = 'https://a.test'\n", &cases, STEP);
}

#[test]
fn inputs_and_references_are_checked_against_the_schemas() {
    let cases = [
        ("with = {}", "`name` is required"),
        (
            "[steps.with]\ntimes = 1\nnmae = 'x'",
            "`nmae`: there is no such key; did you mean `name`?",
        ),
        (
            "[steps.with]\nname = '${input.x}'\ntimes = 'twice'",
            "`times`: \"twice\" is not of type \"integer\"",
        ),
        ("[steps.with]\nname = ''\ntimes = '#${input.x}'", "is not of type \"integer\""),
        (
            "with.name = ''\n[[steps]]\nid = 'b'\nuses = 'std.any'\nwith = '${steps.a.txet}'",
            "did you mean `text`?",
        ),
    ];
    refused("[[steps]]\nid = 'a'\nuses = 'std.greet'\n", &cases, "");
}

#[test]
fn an_input_is_refused_only_if_it_is_sure_to_be_wrong() {
    let text = "steps = [
        { id = 'a', uses = 'std.any' },
        { id = 'b', uses = 'std.greet', when = '${input.go}', with = { name = '${steps.a.x}', times = '${input.n}' } },
    ]";
    let admits = |input| check(text, &[]).unwrap().admit(&Json::parse(input).unwrap()).is_ok();
    assert!(
        admits(r#"{"go": true, "n": 1}"#) && admits("{}") && admits(r#"{"go": false, "n": "x"}"#)
    );
    assert!(!admits(r#"{"go": true}"#) && !admits(r#"{"go": true, "n": "x"}"#));
}

#[test]
fn a_cycle_is_spelled_out() {
    let first = "[[steps]]\nid = 'a' # here\nuses = 'std.any'\n";
    let cases = [
        ("needs = ['a']", "a needs a;"),
        ("with = '${steps.b}'\n[[steps]]\nid = 'b'\nuses = 'std.any'", "a needs b needs a;"),
    ];
    refused(first, &cases, "");
}

#[test]
fn a_step_needs_the_one_above_unless_it_says_otherwise_and_all_that_it_refers_to() {
    let plan = plan(
        "steps = [
           { id = 'a', uses = 'std.any', undo = { uses = 'std.any', with = '${steps.b}' } },
           { id = 'b', uses = 'std.any' },
           { id = 'c', uses = 'std.any', needs = [], when = '${steps.d}' },
           { id = 'd', uses = 'std.any', needs = ['b'], with = ['${steps.a}', '${steps.b}'] },
           { id = 'e', uses = 'std.any', needs = [], requires = ['k'] },
         ]
         checks.k = { uses = 'std.any', with = '${steps.c}' }",
    );
    assert_eq!(
        plan.steps.iter().map(|step| &step.needs[..]).collect::<Vec<_>>(),
        [&[][..], &[0], &[3], &[0, 1], &[2]]
    );
}

#[test]
fn limits_come_from_the_step_then_the_defaults_then_the_host() {
    let plan = plan(&format!("[defaults]\nfuel = 5\nretries = 0\n{STEP}fuel = 7\nmemory = '1MiB'"));
    let (timeout, backoff) = (Duration::from_secs(300), Duration::from_secs(1));
    assert_eq!(
        plan.steps[0].task.limits,
        Limits { fuel: 7, memory: 1 << 20, timeout, retries: 0, backoff }
    );
    assert_eq!((&*plan.name, plan.budget.rounds), ("plan", Some(1_000_000)));
}

#[test]
fn a_var_keeps_the_type_of_its_default() {
    let text = format!("vars.on = true\n{STEP}when = '${{vars.on}}'");
    let with = |name: &str, value: &str| {
        check(&text, &[(name.to_owned(), value.to_owned())]).map_err(|e| e.to_string())
    };
    assert_eq!(with("on", "false").unwrap().plan.steps[0].is_wanted(Scope::EMPTY), Ok(Some(false)));
    assert!(with("on", "no").err().unwrap().contains("must be true or false"));
    assert!(with("no", "true").err().unwrap().contains("did you mean `on`?"));
}

#[test]
fn the_deepest_value_that_a_plan_may_hold_can_be_stored_and_loaded() {
    let nested = |depth| {
        format!("{STEP}with = {}'x ${{input.a}}'{}", "{ a = ".repeat(depth), "}".repeat(depth))
    };
    let stored = serde_json::to_string(&plan(&nested(caps::PLAN_DEPTH))).unwrap();
    assert_eq!(
        serde_json::to_string(&serde_json::from_str::<Plan>(&stored).unwrap()).unwrap(),
        stored
    );
    refused(
        "",
        &[(&nested(caps::PLAN_DEPTH + 1), "cap of 32"), (&nested(100_000), "not TOML")],
        "",
    );
}

#[test]
fn no_damage_to_a_plan_causes_a_panic() {
    let text = format!(
        "name = 'é'\nvars = {{ a = [1, 'x'] }}\n[grants.g]\nhttp = 'https://a.test/${{vars.a.1}}'\n{STEP}\
         with = {{ x = ['${{input.a.0}}é$${{', 1e3] }}\n[[steps]]\nid = 'b'\nuses = 'std.greet'\nwith.name = '${{steps.a}}'"
    );
    let (original, mut rng): (Vec<char>, _) = (text.chars().collect(), fastrand::Rng::with_seed(5));
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut damaged = original.clone();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..damaged.len());
            if rng.bool() {
                damaged.remove(at);
            } else {
                damaged.insert(at, original[rng.usize(..original.len())])
            }
        }
        match check(&damaged.into_iter().collect::<String>(), &[]) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.to_string().starts_with("plan.toml:")),
        }
    }
    assert!((1..3000).contains(&accepted));
}
