//! From the shared SQL to PostgreSQL's, for one row of parameters or for many at once.

use tokio_postgres::types::Type;

/// What a statement looks like when it takes an array for each of its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bulk {
    /// It cannot.
    No,
    /// An insert that overwrites nothing, so that any rows can go together.
    AnyRows,
    /// It changes rows, and can change each only once.
    RowPerRun,
}

pub fn translate(sql: &str) -> String {
    with_parameters(sql, |number| format!("${number}"))
}

pub fn bulk(sql: &str) -> Bulk {
    match (split_insert(sql), split_update(sql)) {
        (Some((_, rest)), _) if rest.contains("DO UPDATE") => Bulk::RowPerRun,
        (Some(_), _) => Bulk::AnyRows,
        (_, Some(_)) => Bulk::RowPerRun,
        _ => Bulk::No,
    }
}

/// The statement for many rows, given the types that its parameters have for one.
pub fn translate_bulk(sql: &str, types: &[Type]) -> Option<String> {
    let array = |number: usize| format!("${number}::{}[]", types[number - 1].name());
    if let Some((head, rest)) = split_insert(sql) {
        let arrays: Vec<_> = (1..=types.len()).map(array).collect();
        return Some(format!("{head} SELECT * FROM unnest({}){rest}", arrays.join(", ")));
    }
    // A join would do too, but its plan could start from the table.
    let (head, key, rest) = split_update(sql)?;
    let pick = |number| format!("({})[array_position({}, {key})]", array(number), array(1));
    Some(format!("{} WHERE {key} = ANY ({}){rest}", with_parameters(head, pick), array(1)))
}

/// `HEAD VALUES (?, …)REST`, with no other parameter.
fn split_insert(sql: &str) -> Option<(&str, &str)> {
    let (head, values) = sql.split_once(" VALUES (")?;
    let (values, rest) = values.split_once(')')?;
    (values.split(", ").all(|value| value == "?") && !rest.contains('?')).then_some((head, rest))
}

/// `UPDATE … WHERE KEY = ?1REST`, with no parameter in the rest.
fn split_update(sql: &str) -> Option<(&str, &str, &str)> {
    let (head, condition) = sql.rsplit_once(" WHERE ").filter(|_| sql.starts_with("UPDATE"))?;
    let (key, rest) = condition.split_once(" = ?1")?;
    (["seq", "run"].contains(&key) && !rest.contains('?')).then_some((head, key, rest))
}

/// Also leaves out `INDEXED BY`. A bare `?` has the number after the highest so far.
fn with_parameters(sql: &str, write: impl Fn(usize) -> String) -> String {
    let mut parts = sql.split("INDEXED BY ");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    plain.extend(parts.map(|part| part.trim_start_matches(|c: char| !c.is_whitespace())));

    let mut parts = plain.split('?');
    let (mut translated, mut highest) = (parts.next().unwrap_or_default().to_owned(), 0);
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = part[..part.len() - rest.len()].parse().unwrap_or(highest + 1);
        highest = number.max(highest);
        translated += &write(number);
        translated += rest;
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_numbered_as_sqlite_does() {
        assert_eq!(
            translate("SELECT ?, ?12, ?1, ? FROM t INDEXED BY t_by_x WHERE x"),
            "SELECT $1, $12, $1, $13 FROM t  WHERE x"
        );
    }

    #[test]
    fn only_statements_that_find_their_rows_by_the_run_alone_go_in_bulk() {
        let bulk = |sql| translate_bulk(sql, &[Type::INT8, Type::TEXT]);
        assert_eq!(
            bulk("INSERT INTO t VALUES (?, ?) ON CONFLICT DO NOTHING").unwrap(),
            "INSERT INTO t SELECT * FROM unnest($1::int8[], $2::text[]) ON CONFLICT DO NOTHING"
        );
        assert_eq!(
            bulk("UPDATE t SET a = ?2 WHERE seq = ?1 AND b").unwrap(),
            "UPDATE t SET a = ($2::text[])[array_position($1::int8[], seq)] WHERE seq = ANY ($1::int8[]) AND b"
        );
        assert_eq!(bulk("UPDATE t SET a = 1 WHERE run = ?1 AND b = ?2"), None);
        assert_eq!(bulk("INSERT INTO t VALUES ((SELECT ?), ?)"), None);
    }
}
