//! A made-up database in memory. It refuses a write without the lock, and a row that it has.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const OLD_ROWS: u64 = 100_000;

type Answer = (u16, Value);

#[derive(Default)]
pub struct Database {
    /// Who wrote each row of the new table, by its id.
    new: BTreeMap<u64, String>,
    /// Who has the lock, and until when.
    lock: Option<(String, Instant)>,
    /// The writes that took effect, by their idempotency keys.
    answered: HashMap<String, Answer>,
}

impl Database {
    pub fn answer(&mut self, method: &str, url: &str, key: Option<&str>, body: &str) -> Answer {
        if let Some(answer) = key.and_then(|key| self.answered.get(key)) {
            return answer.clone();
        }
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let query: HashMap<_, _> =
            query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let answer =
            self.perform(method, path, &query, &serde_json::from_str(body).unwrap_or_default());
        if let (Some(key), 200) = (key, answer.0) {
            self.answered.insert(key.to_owned(), answer.clone());
        }
        answer
    }

    fn perform(
        &mut self,
        method: &str,
        path: &str,
        query: &HashMap<&str, &str>,
        body: &Value,
    ) -> Answer {
        let number = |name| query.get(name).and_then(|text| text.parse::<u32>().ok()).unwrap_or(0);
        let by = query.get("by").copied().or(body["by"].as_str()).unwrap_or_default();
        self.lock.take_if(|(_, until)| *until <= Instant::now());
        let has_lock = self.lock.as_ref().map(|(holder, _)| holder == by);
        match (method, path) {
            ("GET", "/schema") => (200, json!({ "version": 2 })),
            ("GET", "/new") => (200, json!({ "rows": self.new.len() })),
            ("GET", "/old") => {
                let ids =
                    (u64::from(number("after")) + 1..=OLD_ROWS).take(number("limit") as usize);
                (
                    200,
                    ids.map(|id| json!({ "id": id, "name": format!("Customer No{id}") })).collect(),
                )
            }
            ("POST", "/lock") if has_lock != Some(false) => {
                let term = Duration::from_millis(body["ms"].as_u64().unwrap_or(0).min(86_400_000));
                self.lock = Some((by.to_owned(), Instant::now() + term));
                (200, Value::Null)
            }
            ("DELETE", "/lock") => {
                self.lock.take_if(|_| has_lock == Some(true));
                (200, Value::Null)
            }
            ("POST" | "DELETE", _) if has_lock != Some(true) => {
                (423, json!("you do not have the lock"))
            }
            ("POST", "/new") => self.insert(by, &body["rows"]),
            ("DELETE", "/new") => {
                let theirs = self.new.extract_if(.., |_, writer| writer == by);
                (200, json!({ "rows": theirs.take(number("limit") as usize).count() }))
            }
            _ => (404, Value::Null),
        }
    }

    fn insert(&mut self, by: &str, rows: &Value) -> Answer {
        let ids: Vec<u64> =
            rows.as_array().into_iter().flatten().filter_map(|row| row["id"].as_u64()).collect();
        if let Some(id) = ids.iter().find(|id| self.new.contains_key(id)) {
            return (422, json!(format!("row {id} is there already")));
        }
        self.new.extend(ids.iter().map(|&id| (id, by.to_owned())));
        (200, json!({ "rows": ids.len() }))
    }
}
