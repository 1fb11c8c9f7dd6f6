//! Parquet, read into the same values as JSON.

use anyhow::Result;
use jiff::Timestamp;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Map, Value};

use super::Row;
use crate::error::bad_input;

pub fn rows(bytes: &[u8]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for_each_row(bytes::Bytes::copy_from_slice(bytes), |cells| rows.push(Row::numbered(rows.len(), cells)))?;
    Ok(rows)
}

pub fn for_each_row(file: impl ChunkReader + 'static, mut take: impl FnMut(Map<String, Value>)) -> Result<()> {
    let read = || -> Result<(), ParquetError> {
        SerializedFileReader::new(file)?
            .get_row_iter(None)?
            .try_for_each(|record| record.map(|record| take(cells(&record))))
    };
    // The reader panics on some damaged files and unusual column types.
    let outcome = crate::cli::without_panic(read).and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|error| bad_input(format!("it is cut off, damaged or not Parquet: {error}")))
}

fn cells(record: &parquet::record::Row) -> Map<String, Value> {
    record.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
}

fn value(field: &Field) -> Value {
    let moment = |micros: i64| {
        let moment = Timestamp::from_microsecond(micros).map(|moment| moment.strftime("%F %T").to_string());
        moment.map_or(Value::Null, |text| text.trim_end_matches(" 00:00:00").into())
    };
    // Going through text keeps 0.1 from becoming 0.10000000149.
    let number = |text: String| text.parse::<f64>().map_or(Value::Null, Value::from);
    match field {
        Field::Group(record) => Value::Object(cells(record)),
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::Float(float) => number(float.to_string()),
        Field::Decimal(_) => {
            let text = field.to_string();
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text }.into()
        }
        Field::Bytes(bytes) => bytes.as_utf8().map_or(Value::Null, Value::from),
        Field::Date(days) => moment(i64::from(*days).saturating_mul(86_400_000_000)),
        Field::TimestampMillis(millis) => moment(millis.saturating_mul(1000)),
        Field::TimestampMicros(micros) => moment(*micros),
        other => other.to_json_value(),
    }
}
