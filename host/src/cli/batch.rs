//! The file of `--inputs`: lines of JSON, a JSON array, or CSV.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use serde_json::Value;
use stepwell_engine::LoadedPlan;
use stepwell_engine::operator::Admitted;
use stepwell_engine::os::files;
use stepwell_rules::base::caps::{Caps, HostCaps};
use stepwell_rules::base::{Json, text};

use super::out;

/// What spreadsheets put between cells, by the language that they are set to.
const SEPARATORS: [u8; 3] = *b",;\t";

/// A run for each input in a file, once the plan has admitted them all. Each is named after its
/// line or, in an array, after its place.
pub fn read(
    path: &Path,
    name: Option<&str>,
    plan: &LoadedPlan,
    host: &HostCaps,
) -> Result<Vec<Admitted>> {
    let (text, shown) = (files::read_text(path, host.inputs)?, path.display());
    let (Caps { input: size, json_depth, .. }, mut runs) = (plan.plan().caps, Vec::new());
    let check_count = |count| {
        host.batch_runs
            .check("the number of its inputs", count)
            .with_context(|| format!("{shown} is refused"))
    };
    let mut admit = |number: u64, place: String, input: &str, what: &str| {
        let input = Json::parse_within(input, size, json_depth)
            .with_context(|| format!("{place}: {what}"))?;
        runs.push(plan.admit(input, name.map(|name| format!("{name}-{number}"))).context(place)?);
        anyhow::Ok(())
    };
    let has_ending = |endings: [&str; 2]| {
        path.extension().is_some_and(|own| endings.iter().any(|it| own.eq_ignore_ascii_case(it)))
    };

    if has_ending(["csv", "tsv"]) {
        let sheet = Sheet::open(&text).with_context(|| format!("{shown} is refused"))?;
        check_count(sheet.records().count())?;
        for row in sheet.rows() {
            let (line, input) = row.map_err(|(line, why)| anyhow!("{shown}:{line}: {why}"))?;
            admit(line, format!("{shown}:{line}"), input.as_str(), "the row is refused")?;
        }
    } else if !has_ending(["jsonl", "ndjson"]) && is_one_array(&text) {
        let array = Json::parse(&text).with_context(|| format!("{shown} is refused"))?;
        check_count(array.item_spans(1).count())?;
        for (number, span) in (1..).zip(array.item_spans(1)) {
            admit(
                number,
                format!("{shown}, item {number}"),
                array.item_at(span).as_str(),
                "it is refused",
            )?;
        }
    } else {
        let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        check_count(lines().count())?;
        for (number, line) in lines() {
            let rule =
                "each line must be one JSON value, unless the file is one array or ends in .csv";
            admit(number, format!("{shown}:{number}"), line, rule)?;
        }
    }
    if runs.is_empty() {
        out::note(format_args!(
            "{} has no inputs, so no run starts",
            text::escape(&shown.to_string())
        ));
    }
    Ok(runs)
}

/// Lines of JSON may be arrays too, but then the first is whole and others follow.
fn is_one_array(text: &str) -> bool {
    let (first, rest) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
    first.starts_with('[') && (rest.is_empty() || Json::parse(first).is_err())
}

/// CSV with a header.
struct Sheet<'a> {
    text: &'a str,
    separator: u8,
    /// How many records come before the rows.
    skipped: usize,
    header: Vec<String>,
}

impl<'a> Sheet<'a> {
    fn open(text: &'a str) -> Result<Self> {
        let with = |separator, skipped| {
            let sheet = Self { text, separator, skipped, header: Vec::new() };
            let header = sheet
                .records()
                .next()
                .iter()
                .flatten()
                .map(|name| name.trim().to_owned())
                .collect();
            Self { header, skipped: skipped + 1, ..sheet }
        };
        let sheet = match text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("sep="))
            .map(str::as_bytes)
        {
            Some(&[separator]) => with(separator, 1),
            _ => {
                let mut fitting: Vec<_> = SEPARATORS.iter().map(|&it| with(it, 0)).collect();
                fitting.retain(|sheet| sheet.header.len() > 1);
                if fitting.len() > 1 {
                    fitting
                        .retain(|sheet| sheet.records().all(|row| row.len() == sheet.header.len()));
                    ensure!(
                        fitting.len() == 1,
                        "its header has more than one of `,`, `;` and tab; say which is the separator with a first line like sep=;"
                    );
                }
                fitting.pop().unwrap_or_else(|| with(b',', 0))
            }
        };
        let mut names = HashSet::new();
        if let Some(twice) =
            sheet.header.iter().find(|name| !name.is_empty() && !names.insert(*name))
        {
            bail!("its header has the column `{twice}` twice; rename one");
        }
        Ok(sheet)
    }

    /// Without those whose cells are all blank.
    fn records(&self) -> impl Iterator<Item = StringRecord> + use<'a> {
        let mut reader = ReaderBuilder::new();
        reader.delimiter(self.separator).has_headers(false).flexible(true);
        // Text in memory has none of the faults that a flexible reader reports.
        let records = reader.from_reader(self.text.as_bytes()).into_records().flatten();
        records
            .filter(|record| record.iter().any(|cell| !cell.trim().is_empty()))
            .skip(self.skipped)
    }

    /// Each row's line, and its cells as an object of strings or else what is wrong with it.
    fn rows(&self) -> impl Iterator<Item = Result<(u64, Json), (u64, String)>> {
        let mut records = self.records().peekable();
        std::iter::from_fn(move || {
            let record = records.next()?;
            let start = record.position()?;
            let rest = &self.text[start.byte() as usize..];
            let line = start.line() + rest.bytes().take_while(|&byte| byte == b'\n').count() as u64;
            // The reader takes all that follows an open quote for one cell.
            let runs_on = records.peek().is_none()
                && rest.matches('"').count() % 2 == 1
                && record.iter().any(|cell| cell.contains('\n'));
            let row = if runs_on {
                Err("a quote is never closed".to_owned())
            } else {
                self.object(&record)
            };
            Some(row.map(|row| (line, row)).map_err(|why| (line, why)))
        })
    }

    fn object(&self, record: &StringRecord) -> Result<Json, String> {
        let name = |column: usize| self.header.get(column).filter(|name| !name.is_empty());
        let named =
            self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if record.len() < named {
            return Err(format!("the row has {} cells, and the header has {named}", record.len()));
        }
        let mut members = Vec::new();
        for (column, cell) in record.iter().enumerate() {
            match name(column) {
                Some(name) => members.push((name, Json::from(Value::from(cell)))),
                None if cell.trim().is_empty() => {}
                None => {
                    let separator = char::from(self.separator);
                    return Err(format!(
                        "cell {} has no column in the header; name one, or quote the cell that holds a {separator:?}",
                        column + 1
                    ));
                }
            }
        }
        Ok(Json::object(members.iter().map(|(name, cell)| (name, cell.part()))))
    }
}
