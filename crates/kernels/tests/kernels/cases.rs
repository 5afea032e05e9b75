//! Random operands, and moving them to and from a device.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Scaling, Table};
use graphmill_kernels::{Activation, Device, Dropout, Function};
use graphmill_sample::{Degrees, Edges};
use half::{bf16, f16};

use crate::reference::{self, Matrix, matrix};

pub struct Random(Key);

/// How input features are stored.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    F32,
    F16,
    Bf16,
    Standardized,
    Sparse,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Key::new(Purpose::Generate, seed))
    }

    pub fn key(&mut self) -> Key {
        self.0 = self.0.with(0);
        self.0.with(1)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.key().below(bound as u64) as usize
    }

    pub fn matrix(&mut self, rows: usize, width: usize) -> Matrix {
        let key = self.key();
        matrix(rows, width, |row, column| {
            key.with(row as u64).with(column as u64).signed_unit().into()
        })
    }

    /// Degrees from zero to a hub, with self-loops and repeated edges.
    pub fn edges(&mut self, destinations: usize, sources: usize) -> Edges {
        let (mut offsets, mut picks) = (vec![0], Vec::new());
        for destination in 0..destinations {
            let degree = if destination == 1 { 70 } else { self.below(10) };
            picks.extend((0..degree).map(|_| self.below(sources) as u32));
            offsets.push(picks.len() as u32);
        }
        let mut degrees = |count| (0..count).map(|_| self.below(40) as u32).collect();
        let degrees = Degrees { without_loops: degrees(sources), stored: degrees(destinations) };
        Edges { degrees: Some(degrees), ..Edges::new(offsets, picks) }
    }

    pub fn activation(&mut self) -> reference::Activation {
        use Function::{Elu, Gelu, Identity, LeakyRelu, Relu};
        let function = [Relu, Elu, LeakyRelu, Gelu, Identity][self.below(5)];
        reference::Activation {
            function,
            dropout: [0.0, 0.25, 0.5][self.below(3)],
            key: self.key(),
        }
    }

    /// Dropout of input rows, which is on two times in three.
    pub fn input_dropout(&mut self) -> reference::Activation {
        reference::Activation { function: Function::Identity, ..self.activation() }
    }

    /// A table, an index of `rows` rows into it, and the values that a kernel should read there.
    pub fn features<D: Device>(
        &mut self,
        device: &D,
        storage: Storage,
        [rows, width]: [usize; 2],
    ) -> (D::Features, D::Index, Matrix) {
        let mut values = flat(&self.matrix(rows + 3, width));
        let (shift, scale) = (flat(&self.matrix(1, width)), flat(&self.matrix(1, width)));
        let scaling = matches!(storage, Storage::Standardized).then_some(Scaling { shift, scale });
        let table = match storage {
            Storage::F32 | Storage::Standardized => Table::from_values(&values, width),
            Storage::F16 => Table::from_values(&converted(&mut values, f16::from_f32), width),
            Storage::Bf16 => Table::from_values(&converted(&mut values, bf16::from_f32), width),
            Storage::Sparse => {
                let thinned =
                    converted(&mut values, |value| if value.abs() < 0.7 { 0.0 } else { value });
                Table::from_values(&thinned, width).with_sparse_copy()
            }
        };
        let index: Vec<u32> = (0..rows).map(|_| self.below(rows + 3) as u32).collect();
        let expected = matrix(rows, width, |row, column| {
            let value = f64::from(values[index[row] as usize * width + column]);
            scaling.as_ref().map_or(value, |it| {
                (value - f64::from(it.shift[column])) * f64::from(it.scale[column])
            })
        });
        (
            device.load_features(table, scaling.as_ref()).unwrap(),
            device.load_index(index).unwrap(),
            expected,
        )
    }
}

/// Converts `values`, and leaves them as they come back.
fn converted<T: Copy + Into<f32>>(values: &mut [f32], convert: impl Fn(f32) -> T) -> Vec<T> {
    let stored: Vec<T> = values.iter().map(|&value| convert(value)).collect();
    values.iter_mut().zip(&stored).for_each(|(value, &stored)| *value = stored.into());
    stored
}

fn flat(values: &Matrix) -> Vec<f32> {
    values.iter().flatten().map(|&value| value as f32).collect()
}

pub fn upload<D: Device>(device: &D, values: &Matrix, width: usize) -> D::Buffer {
    let mut buffer = D::Buffer::default();
    device.upload(&flat(values), width, &mut buffer).unwrap();
    buffer
}

/// A buffer as an earlier batch left it, which a kernel must overwrite.
pub fn used<D: Device>(device: &D, rows: usize, width: usize) -> D::Buffer {
    upload(device, &matrix(rows, width, |_, _| f64::NAN), width)
}

/// Ids that differ from the positions, as a host list and on the device.
pub fn node_ids<D: Device>(device: &D, count: usize) -> (Vec<u32>, D::Index) {
    let ids: Vec<u32> = (0..count as u32).map(|at| 1000 + 7 * at).collect();
    (ids.clone(), device.load_index(ids).unwrap())
}

pub fn on_device<D: Device>(
    activation: reference::Activation,
    nodes: &D::Index,
) -> Activation<'_, D> {
    let reference::Activation { function, dropout, key } = activation;
    Activation {
        function,
        dropout: (dropout > 0.0).then_some(Dropout { probability: dropout, key, nodes }),
    }
}

/// Asserts closeness directly, so that a NaN fails.
#[track_caller]
pub fn assert_close<D: Device>(device: &D, found: &D::Buffer, expected: &Matrix) {
    let (found, expected) = (device.download(found).unwrap(), flat(expected));
    assert_eq!(found.len(), expected.len());
    let tolerance = 2e-5 * expected.iter().fold(1.0, |largest, it| it.abs().max(largest));
    for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "at {at}: {found}, expected {expected}");
    }
}
