//! Vectors, and the file that keeps them by the text that they were made from.
//!
//! The file is a header, then records of a text's digest, a scale and one byte for each dimension.
//! It is only ever added to, and can be deleted.

use crate::platform::files;
use foldhash::HashMap;
use sha2::{Digest, Sha256};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

const FORMAT: &[u8] = b"khabot vectors 1\n";
/// Past this, most are of texts that are gone, and the file is begun again.
const MAX_RECORDS: usize = 300_000;

type Key = [u8; 16];

/// A unit vector in a quarter of the space.
#[derive(Clone)]
pub struct Vector {
    scale: f32,
    values: Arc<[i8]>,
}

impl Vector {
    pub fn new(values: &[f32]) -> Self {
        let scale =
            values.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs())) / 127.0;
        Self { scale, values: values.iter().map(|value| (value / scale).round() as i8).collect() }
    }

    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.values.iter().map(|value| f32::from(*value) * self.scale)
    }

    pub fn dot(&self, other: &Self) -> f32 {
        let products = self
            .values
            .iter()
            .zip(&*other.values)
            .map(|(a, b)| i32::from(i16::from(*a) * i16::from(*b)));
        products.fold(0, i32::wrapping_add) as f32 * self.scale * other.scale
    }
}

pub struct Cache {
    path: PathBuf,
    vectors: HashMap<Key, Vector>,
}

fn key(text: &str) -> Key {
    let digest = Sha256::digest(text);
    std::array::from_fn(|index| digest[index])
}

impl Cache {
    pub fn open(path: PathBuf) -> Self {
        // Those of other models.
        let siblings = path.parent().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        for other in siblings.filter(|other| {
            other.file_name().as_encoded_bytes().starts_with(b"vectors-") && other.path() != path
        }) {
            _ = std::fs::remove_file(other.path());
        }
        let bytes = std::fs::read(&path).unwrap_or_default();
        let (vectors, whole) =
            parse(&bytes).filter(|(vectors, _)| vectors.len() <= MAX_RECORDS).unwrap_or_default();
        // A record that a crash cut short would put all later ones out of step.
        _ = std::fs::File::options()
            .write(true)
            .open(&path)
            .and_then(|file| file.set_len(whole as u64));
        Self { path, vectors }
    }

    pub fn get(&self, text: &str) -> Option<Vector> {
        self.vectors.get(&key(text)).cloned()
    }

    pub fn store(&mut self, texts: &[&str], vectors: &[Vector]) -> anyhow::Result<()> {
        let mut records = Vec::new();
        for (text, vector) in texts.iter().zip(vectors) {
            self.vectors.insert(key(text), vector.clone());
            records.extend(key(text).into_iter().chain(vector.scale.to_le_bytes()));
            records.extend(vector.values.iter().map(|value| value.cast_unsigned()));
        }
        self.path.parent().map_or(Ok(()), files::create_private_folder)?;
        let mut file = files::open_for_appending(&self.path)?;
        let before = file.metadata()?.len();
        let width = vectors.first().map_or(0, |vector| vector.values.len() as u32).to_le_bytes();
        let header = if before == 0 { [FORMAT, &width].concat() } else { Vec::new() };
        Ok(file.write_all(&[header, records].concat()).inspect_err(|_| _ = file.set_len(before))?)
    }
}

/// Also gives the length of the part that is whole.
fn parse(bytes: &[u8]) -> Option<(HashMap<Key, Vector>, usize)> {
    let (width, rest) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
    let records = rest
        .chunks_exact(size_of::<Key>() + size_of::<f32>() + u32::from_le_bytes(*width) as usize);
    let whole = bytes.len() - records.remainder().len();
    let record = |record: &[u8]| {
        let (key, rest) = record.split_first_chunk()?;
        let (scale, values) = rest.split_first_chunk()?;
        let scale =
            Some(f32::from_le_bytes(*scale)).filter(|scale| scale.is_normal() && *scale < 1.0)?;
        Some((
            *key,
            Vector { scale, values: values.iter().map(|byte| byte.cast_signed()).collect() },
        ))
    };
    Some((records.map(record).collect::<Option<_>>()?, whole))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_file_cut_anywhere_keeps_its_whole_records_and_takes_more(cut in 0..90u64) {
            let folder = tempfile::tempdir().unwrap();
            let (path, vector) = (folder.path().join("vectors"), Vector::new(&[0.6, -0.8]));
            Cache::open(path.clone()).store(&["a", "b", "c"], &vec![vector.clone(); 3]).unwrap();
            std::fs::File::options().write(true).open(&path).unwrap().set_len(cut).unwrap();
            Cache::open(path.clone()).store(&["d"], std::slice::from_ref(&vector)).unwrap();
            let cache = Cache::open(path);
            prop_assert_eq!(cache.vectors.len() as u64, cut.saturating_sub(21) / 22 + 1);
            prop_assert!((cache.get("d").unwrap().dot(&vector) - 1.0).abs() < 0.01);
        }
    }
}
