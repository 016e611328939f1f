//! Statements that write one row. They are made from their parts, so that PostgreSQL can be given
//! many rows in one statement.

use std::sync::OnceLock;

/// Puts a statement together once, where every round or run needs it.
macro_rules! built_once {
    ($write:expr) => {{
        static WRITE: std::sync::LazyLock<RowWrite> = std::sync::LazyLock::new(|| $write);
        &*WRITE
    }};
}
pub(super) use built_once;

/// Inserts a row of a run. `into` is a table, and its columns unless those are all.
macro_rules! insert {
    ($db:expr, $run:expr, $into:expr, $values:expr $(,)?) => {{
        use $crate::store::sql::{Params, RowWrite};
        static WRITE: std::sync::OnceLock<RowWrite> = std::sync::OnceLock::new();
        let values: Params<'_> = $values;
        $db.write_row(
            $run,
            WRITE.get_or_init(|| RowWrite::insert(const { $into }, values.len())),
            values,
        )
    }};
}
pub(super) use insert;

#[derive(Clone)]
pub struct RowWrite {
    form: Form,
    for_one_row: OnceLock<String>,
}

#[derive(Clone)]
enum Form {
    Insert {
        /// The table, and its columns unless those are all.
        into: String,
        width: usize,
        on_conflict: String,
        overwrites: bool,
    },
    /// The first parameter is the key, and the others are the columns.
    Update {
        table: &'static str,
        key: &'static str,
        columns: &'static str,
        also: String,
        condition: String,
    },
    /// The one parameter is the key.
    Delete { table: &'static str, key: &'static str },
}

impl RowWrite {
    pub fn insert(into: &str, width: usize) -> Self {
        Self::inserting(into.to_owned(), width, String::new(), false)
    }

    pub fn insert_if_absent(into: &str, width: usize) -> Self {
        Self::inserting(into.to_owned(), width, " ON CONFLICT DO NOTHING".to_owned(), false)
    }

    /// `into` has its columns, of which `key` is the first. A row with that key is only locked.
    pub fn insert_or_lock(into: &str, key: &str, width: usize) -> Self {
        let on_conflict =
            format!(" ON CONFLICT ({key}) DO UPDATE SET {key} = excluded.{key} WHERE FALSE");
        Self::inserting(into.to_owned(), width, on_conflict, false)
    }

    /// Inserts the columns of all three lists, in order. A row with that key has the last list set.
    pub fn upsert(table: &str, key: &str, fixed: &str, changing: &str) -> Self {
        let all: Vec<_> = [key, fixed, changing].into_iter().flat_map(names).collect();
        let set = join(names(changing).map(|name| format!("{name} = excluded.{name}")));
        let on_conflict = format!(" ON CONFLICT ({key}) DO UPDATE SET {set}");
        Self::inserting(format!("{table} ({})", all.join(", ")), all.len(), on_conflict, true)
    }

    /// Inserts the columns of the key and an amount. A row with that key has the amount added.
    pub fn add(table: &str, key: &str, amount: &str) -> Self {
        let on_conflict = format!(
            " ON CONFLICT ({key}) DO UPDATE SET {amount} = {table}.{amount} + excluded.{amount}"
        );
        Self::inserting(
            format!("{table} ({key}, {amount})"),
            names(key).count() + 1,
            on_conflict,
            true,
        )
    }

    fn inserting(into: String, width: usize, on_conflict: String, overwrites: bool) -> Self {
        Self {
            form: Form::Insert { into, width, on_conflict, overwrites },
            for_one_row: OnceLock::new(),
        }
    }

    pub fn update(table: &'static str, key: &'static str, columns: &'static str) -> Self {
        let form =
            Form::Update { table, key, columns, also: String::new(), condition: String::new() };
        Self { form, for_one_row: OnceLock::new() }
    }

    pub fn delete(table: &'static str, key: &'static str) -> Self {
        Self { form: Form::Delete { table, key }, for_one_row: OnceLock::new() }
    }

    /// Adds an assignment that takes no parameter to an update or an upsert.
    pub fn also(mut self, assignment: &str) -> Self {
        if let Form::Insert { on_conflict: set, .. } | Form::Update { also: set, .. } =
            &mut self.form
        {
            set.extend([", ", assignment]);
        }
        self
    }

    /// Adds a condition that takes no parameter to an update.
    pub fn only_if(mut self, test: &str) -> Self {
        if let Form::Update { condition, .. } = &mut self.form {
            condition.extend([" AND ", test]);
        }
        self
    }

    /// Whether it changes rows, which one statement can do only once to each.
    pub fn overwrites(&self) -> bool {
        !matches!(self.form, Form::Insert { overwrites: false, .. })
    }

    pub fn table(&self) -> &str {
        match &self.form {
            Form::Insert { into, .. } => into.split_once(' ').map_or(into, |(table, _)| table),
            Form::Update { table, .. } | Form::Delete { table, .. } => table,
        }
    }

    /// How many parameters it takes.
    pub fn width(&self) -> usize {
        match &self.form {
            Form::Insert { width, .. } => *width,
            Form::Update { columns, .. } => 1 + names(columns).count(),
            Form::Delete { .. } => 1,
        }
    }

    pub fn for_one_row(&self) -> &str {
        self.for_one_row.get_or_init(|| self.for_one_row_after(0))
    }

    /// As part of a statement that has `offset` parameters before its own.
    pub fn for_one_row_after(&self, offset: usize) -> String {
        let first = offset + 1;
        match &self.form {
            Form::Insert { into, width, on_conflict, .. } => {
                let values = join((first..first + width).map(|number| format!("${number}")));
                format!("INSERT INTO {into} VALUES ({values}){on_conflict}")
            }
            Form::Update { table, key, columns, also, condition } => {
                let assign = |(name, number)| format!("{name} = ${number}");
                let set = join(names(columns).zip(first + 1..).map(assign));
                format!("UPDATE {table} SET {set}{also} WHERE {key} = ${first}{condition}")
            }
            Form::Delete { table, key } => format!("DELETE FROM {table} WHERE {key} = ${first}"),
        }
    }

    /// For PostgreSQL, with an array for each parameter, whose items have these types.
    pub fn for_many_rows(&self, types: &[&str]) -> String {
        let arrays: Vec<_> =
            types.iter().zip(1..).map(|(kind, number)| format!("${number}::{kind}[]")).collect();
        match &self.form {
            Form::Insert { into, on_conflict, .. } => format!(
                "INSERT INTO {into} SELECT * FROM unnest({}){on_conflict}",
                arrays.join(", ")
            ),
            // A join would do too, but its plan could start from the table.
            Form::Update { table, key, columns, also, condition } => {
                let keys = &arrays[0];
                let assign =
                    |(name, array)| format!("{name} = ({array})[array_position({keys}, {key})]");
                let set = join(names(columns).zip(&arrays[1..]).map(assign));
                format!("UPDATE {table} SET {set}{also} WHERE {key} = ANY ({keys}){condition}")
            }
            Form::Delete { table, key } => {
                format!("DELETE FROM {table} WHERE {key} = ANY ({})", arrays[0])
            }
        }
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_for_many_rows_takes_an_array_for_each_parameter() {
        let forms = |write: RowWrite| {
            [write.for_one_row().to_owned(), write.for_many_rows(&["int8", "text"])]
        };
        assert_eq!(
            forms(RowWrite::insert_if_absent("t", 2)),
            [
                "INSERT INTO t VALUES ($1, $2) ON CONFLICT DO NOTHING",
                "INSERT INTO t SELECT * FROM unnest($1::int8[], $2::text[]) ON CONFLICT DO NOTHING"
            ]
        );
        assert_eq!(
            forms(RowWrite::update("t", "seq", "a").also("b = '?'").only_if("c")),
            [
                "UPDATE t SET a = $2, b = '?' WHERE seq = $1 AND c",
                "UPDATE t SET a = ($2::text[])[array_position($1::int8[], seq)], b = '?' WHERE seq = ANY ($1::int8[]) AND c"
            ]
        );
    }
}
