//! Folder grants and the file steps of `std`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Site, eventually};
use crate::{advised, assert_stopped, text};

/// The error code or the result of each op.
fn codes(site: &Site, ops: Value) -> Vec<String> {
    let run = site.run(json!({ "ops": ops })).exits(0).json();
    run["output"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| text(result).split(": ").next().unwrap().to_owned())
        .collect()
}

#[test]
fn files_are_written_appended_listed_read_and_removed() {
    let site = Site::scripted(None, "");
    site.write("files/script", "old");
    fs::set_permissions(site.path("files/script"), PermissionsExt::from_mode(0o750)).unwrap();
    let ops = json!([
        { "write": ["a/b/c d.txt", "one"] },
        { "append": ["./a/b/c d.txt", " two"] },
        { "read": "a/b/c d.txt" },
        { "write": ["script", "new!"] },
        { "entries": "." },
        { "remove": "a/b/c d.txt" },
        { "remove": "a/b/c d.txt" },
        { "read": "a" },
        { "write": ["a", "x"] },
        { "entries": "" },
    ]);
    assert_eq!(
        codes(&site, ops),
        [
            "ok",
            "ok",
            "one two",
            "ok",
            "a/ script:4",
            "ok",
            "not-found",
            "failed",
            "failed",
            "a/ script:4"
        ]
    );
    assert_eq!(
        fs::metadata(site.path("files/script")).unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert_eq!(fs::read_dir(site.path("files")).unwrap().count(), 2);
}

#[test]
fn no_path_or_link_leaves_the_granted_folder() {
    let site = Site::scripted(None, "");
    site.write("sibling/marker", "untouched");
    site.write("files/inside", "");
    symlink("../sibling", site.path("files/door")).unwrap();
    symlink(site.path("sibling/marker"), site.path("files/pointer")).unwrap();
    symlink("../sibling/new", site.path("files/dangling")).unwrap();

    let absolute = site.path("sibling/marker");
    let paths = [
        "../sibling/marker",
        absolute.to_str().unwrap(),
        "door/marker",
        "door/new/file",
        "pointer",
        "dangling",
    ];
    let ops = paths.iter().flat_map(|path| {
        [json!({ "read": path }), json!({ "write": [path, "x"] }), json!({ "append": [path, "x"] })]
    });
    let ops: Value =
        ops.chain([json!({ "entries": "door" }), json!({ "remove": "door/marker" })]).collect();
    assert_eq!(codes(&site, ops), ["denied"; 20]);
    assert_eq!(site.read("sibling/marker"), "untouched");
    assert_eq!(fs::read_dir(site.path("sibling")).unwrap().count(), 1);
}

#[test]
fn a_pipe_in_the_folder_does_not_hang_a_step() {
    let site = Site::scripted(None, "");
    site.shell("mkdir files && mkfifo files/pipe").finish().exits(0);
    assert_eq!(
        codes(&site, json!([{ "read": "pipe" }, { "append": ["pipe", "x"] }])),
        ["failed", "failed"]
    );
}

#[test]
fn a_grant_is_read_only_unless_it_says_otherwise_and_std_reads_any_usual_encoding() {
    let site = Site::with_plan(
        "grants.docs.dir = 'docs'
         steps = [
           { id = 'read', uses = 'std.read', with = { grant = 'docs', path = 'note' }, grants = ['docs'] },
           { id = 'write', uses = 'std.write', with = { grant = 'docs', path = 'note', text = '' }, grants = ['docs'] },
         ]",
    );
    site.write(
        "docs/note",
        "\u{feff}héllo".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    let failed = site.run(json!({})).exits(1).says("add write = true under [grants.docs]").json();
    assert_eq!(failed["steps"][0]["output"], json!({ "text": "héllo" }));
}

/// A run whose worker died between a file effect's intent and its outcome.
fn cut_off(site: &Site, name: &str, op: Value) {
    // A failing commit of the outcome leaves the store just as a crash at that point would.
    site.create_store();
    site.begin_outage("effects");
    let input = json!({ "ops": [op] }).to_string();
    site.spawn_with(&["run", "plan.toml", "--name", name, "--input", &input]).finish().exits(2);
    site.end_outage();
}

#[test]
fn an_append_that_was_cut_off_is_settled_by_what_the_file_holds() {
    for left_by_the_crash in ["old\nwhole line\n", "old\nwhole", "old\n"] {
        let site = Site::scripted(None, "");
        site.write("files/log", "old\n");
        cut_off(&site, "r", json!({ "append": ["log", "whole line\n"] }));
        site.write("files/log", left_by_the_crash);
        assert_eq!(site.stepwell("resume r --json").exits(0).json()["effects"][0]["sends"], 1);
        assert_eq!(site.read("files/log"), "old\nwhole line\n");
    }
}

#[test]
fn an_unsettled_append_is_settled_before_another_run_appends_the_same_bytes() {
    for (left_by_the_crash, status) in [("same\n", "done"), ("sa", "done"), ("", "failed")] {
        let site = Site::scripted(None, "");
        let append = json!({ "append": ["log", "same\n"] });
        cut_off(&site, "first", append.clone());
        site.write("files/log", left_by_the_crash);
        site.run(json!({ "ops": [append] })).exits(0);
        assert_eq!(site.stepwell("show first --json").json()["effects"][0]["status"], status);
        site.stepwell("resume first").exits(0);
        assert_eq!(site.read("files/log"), "same\nsame\n");
    }
}

#[test]
fn a_file_effect_is_in_doubt_if_something_else_has_changed_the_file() {
    for op in [
        json!({ "append": ["file", "mine"] }),
        json!({ "write": ["file", "mine"] }),
        json!({ "remove": "file" }),
    ] {
        let site = Site::scripted(None, "");
        site.write("files/file", "");
        cut_off(&site, "r", op);
        site.write("files/file", "theirs");
        let blocked = site.stepwell("resume r --json").exits(5);
        assert_stopped(&blocked.json(), "blocked", "in-doubt");
        site.stepwell("resume r").exits(5);
        site.shell(&advised(&blocked)).finish().exits(0);
        site.stepwell("resume r").exits(0);
        assert_eq!(site.read("files/file"), "theirs");
    }
}

#[test]
fn a_written_file_that_was_taken_away_is_not_written_again() {
    let site = Site::scripted(None, "");
    cut_off(&site, "r", json!({ "write": ["outbox/mail", "hello"] }));
    fs::remove_file(site.path("files/outbox/mail")).unwrap();
    assert_stopped(&site.stepwell("resume r --json").exits(5).json(), "blocked", "in-doubt");
    assert!(!site.path("files/outbox/mail").exists());
}

#[test]
fn an_append_that_waits_for_the_lock_follows_a_rotation() {
    let site = Site::scripted(None, "");
    site.write("files/log", "old\n");
    let rotator = fs::File::open(site.path("files/log")).unwrap();
    rotator.lock().unwrap();
    let run = site.start(json!({ "ops": [{ "append": ["log", "new\n"] }] }));
    eventually("the file is open", || {
        let open = fs::read_dir(format!("/proc/{}/fd", run.pid())).into_iter().flatten().flatten();
        let mut files = open.filter_map(|descriptor| descriptor.path().read_link().ok());
        !cfg!(target_os = "linux") || files.any(|file| file.ends_with("files/log"))
    });
    fs::rename(site.path("files/log"), site.path("files/log.1")).unwrap();
    rotator.unlock().unwrap();
    run.finish().exits(0);
    assert_eq!(
        (site.read("files/log.1"), site.read("files/log")),
        ("old\n".into(), "new\n".into())
    );
}

#[test]
fn a_grant_that_covers_the_hosts_own_folders_does_not_reach_them() {
    let site = Site::scripted(None, "").on_sqlite();
    site.edit_plan("dir = 'files'", "dir = '.'");
    site.set_env("STEPWELL_SECRETS_DIR", "secrets");
    std::os::unix::fs::symlink("store", site.path("link")).unwrap();
    let ops = json!([{ "read": "store/stepwell.db" }, { "append": ["link/x", ""] }, { "write": ["secrets/A", ""] }, { "write": ["stores", ""] }]);
    let results = site.run(json!({ "ops": ops })).exits(0).json()["output"].clone();
    let is_denied = results
        .as_array()
        .unwrap()
        .iter()
        .map(|result| crate::text(result).contains("which no step reaches"));
    assert_eq!(is_denied.collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn a_replaced_file_keeps_its_owner() {
    use std::os::unix::fs::{MetadataExt, chown};

    let site = Site::scripted(None, "");
    site.write("files/theirs", "old");
    // This takes root. For anyone else, the file stays their own.
    chown(site.path("files/theirs"), Some(12345), Some(54321)).ok();
    let owner =
        || site.path("files/theirs").metadata().map(|file| (file.uid(), file.gid())).unwrap();
    let before = owner();
    site.run(json!({ "ops": [{ "write": ["theirs", "new"] }] })).exits(0);
    assert_eq!((owner(), site.read("files/theirs")), (before, "new".to_owned()));
}

#[test]
fn a_write_that_will_never_be_finished_leaves_no_staged_file() {
    for act in ["cancel r", "cancel --all", "skip r main", "resume r --restart main"] {
        let site = Site::scripted(None, "");
        site.write("files/sub/file", "old");
        // The intent is the entry's first update, so the worker ends with the file staged.
        cut_off(&site, "r", json!({ "write": ["sub/file", "new"] }));
        let key = text(&site.show()["effects"][0]["key"]).to_owned();
        site.write(&format!("files/sub/.stepwell-{key}"), "new");
        site.stepwell(act).exits(0);
        assert_eq!(fs::read_dir(site.path("files/sub")).unwrap().count(), 1, "{act}");
    }
}
