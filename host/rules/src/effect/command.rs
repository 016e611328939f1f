//! Commands: the `command` grant, and the arguments that it allows.

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use regex::bytes::Regex;
use regex_syntax::ast::{self, Ast, Visitor};
use serde::{Deserialize, Serialize};

use super::ErrorCode::{Denied, Invalid};
use super::answer::{Head, Impact, Refusal};
use super::delivery::Recovery;
use super::held::Held;
use super::kind::{CallRules, GrantRules, Kind};
use super::request_head::RequestHead;
use super::secret_text::SecretText;
use super::{Delivery, read_path};
use crate::base::{Digest, text};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;

/// Permission to run one program, with no shell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandGrant {
    /// The program and its first arguments. A program with a `/` in it is absolute.
    pub argv: Vec<SecretText>,
    /// What each argument that a step adds must match, if it may add any.
    pub args: Option<Pattern>,
    /// Whether an option needs its `-` spelt out in `args`. A run of format 1 began without that
    /// rule, and its ledger may hold options that the rule would deny.
    #[serde(default)]
    guards_options: bool,
    pub cwd: PathBuf,
    pub env: Vec<(String, SecretText)>,
    pub delivery: Delivery,
}

/// A regular expression for a whole argument. It is compiled on first use.
///
/// An argument that starts with `-` is an option, and the pattern must spell that `-` out. So it
/// is matched as [`OPTION_MARK`], which no class and no `.` matches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pattern {
    pub source: String,
    #[serde(skip)]
    compiled: Arc<OnceLock<Option<Regex>>>,
}

impl Pattern {
    fn read(node: &Node<'_>) -> Result<Self, Flaw> {
        let pattern = Self { source: node.string()?.to_owned(), compiled: Arc::default() };
        // Alone, too: a stray `)` would otherwise slip out from between the anchors.
        regex::Regex::new(&pattern.source).and_then(|_| pattern.compile()).map_err(|error| {
            let why = error.to_string();
            node.flaw(format!(
                "`args` is not a regular expression: {}",
                why.rsplit("error: ").next().unwrap_or_default()
            ))
        })?;
        Ok(pattern)
    }

    fn compile(&self) -> Result<Regex, regex::Error> {
        let mut source = self.source.clone();
        let parsed = ast::parse::Parser::new().parse(&source).ok();
        let dashes = parsed.and_then(|parsed| ast::visit(&parsed, Dashes::default()).ok());
        for dash in dashes.into_iter().flatten().rev() {
            source.replace_range(dash, &format!(r"(?-u:[\-\x{OPTION_MARK:X}])"));
        }
        Regex::new(&format!(r"\A(?:{source})\z"))
    }

    fn matches(&self, argument: &[u8]) -> bool {
        self.compiled
            .get_or_init(|| self.compile().ok())
            .as_ref()
            .is_some_and(|regex| regex.is_match(argument))
    }
}

/// A byte that is in no UTF-8 text.
const OPTION_MARK: u8 = 0xFF;

/// Finds each `-` of a pattern that stands by itself, and not in a class.
#[derive(Default)]
struct Dashes(Vec<Range<usize>>);

impl Visitor for Dashes {
    type Output = Vec<Range<usize>>;
    type Err = Infallible;

    fn visit_pre(&mut self, part: &Ast) -> Result<(), Infallible> {
        if matches!(part, Ast::Literal(literal) if literal.c == '-') {
            self.0.push(part.span().start.offset..part.span().end.offset);
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }
}

impl CommandGrant {
    pub(crate) const KEYS: [&str; 4] = ["command", "args", "cwd", "env"];
    /// The variable that carries an effect's key.
    pub const KEY_VARIABLE: &str = "STEPWELL_KEY";

    pub(crate) fn read(
        table: &Table<'_>,
        argv_node: &Node<'_>,
        vars: &Vars,
        folder: &Path,
    ) -> Result<Self, Flaw> {
        let text = |node: &Node<'_>| match SecretText::read(node, vars)? {
            text if text.to_string().contains('\0') => {
                Err(node.flaw("a command cannot be given a NUL"))
            }
            text => Ok(text),
        };
        let words = argv_node.list(|node| Ok(node.clone())).ok().filter(|words| !words.is_empty());
        let words = words.ok_or_else(|| argv_node.flaw("there is no shell, so list the program and its arguments, like [\"git\", \"push\"]"))?;
        let mut argv: Vec<_> = words.iter().map(text).collect::<Result<_, _>>()?;
        if argv[0].plain().is_none_or(|program| program.is_empty() || program.contains('/')) {
            argv[0] = read_path(&words[0], vars, folder)?.to_string_lossy().into_owned().into();
        }
        let variable = |node: &Node<'_>| match node.key {
            Self::KEY_VARIABLE => {
                Err(node.flaw(format!("`{}` carries each command's own key", node.key)))
            }
            name if name.is_empty() || name.contains(['=', '\0']) => {
                Err(node.flaw(format!("`{name}` is not the name of a variable")))
            }
            name => Ok((name.to_owned(), text(node)?)),
        };
        Ok(Self {
            argv,
            args: table.optional("args", Pattern::read)?,
            guards_options: true,
            cwd: table
                .optional("cwd", |node| read_path(node, vars, folder))?
                .unwrap_or_else(|| folder.to_owned()),
            env: table.section("env")?.iter().map(variable).collect::<Result<_, _>>()?,
            delivery: Delivery::read(table, vars)?,
        })
    }

    /// Whether a step may add this argument.
    pub fn allows(&self, argument: &str) -> bool {
        let mut argument = argument.as_bytes().to_vec();
        if let Some(first @ b'-') = argument.first_mut().filter(|_| self.guards_options) {
            *first = OPTION_MARK;
        }
        self.args.as_ref().is_some_and(|pattern| pattern.matches(&argument))
    }

    /// The command with a step's arguments, as people would write it, and with no secret in it.
    pub fn line(&self, args: &[String]) -> String {
        let words = self.argv.iter().map(ToString::to_string).chain(args.iter().cloned());
        let quoted = |word: String| {
            if word.is_empty() || word.contains([' ', '"', '\n']) {
                format!("{word:?}")
            } else {
                word
            }
        };
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for CommandGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run `{}` in {}, with any stdin and ", self.line(&[]), self.cwd.display())?;
        match &self.args {
            Some(pattern) => write!(f, "arguments that match `{}`", pattern.source),
            None => f.write_str("no more arguments"),
        }
    }
}

impl GrantRules for CommandGrant {
    fn delivery(&self) -> Option<&Delivery> {
        Some(&self.delivery)
    }

    fn texts(&self) -> Vec<&SecretText> {
        self.env.iter().map(|(_, value)| value).chain(&self.argv).collect()
    }

    fn answer_given(&self, status: Option<u16>, body: Bytes) -> (Head, Bytes, Impact) {
        let status = status.map_or(0, i32::from);
        (Head::Exit { status, stdout_bytes: body.len() }, body, Impact::of_exit(status))
    }
}

#[derive(Clone, Debug)]
pub struct CommandCall {
    pub grant: CommandGrant,
    pub args: Vec<String>,
    pub stdin: Bytes,
}

impl CallRules for CommandCall {
    fn kind(&self) -> Kind {
        Kind::Command
    }

    fn recovery(&self) -> Recovery {
        self.grant.delivery.recovery()
    }

    fn needs_intent(&self) -> bool {
        true
    }

    fn body(&self) -> Bytes {
        self.stdin.clone()
    }

    fn fingerprint(&self, grant_name: &[u8]) -> Digest {
        let args = self.args.iter().map(String::as_bytes);
        Digest::of_parts([b"command", grant_name, &self.stdin].into_iter().chain(args))
    }

    fn summary(&self) -> String {
        self.grant.line(&self.args)
    }

    fn head(&self, _: Digest) -> RequestHead {
        RequestHead::new("run", self.summary())
    }
}

pub(super) fn permit(
    held: &Held<'_, CommandGrant>,
    name: &str,
    args: Vec<String>,
    stdin: Bytes,
) -> Result<CommandCall, Refusal> {
    // Each argument is charged for its pointer too, which bounds how many there can be.
    let head: usize = args.iter().map(|argument| argument.len() + size_of::<String>()).sum();
    held.caps.request_head.check("the arguments", name.len() + head)?;
    held.caps.request_body.check("the command's stdin", stdin.len())?;
    let Some(grant) = held.named(name) else {
        return Err(held.lacks(name, "command", "command = [\"PROGRAM\"]"));
    };
    if args.iter().any(|argument| argument.contains('\0')) {
        return Err(Refusal::new(Invalid, "an argument holds a NUL"));
    }

    if let Some(argument) = args.iter().find(|argument| !grant.allows(argument)) {
        let argument = text::clip(argument, 200);
        let allowed = grant
            .args
            .iter()
            .map(|pattern| pattern.source.clone())
            .chain([regex::escape(&argument)]);
        let pattern = allowed.collect::<Vec<_>>().join("|");
        // A string of JSON is one of TOML too.
        let line = match pattern.contains(|c: char| c == '\'' || c.is_control()) {
            true => format!("args = {}", serde_json::Value::from(pattern)),
            false => format!("args = '{pattern}'"),
        };
        let why =
            if argument.starts_with('-') { " (an option needs its `-` spelt out)" } else { "" };
        let message = format!(
            "the argument `{argument}` is not granted{why}; to allow it, set {line} under [grants.{name}]"
        );
        return Err(Refusal::new(Denied, message));
    }
    Ok(CommandCall { grant: grant.clone(), args, stdin })
}
