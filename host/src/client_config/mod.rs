//! `new --from`: an MCP client's list of servers, as a plan.

mod secrets;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use stepwell_rules::base::json::Part;
use stepwell_rules::base::{Json, text};

pub use self::secrets::Secrets;

const HEADING: &str = "\
#:schema plan.schema.json
# Every tool counts as a write: it is recorded, and never sent twice. `stepwell check plan.toml`
# lists the tools. Put those that are safe to repeat in `reads`, and turn on `approve` to hold the
# others until a person approves each call.
";

/// The keys of an entry that the plan says too, or that say nothing about the server.
const UNDERSTOOD: [&str; 11] = [
    "args",
    "command",
    "cwd",
    "description",
    "disabled",
    "env",
    "headers",
    "httpUrl",
    "serverUrl",
    "type",
    "url",
];

pub struct Converted {
    pub plan: String,
    pub servers: Vec<String>,
    /// What could not be carried over.
    pub warnings: Vec<String>,
}

/// `folder` is that of the file, and `name` that of the plan.
pub fn convert(
    config: &str,
    folder: &Path,
    name: &str,
    secrets: &mut Secrets<'_>,
) -> Result<Converted> {
    // Editors allow comments and trailing commas.
    let config: Value = jsonc_parser::parse_to_serde_value(config, &Default::default())
        .context("it is not JSON")?;
    let entries = ["/mcpServers", "/servers", "/mcp/servers"]
        .into_iter()
        .find_map(|path| config.pointer(path))
        .cloned()
        .map(Json::from);
    let entries = entries
        .context("it has no `mcpServers`; give the file in which your client lists its servers")?;
    let mut converted = Converted {
        plan: format!("{HEADING}name = {}\n", quoted(name)),
        servers: Vec::new(),
        warnings: Vec::new(),
    };
    let mut taken = BTreeSet::from(["std".to_owned()]);
    for (given, entry) in entries.part().members() {
        let shown = text::clip(&given, 100);
        if let Some(why) = obstacle(entry) {
            converted.warnings.push(format!("`{shown}` is left out, because {why}"));
            continue;
        }
        let name = free_name(&given, &mut taken);
        let lines = server(&name, entry, folder, secrets)
            .with_context(|| format!("in the server `{shown}`"))?;
        write!(
            converted.plan,
            "\n[servers.{name}]\n{lines}# reads = [\"get_*\", \"list_*\"]\n# approve = true\n"
        )?;
        let unread =
            entry.members().into_iter().filter(|(key, _)| !UNDERSTOOD.contains(&key.as_str()));
        converted
            .warnings
            .extend(unread.map(|(key, _)| format!("the `{key}` of `{shown}` is not carried over")));
        converted.servers.push(name);
    }
    converted.warnings.append(&mut secrets.warnings);
    ensure!(
        !converted.servers.is_empty(),
        "it has no server that Stepwell can call{}",
        converted.warnings.iter().map(|why| format!("; {why}")).collect::<String>()
    );
    Ok(converted)
}

fn obstacle(entry: Part<'_>) -> Option<&'static str> {
    let word = |key| entry.member(key).and_then(Part::string).unwrap_or_default();
    if entry.member("disabled").is_some_and(|flag| flag.as_str() == "true") {
        Some("it is disabled")
    } else if word("type") == "sse" {
        Some("it uses the old SSE transport; most such servers also have a URL for Streamable HTTP")
    } else {
        Path::new(&word("command")).ends_with("stepwell").then_some("it is Stepwell itself")
    }
}

fn free_name(given: &str, taken: &mut BTreeSet<String>) -> String {
    let plain = given.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let stem =
        Some(plain.trim_matches(['_', '-'])).filter(|stem| !stem.is_empty()).unwrap_or("server");
    let stem = &stem[..stem.len().min(40)];
    let mut names =
        (1..).map(|number| if number == 1 { stem.to_owned() } else { format!("{stem}{number}") });
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// The lines of one server's table.
fn server(name: &str, entry: Part<'_>, folder: &Path, secrets: &mut Secrets<'_>) -> Result<String> {
    let mut lines = String::new();
    let url =
        ["url", "serverUrl", "httpUrl"].into_iter().find_map(|key| entry.member(key)?.string());
    let table = match (entry.member("command").filter(|it| it.string().is_some()), url) {
        (Some(program), _) => {
            let given = entry.member("args").filter(|args| *args != Part::NULL);
            ensure!(
                given.is_none_or(|args| args.as_str().starts_with('[')),
                "`args` must be an array"
            );
            let (mut program, mut args) = (in_folder(program, folder), Vec::new());
            // Some clients take a whole command line here.
            if given.is_none() && program.contains(' ') && !folder.join(&program).exists() {
                ensure!(
                    !program.contains(['"', '\'']),
                    "`command` is a whole command line; put its arguments in `args`"
                );
                let mut words = program.split_whitespace().map(str::to_owned);
                (program, args) = (words.next().unwrap_or_default(), words.collect());
            }
            args.extend(
                given.into_iter().flat_map(Part::items).map(|word| in_folder(word, folder)),
            );
            let cwd = entry.member("cwd").map(|cwd| folder.join(in_folder(cwd, folder)));
            // A client starts its servers where it is, which for a project is the folder of this file.
            let is_relative = |word: &String| {
                !word.is_empty() && Path::new(word).is_relative() && folder.join(word).exists()
            };
            let cwd = cwd.or_else(|| args.iter().any(is_relative).then(|| folder.to_owned()));
            let program = match program {
                path if path.contains('/') => {
                    cwd.as_deref().unwrap_or(folder).join(path).to_string_lossy().into_owned()
                }
                program => program,
            };
            let mut words = vec![quoted(&secrets::literal(&program))];
            for (index, word) in args.iter().enumerate() {
                words.push(quoted(&secrets.in_argument(
                    name,
                    index.checked_sub(1).map(|before| &*args[before]),
                    word,
                )));
            }
            writeln!(lines, "command = [{}]", words.join(", "))?;
            cwd.iter().try_for_each(|cwd| {
                writeln!(lines, "cwd = {}", quoted(&secrets::literal(&cwd.to_string_lossy())))
            })?;
            "env"
        }
        (None, Some(url)) => {
            writeln!(lines, "url = {}", quoted(&secrets.in_value(name, "URL", &url)))?;
            "headers"
        }
        (None, None) => bail!("there is neither `command` nor `url`"),
    };
    for (key, value) in entry.member(table).into_iter().flat_map(Part::members) {
        let is_bare =
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let value = quoted(&secrets.in_value(name, &key, &in_folder(value, folder)));
        writeln!(lines, "{table}.{} = {value}", if is_bare { key } else { quoted(&key) })?;
    }
    Ok(lines)
}

/// A value as text, with the folders that editors fill in.
fn in_folder(value: Part<'_>, folder: &Path) -> String {
    let is_editors = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = folder.parent().filter(|_| is_editors).unwrap_or(folder);
    let text = value.string().unwrap_or_else(|| value.as_str().to_owned());
    let home = dirs::home_dir().unwrap_or_default();
    let folders = [("${workspaceFolder}", workspace), ("${userHome}", &home), ("${HOME}", &home)];
    folders.into_iter().fold(text, |text, (name, path)| text.replace(name, &path.to_string_lossy()))
}

/// A string of JSON is one of TOML too.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', "\\u007f")
}
