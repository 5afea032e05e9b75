//! One column of a Parquet file into cells.

use half::f16;
use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::batch::{Batch, Cell, Slot};

const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// Beyond this, a place in a batch would not fit its slot.
const MAX_BATCH_BYTES: usize = 1 << 30;

/// What a column holds, if that is nothing that a cell can.
pub(super) fn unreadable(leaf: &ColumnDescriptor) -> Option<&'static str> {
    let is_text = leaf.physical_type() == Physical::BYTE_ARRAY
        && leaf.converted_type() != ConvertedType::DECIMAL;
    match leaf.max_rep_level() {
        2.. => Some("lists of lists"),
        1 if leaf.path().parts().iter().any(|it| it == "key_value") => Some("maps"),
        1 if is_text => Some("lists of text"),
        _ => None,
    }
}

pub(super) struct ColumnCursor {
    reader: ColumnReader,
    leaf: ColumnDescPtr,
}

fn time(nanoseconds: i128, batch: &mut Batch) -> Slot {
    Timestamp::from_nanosecond(nanoseconds)
        .map_or(Slot::EMPTY, |it| batch.add_text(&it.to_string()))
}

/// An integer, as what its column says that it stands for. `unsigned` is the same bits read so.
fn integer(leaf: &ColumnDescriptor, value: i128, unsigned: u64, batch: &mut Batch) -> Slot {
    use ConvertedType::{DATE, DECIMAL, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UINT_32, UINT_64};
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        (Some(LogicalType::Timestamp(it)), _) => match it.unit {
            TimeUnit::MILLIS => time(value * 1_000_000, batch),
            TimeUnit::MICROS => time(value * 1000, batch),
            TimeUnit::NANOS => time(value, batch),
        },
        (_, TIMESTAMP_MILLIS) => time(value * 1_000_000, batch),
        (_, TIMESTAMP_MICROS) => time(value * 1000, batch),
        (_, DATE) => time(value * NANOSECONDS_PER_DAY, batch),
        (_, UINT_32 | UINT_64) => batch.add_text(itoa::Buffer::new().format(unsigned)),
        (_, DECIMAL) if leaf.type_scale() > 0 => {
            let number = format!("{value}e-{}", leaf.type_scale()).parse().unwrap_or(f64::NAN);
            // Some databases export whole ids with a scale, and those must keep all their digits.
            match 10_i128.checked_pow(leaf.type_scale() as u32).filter(|unit| value % unit == 0) {
                Some(unit) => batch.add_text(itoa::Buffer::new().format(value / unit)),
                None => Slot::Number(number),
            }
        }
        _ => batch.add_text(itoa::Buffer::new().format(value)),
    }
}

fn float(value: f64) -> Slot {
    if value.is_nan() { Slot::EMPTY } else { Slot::Number(value) }
}

fn bytes(leaf: &ColumnDescriptor, bytes: &[u8], batch: &mut Batch) -> Slot {
    let hexadecimal = || bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    match (leaf.logical_type_ref(), bytes) {
        _ if leaf.converted_type() == ConvertedType::DECIMAL => {
            let sign = -i128::from(bytes.first().is_some_and(|&byte| byte >= 0x80));
            integer(
                leaf,
                bytes.iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte)),
                0,
                batch,
            )
        }
        (Some(LogicalType::Float16), &[low, high]) => float(f16::from_le_bytes([low, high]).into()),
        (Some(LogicalType::Uuid), _) if bytes.len() == 16 => {
            let digits = hexadecimal();
            batch.add_text(
                &[0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"),
            )
        }
        _ => match str::from_utf8(bytes) {
            Ok(text) => batch.add_text(text),
            Err(_) => batch.add_text(&hexadecimal()),
        },
    }
}

impl ColumnCursor {
    pub fn new(reader: ColumnReader, leaf: ColumnDescPtr) -> Self {
        Self { reader, leaf }
    }

    /// Fills `column` of `batch` with the next `rows` cells.
    pub fn read(&mut self, rows: usize, column: usize, batch: &mut Batch) -> Result<()> {
        use ColumnReader as Of;
        let leaf = &*self.leaf;
        let to = Target { leaf, rows, column, batch };
        match &mut self.reader {
            Of::BoolColumnReader(it) => to.fill(it, |&it, batch| match leaf.max_rep_level() {
                0 => batch.add_text(if it { "true" } else { "false" }),
                _ => Slot::Number(u8::from(it).into()),
            }),
            Of::Int32ColumnReader(it) => {
                to.fill(it, |&it, batch| integer(leaf, it.into(), (it as u32).into(), batch))
            }
            Of::Int64ColumnReader(it) => {
                to.fill(it, |&it, batch| integer(leaf, it.into(), it as u64, batch))
            }
            Of::Int96ColumnReader(it) => {
                to.fill(it, |it, batch| time(i128::from(it.to_micros()) * 1000, batch))
            }
            Of::FloatColumnReader(it) => to.fill(it, |&it, _| float(it.into())),
            Of::DoubleColumnReader(it) => to.fill(it, |&it, _| float(it)),
            Of::ByteArrayColumnReader(it) => to.fill(it, |it, batch| bytes(leaf, it.data(), batch)),
            Of::FixedLenByteArrayColumnReader(it) => {
                to.fill(it, |it, batch| bytes(leaf, it.data(), batch))
            }
        }
    }
}

struct Target<'a> {
    leaf: &'a ColumnDescriptor,
    rows: usize,
    column: usize,
    batch: &'a mut Batch,
}

impl Target<'_> {
    fn fill<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T, &mut Batch) -> Slot,
    ) -> Result<()> {
        let Self { leaf, rows, column, batch } = self;
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (records, _, levels) = reader.read_records(
            rows,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if records != rows {
            return Err(ParquetError::General(format!(
                "the column '{}' is cut short",
                leaf.name()
            )));
        }
        let (mut values, mut rows_begun) = (values.iter(), 0);
        for level in 0..levels {
            let definition = definitions.get(level).copied().unwrap_or(0);
            rows_begun += usize::from(repetitions.get(level).is_none_or(|&it| it == 0));
            let value = if definition == leaf.max_def_level() { values.next() } else { None };
            let (slot, at) = (
                value.map_or(Slot::EMPTY, |it| convert(it, batch)),
                (rows_begun - 1) * batch.width + column,
            );
            if leaf.max_rep_level() == 0 {
                batch.slots[at] = slot;
            } else if definition >= leaf.repeated_ancestor_def_level() {
                let item = match batch.read(slot) {
                    Cell::Number(number) => number as f32,
                    cell => cell.text().parse().unwrap_or(f32::NAN),
                };
                let start = if let Slot::List(start, _) = batch.slots[at] {
                    start
                } else {
                    batch.lists.len() as u32
                };
                batch.lists.push(item);
                batch.slots[at] = Slot::List(start, batch.lists.len() as u32);
            }
            if batch.text.len() + batch.lists.len() > MAX_BATCH_BYTES {
                return Err(ParquetError::General(format!(
                    "the cells of '{}' are far too large",
                    leaf.name()
                )));
            }
        }
        Ok(())
    }
}
