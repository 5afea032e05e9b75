//! One stored column of a Parquet file into cells.

use half::f16;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArrayType, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::footer::TimeCount;
use crate::tables::batch::{Batch, Cell, Slot};

const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// Beyond this, a place in a batch would not fit its slot.
const MAX_BATCH_BYTES: usize = 1 << 30;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A place in a stored column, which Parquet calls a leaf of its schema.
pub(super) struct LeafCursor {
    pub reader: ColumnReader,
    pub leaf: ColumnDescPtr,
    /// If its plain integers count time.
    pub count: Option<TimeCount>,
}

/// A time in UTC. Databases write "never" as the end of 9999 or later, so later times become that.
fn time(nanoseconds: i128, batch: &mut Batch) -> Slot {
    let since_epoch = SignedDuration::try_from_nanos_i128(nanoseconds);
    let time = match since_epoch.and_then(|it| EPOCH.checked_add(it).ok()) {
        Some(time) => time,
        None if nanoseconds > 0 => DateTime::MAX,
        None => return Slot::EMPTY,
    };
    batch.add_text(&format!("{time}Z"))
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

fn counted(count: TimeCount, value: i64, batch: &mut Batch) -> Slot {
    if !count.is_instant {
        return Slot::Number(value as f64 / f64::from(count.units_per_second));
    }
    time(i128::from(value) * 1_000_000_000 / i128::from(count.units_per_second), batch)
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

pub(super) fn holds_lists_of_text(leaf: &ColumnDescriptor) -> bool {
    leaf.max_rep_level() > 0
        && leaf.physical_type() == Physical::BYTE_ARRAY
        && leaf.converted_type() != ConvertedType::DECIMAL
}

impl LeafCursor {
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
            Of::Int64ColumnReader(it) => match self.count {
                Some(count) => to.fill(it, |&it, batch| counted(count, it, batch)),
                None => to.fill(it, |&it, batch| integer(leaf, it.into(), it as u64, batch)),
            },
            Of::Int96ColumnReader(it) => {
                to.fill(it, |it, batch| time(i128::from(it.to_micros()) * 1000, batch))
            }
            Of::FloatColumnReader(it) => to.fill(it, |&it, _| float(it.into())),
            Of::DoubleColumnReader(it) => to.fill(it, |&it, _| float(it)),
            Of::ByteArrayColumnReader(it) if holds_lists_of_text(leaf) => to.fill_text_lists(it),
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

/// Some rows of a stored column. Each value, gap or empty list is an entry, and Parquet gives each
/// entry two levels: how much of its path is there, and whether it goes on with the list before it.
struct Entries<T> {
    count: usize,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// Only those of the entries whose whole path is there.
    values: Vec<T>,
}

impl<T> Entries<T> {
    #[inline]
    fn definition(&self, entry: usize) -> i16 {
        self.definitions.get(entry).copied().unwrap_or(0)
    }

    #[inline]
    fn starts_a_row(&self, entry: usize) -> bool {
        self.repetitions.get(entry).is_none_or(|&it| it == 0)
    }
}

impl Target<'_> {
    fn entries<T: DataType>(&self, reader: &mut ColumnReaderImpl<T>) -> Result<Entries<T::T>> {
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        let mut values = Vec::new();
        let (rows, _, count) = reader.read_records(
            self.rows,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if rows != self.rows {
            let name = self.leaf.name();
            return Err(ParquetError::General(format!("the column '{name}' is cut short")));
        }
        Ok(Entries { count, definitions, repetitions, values })
    }

    #[cold]
    fn too_large(&self) -> ParquetError {
        ParquetError::General(format!("the cells of '{}' are far too large", self.leaf.name()))
    }

    /// Makes a cell of each value, or a list of numbers of each list.
    fn fill<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T, &mut Batch) -> Slot,
    ) -> Result<()> {
        let entries = self.entries(reader)?;
        let leaf = self.leaf;
        let mut values = entries.values.iter();
        let mut rows_begun = 0;
        for entry in 0..entries.count {
            let batch = &mut *self.batch;
            let definition = entries.definition(entry);
            rows_begun += usize::from(entries.starts_a_row(entry));
            let value = if definition == leaf.max_def_level() { values.next() } else { None };
            let slot = value.map_or(Slot::EMPTY, |it| convert(it, batch));
            let at = (rows_begun - 1) * batch.width + self.column;
            if leaf.max_rep_level() == 0 {
                batch.slots[at] = slot;
            } else if definition >= leaf.repeated_ancestor_def_level() {
                let item = match batch.read(slot) {
                    Cell::Number(number) => number as f32,
                    cell => cell.text().parse().unwrap_or(f32::NAN),
                };
                let start = match batch.slots[at] {
                    Slot::List(start, _) => start,
                    _ => batch.lists.len() as u32,
                };
                batch.lists.push(item);
                batch.slots[at] = Slot::List(start, batch.lists.len() as u32);
            }
            if batch.text.len() + batch.lists.len() > MAX_BATCH_BYTES {
                return Err(self.too_large());
            }
        }
        Ok(())
    }

    /// Makes a JSON array, such as `["a","b"]`, of each list of text. Its gaps are left out.
    fn fill_text_lists(self, reader: &mut ColumnReaderImpl<ByteArrayType>) -> Result<()> {
        let entries = self.entries(reader)?;
        // A dictionary lets a small file repeat a long text, so the size is checked first.
        let bytes: usize = entries.values.iter().map(|value| value.len()).sum();
        let mut values = entries.values.iter();
        let mut items = Vec::new();
        let mut row = 0;
        if bytes > MAX_BATCH_BYTES / 4 {
            return Err(self.too_large());
        }
        for entry in 0..entries.count {
            let definition = entries.definition(entry);
            if definition == self.leaf.max_def_level() {
                items.extend(values.next().map(|value| String::from_utf8_lossy(value.data())));
            }
            if !entries.starts_a_row(entry + 1) {
                continue;
            }
            // An empty list is one level short of an item. Below that, there is no list.
            if definition + 1 >= self.leaf.repeated_ancestor_def_level() {
                let array = serde_json::to_string(&items).expect("text serialises");
                if self.batch.text.len() + array.len() > MAX_BATCH_BYTES {
                    return Err(self.too_large());
                }
                let slot = self.batch.add_text(&array);
                self.batch.slots[row * self.batch.width + self.column] = slot;
            }
            items.clear();
            row += 1;
        }
        Ok(())
    }
}
