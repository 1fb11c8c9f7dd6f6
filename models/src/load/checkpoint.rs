//! Safetensors files, mapped into memory.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{Element, Matrix};
use crate::error::refuse;
use crate::{Error, Result};

struct Entry {
    file: usize,
    bytes: Range<usize>,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// The tensors of one or more shards. Dropping it releases the mappings.
pub struct Checkpoint {
    files: Vec<Mmap>,
    entries: HashMap<String, Entry>,
}

impl Checkpoint {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut checkpoint = Self { files: Vec::new(), entries: HashMap::new() };
        for (file, path) in paths.iter().enumerate() {
            let map = map(path).map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))?;
            let (header, metadata) = SafeTensors::read_metadata(&map).map_err(|error| damaged(path, &map, &error))?;
            let start = size_of::<u64>() + header;
            for (name, info) in metadata.tensors() {
                let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
                checkpoint.entries.insert(name, Entry { file, bytes, dtype: info.dtype, shape: info.shape.clone() });
            }
            checkpoint.files.push(map);
        }
        Ok(checkpoint)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub fn matrix(&self, name: &str, width: usize, depth: usize) -> Result<Matrix<'_>> {
        let (bytes, element) = self.tensor(name, &[width, depth])?;
        Ok(Matrix::new(bytes, element, width, depth, false))
    }

    pub fn transposed(&self, name: &str, width: usize, depth: usize) -> Result<Matrix<'_>> {
        let (bytes, element) = self.tensor(name, &[depth, width])?;
        Ok(Matrix::new(bytes, element, width, depth, true))
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        let (bytes, element) = self.tensor(name, &[len])?;
        let mut values = vec![0.0; len];
        Matrix::new(bytes, element, 1, len, false).read_row(0, &mut values);
        Ok(values)
    }

    fn tensor(&self, name: &str, shape: &[usize]) -> Result<(&[u8], Element)> {
        let Some(entry) = self.entries.get(name) else { refuse!("the weights have no tensor `{name}`") };
        if entry.shape != shape {
            refuse!("the tensor `{name}` has the shape {:?}, but config.json implies {shape:?}", entry.shape);
        }
        let element = match entry.dtype {
            Dtype::F32 => Element::F32,
            Dtype::BF16 => Element::Bf16,
            Dtype::F16 => Element::F16,
            other => refuse!("the tensor `{name}` is {other}, which is unsupported; hepta reads F32, BF16 and F16"),
        };
        Ok((&self.files[entry.file][entry.bytes.clone()], element))
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: the map is only read, and only while loading. As with any mapping, another process must not shorten
    // the file meanwhile.
    unsafe { Mmap::map(&File::open(path)?) }
}

fn damaged(path: &Path, bytes: &[u8], error: &SafeTensorError) -> Error {
    let problem = if bytes.starts_with(b"version https://git-lfs") {
        "is a Git LFS pointer, not the weights; run `git lfs pull`".to_owned()
    } else {
        format!("is cut off or damaged at {} bytes ({error}); download or copy it again", bytes.len())
    };
    Error::Input(format!("{} {problem}", path.display()))
}
