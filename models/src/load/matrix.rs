//! A view of weights that are still in their file.

use half::{bf16, f16};

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    Bf16,
    F16,
}

impl Element {
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// Little-endian values, `step` elements apart.
#[derive(Clone, Copy)]
struct Row<'a> {
    bytes: &'a [u8],
    step: usize,
    element: Element,
}

/// A projection, with a row of `depth` weights for each output.
#[derive(Clone)]
pub struct Matrix<'a> {
    rows: Vec<Row<'a>>,
    pub depth: usize,
    pub bias: Option<Vec<f32>>,
}

impl<'a> Matrix<'a> {
    /// Views `bytes` as `width` rows of `depth` values or, if `transposed`, as `depth` rows of `width`.
    pub fn new(bytes: &'a [u8], element: Element, width: usize, depth: usize, transposed: bool) -> Self {
        let (row_step, step) = if transposed { (1, width) } else { (depth, 1) };
        let rows = (0..width).map(|row| Row { bytes: &bytes[row * row_step * element.bytes()..], step, element });
        Self { rows: rows.collect(), depth, bias: None }
    }

    pub fn width(&self) -> usize {
        self.rows.len()
    }

    /// Weights and biases.
    pub fn count(&self) -> usize {
        self.width() * (self.depth + usize::from(self.bias.is_some()))
    }

    /// The narrowest format that holds every row exactly.
    pub fn element(&self) -> Element {
        let first = self.rows[0].element;
        if self.rows.iter().all(|row| row.element == first) { first } else { Element::F32 }
    }

    /// This matrix's outputs followed by the other's.
    pub fn stack(mut self, other: Self) -> Self {
        self.rows.extend(other.rows);
        self.bias = self.bias.zip(other.bias).map(|(first, second)| [first, second].concat());
        self
    }

    pub fn select(&self, outputs: impl Iterator<Item = usize> + Clone) -> Self {
        let bias = self.bias.as_ref().map(|bias| outputs.clone().map(|output| bias[output]).collect());
        Self { rows: outputs.map(|output| self.rows[output]).collect(), depth: self.depth, bias }
    }

    /// Widens one row into `values`, which must be `depth` long.
    pub fn read_row(&self, row: usize, values: &mut [f32]) {
        fn read<const BYTES: usize>(row: Row, values: &mut [f32], widen: impl Fn([u8; BYTES]) -> f32) {
            let stored = row.bytes.as_chunks::<BYTES>().0;
            if row.step == 1 {
                values.iter_mut().zip(stored).for_each(|(value, &bytes)| *value = widen(bytes));
            } else {
                values
                    .iter_mut()
                    .zip(stored.iter().step_by(row.step))
                    .for_each(|(value, &bytes)| *value = widen(bytes));
            }
        }
        let row = self.rows[row];
        match row.element {
            Element::F32 => read(row, values, f32::from_le_bytes),
            Element::Bf16 => read(row, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            Element::F16 => read(row, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
        }
    }
}
