//! Laying text out: aligned columns, counts and paragraphs.

use stepwell_rules::base::text;

/// Lines of escaped cells, each line starting with `indent`. The last column may be of any width.
pub fn table<const N: usize>(indent: &str, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let escape = |row: [String; N]| row.map(|cell| text::escape(&cell).into_owned());
    let rows: Vec<_> = rows.into_iter().map(escape).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] =
        std::array::from_fn(|column| if column + 1 < N { width(column) } else { 0 });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        format!("{indent}{}", cells.collect::<Vec<_>>().join("  ")).trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A table under its heading, or nothing if it has no rows.
pub fn headed<const N: usize>(
    heading: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    let heading = (rows.len() > 0).then(|| heading.map(str::to_owned));
    table("", heading.into_iter().chain(rows))
}

/// `1 step`, `2 steps`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The parts that are not empty, with a blank line between them.
pub fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
