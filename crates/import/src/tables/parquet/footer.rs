//! What pandas, Arrow and Spark note in a file's footer, since Parquet's own types cannot say it.
//!
//! A note that cannot be understood is ignored: the columns are still what Parquet says they are.

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::file::metadata::FileMetaData;
use serde::Deserialize;
use serde_json::Value;

/// What pandas calls an index that has no name, when it stores one.
const UNNAMED_INDEX: &str = "__index_level_0__";

/// The notes of one file. Columns are named as in the table, such as `parent.child`.
#[derive(Default)]
pub(super) struct Footer {
    /// The stored columns that are a frame's index.
    pub indexes: HashSet<String>,
    /// An index that is not stored.
    pub range: Option<RangeIndex>,
    pub categories: HashSet<String>,
    /// The columns of plain integers that count time.
    pub counts: HashMap<String, TimeCount>,
}

/// What a column of plain integers counts.
#[derive(Clone, Copy)]
pub(super) struct TimeCount {
    pub units_per_second: u32,
    /// Whether it is a time, counted from 1970, and not a duration.
    pub is_instant: bool,
}

/// pandas' `RangeIndex`: the numbers from `start`, `step` apart, that come before `stop`.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct RangeIndex {
    /// Any Python value can be a name.
    name: Value,
    start: i64,
    stop: i64,
    step: i64,
}

#[derive(Deserialize)]
struct PandasNote {
    index_columns: Vec<PandasIndex>,
    columns: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PandasIndex {
    Stored(String),
    Range(RangeIndex),
}

impl RangeIndex {
    pub fn name(&self) -> String {
        match &self.name {
            Value::Null => UNNAMED_INDEX.into(),
            Value::String(name) => name.clone(),
            other => other.to_string(),
        }
    }

    pub fn is_named(&self) -> bool {
        !self.name.is_null()
    }

    /// Whether it only counts the rows, as the index of a new frame does.
    pub fn is_default(&self) -> bool {
        !self.is_named() && self.start == 0 && self.step == 1
    }

    pub fn at(&self, row: u64) -> i128 {
        i128::from(self.start) + i128::from(self.step) * i128::from(row)
    }

    /// Whether it has a number for each of `rows` rows, and no more. A note outlives its rows when
    /// another program filters the frame, or divides it among files.
    pub fn fits(&self, rows: u64) -> bool {
        let has = |row: u64| match self.step {
            0 => false,
            1.. => self.at(row) < self.stop.into(),
            _ => self.at(row) > self.stop.into(),
        };
        !has(rows) && rows.checked_sub(1).is_none_or(has)
    }
}

impl Footer {
    pub fn of(file: &FileMetaData) -> Self {
        let mut footer = Self::default();
        for note in file.key_value_metadata().into_iter().flatten() {
            let text = note.value.as_deref().unwrap_or_default();
            match note.key.as_str() {
                "pandas" => footer.add_pandas(text),
                "ARROW:schema" => footer.add_arrow(text),
                "org.apache.spark.sql.parquet.row.metadata" => footer.add_spark(text),
                _ => {}
            }
        }
        footer
    }

    fn add_count(&mut self, name: &str, units_per_second: u32, is_instant: bool) {
        self.counts.insert(name.into(), TimeCount { units_per_second, is_instant });
    }

    fn add_pandas(&mut self, text: &str) {
        let Ok(note) = serde_json::from_str::<PandasNote>(text) else { return };
        for index in note.index_columns {
            match index {
                PandasIndex::Stored(name) => drop(self.indexes.insert(name)),
                PandasIndex::Range(range) => self.range = Some(range),
            }
        }
        for column in note.columns.iter().filter(|it| it["pandas_type"] == "categorical") {
            self.categories.extend(column["field_name"].as_str().map(String::from));
        }
    }

    /// pyarrow and polars keep the table's Arrow schema, in Arrow's wire format and then Base64.
    fn add_arrow(&mut self, text: &str) {
        let Ok(bytes) = BASE64_STANDARD.decode(text) else { return };
        let Ok(schema) = arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes) else { return };
        for field in schema.fields() {
            self.add_arrow_column(field.name(), field.data_type());
        }
    }

    fn add_arrow_column(&mut self, name: &str, data_type: &DataType) {
        match data_type {
            DataType::Dictionary(..) => drop(self.categories.insert(name.into())),
            DataType::Duration(unit) => {
                let per_second = match unit {
                    TimeUnit::Second => 1,
                    TimeUnit::Millisecond => 1_000,
                    TimeUnit::Microsecond => 1_000_000,
                    TimeUnit::Nanosecond => 1_000_000_000,
                };
                self.add_count(name, per_second, false);
            }
            // Parquet has no such types, and Arrow's Rust library then writes the bare numbers.
            DataType::Timestamp(TimeUnit::Second, _) => self.add_count(name, 1, true),
            DataType::Date64 => self.add_count(name, 1_000, true),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                if matches!(item.data_type(), DataType::Duration(_)) {
                    self.add_arrow_column(name, item.data_type());
                }
            }
            DataType::Struct(fields) => {
                for field in fields {
                    self.add_arrow_column(&format!("{name}.{}", field.name()), field.data_type());
                }
            }
            _ => {}
        }
    }

    /// Spark stores an interval of days to seconds as a plain count of microseconds.
    fn add_spark(&mut self, text: &str) {
        let Ok(schema) = serde_json::from_str::<Value>(text) else { return };
        for field in schema["fields"].as_array().into_iter().flatten() {
            let words: Vec<_> = field["type"].as_str().unwrap_or_default().split(' ').collect();
            if let ["interval", "day" | "hour" | "minute" | "second", ..] = words[..]
                && let Some(name) = field["name"].as_str()
            {
                self.add_count(name, 1_000_000, false);
            }
        }
    }
}
