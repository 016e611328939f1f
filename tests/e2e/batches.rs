//! The files that `--inputs` takes.

use serde_json::{Value, json};

use crate::support::{Outcome, Site};

fn run(site: &Site, file: &str, content: impl AsRef<[u8]>) -> Outcome {
    site.write(file, content);
    site.spawn_with(&["run", "plan.toml", "--json", "--inputs", file]).finish()
}

fn outputs(outcome: Outcome) -> Value {
    outcome.exits(0).json_lines().iter().map(|run| run["output"].clone()).collect()
}

fn echo() -> Site {
    Site::with_plan("steps = [{ id = 'a', uses = 'std.echo', with = '${input}' }]")
}

#[test]
fn csv_reads_the_same_however_a_spreadsheet_saves_it() {
    let (site, wanted) =
        (echo(), json!([{ "id": "007", "note": "a, b; \"c\"\nd" }, { "id": "é", "note": "" }]));
    let sheet =
        |separator: &str| "id|note\n007|\"a, b; \"\"c\"\"\nd\"\n\n|\né|\n".replace('|', separator);
    let utf16: Vec<u8> =
        format!("\u{FEFF}{}", sheet("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, content) in [
        ("a.csv", sheet(",").into_bytes()),
        ("my list.CSV", format!("\u{FEFF}{}", sheet(";").replace('\n', "\r\n")).into_bytes()),
        ("a.csv", format!("sep=|\n{}", sheet("|")).into_bytes()),
        ("a.tsv", utf16),
    ] {
        assert_eq!(outputs(run(&site, file, content)), wanted);
    }
    assert_eq!(outputs(run(&site, "a.csv", "id,,\n1,,\n")), json!([{ "id": "1" }]));
}

#[test]
fn csv_that_is_broken_or_ambiguous_starts_no_run() {
    let site = echo();
    for (content, why) in [
        ("a,b\n1,2\n\n3\n", "a.csv:4: the row has 1 cells"),
        ("a,b\n1,2,3\n", "a.csv:2: cell 3 has no column"),
        ("a,a\n1,2\n", "the column `a` twice"),
        ("a,b\n1,\"2\n3,4\n", "a.csv:2: a quote is never closed"),
        ("a,b;c\n1,2;3\n", "sep=;"),
    ] {
        run(&site, "a.csv", content).exits(2).says(why);
    }
    run(&site, "a.csv", b"name\ncaf\xE9\n").exits(2).says("save the file as UTF-8");
    assert_eq!(site.stepwell("list --json").json(), json!([]));
}

#[test]
fn one_array_is_many_inputs_unless_the_file_is_of_lines() {
    let site = echo();
    assert_eq!(
        outputs(run(&site, "a.json", "\u{FEFF}[\r\n  {\"a\": 1},\r\n  [2]\r\n]\r\n")),
        json!([{ "a": 1 }, [2]])
    );
    assert_eq!(outputs(run(&site, "a.json", "[1,2]\n")), json!([1, 2]));
    assert_eq!(outputs(run(&site, "a.jsonl", "[1,2]\n")), json!([[1, 2]]));
    assert_eq!(outputs(run(&site, "a", "[1]\n[2]\n")), json!([[1], [2]]));
    run(&site, "a.json", "[\n1,\n2,\n]").exits(2).says("line 4");
}
