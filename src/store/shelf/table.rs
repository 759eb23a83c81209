//! Ordered keys and their values: in sled, or in memory while the disk cannot be written.

use anyhow::Result;
use sled::IVec;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

pub enum Table {
    Disk(sled::Db),
    Memory(BTreeMap<Vec<u8>, Vec<u8>>),
}

/// By key: the new value, or None to remove it.
pub type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;
type Entries<'a> = Box<dyn DoubleEndedIterator<Item = Result<(IVec, IVec)>> + 'a>;

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::Disk(sled::Config::new().path(path).cache_capacity(4 << 20).open()?))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        match self {
            Self::Disk(tree) => Ok(tree.get(key)?),
            Self::Memory(map) => Ok(map.get(key).map(|value| value[..].into())),
        }
    }

    /// All of them or none.
    pub fn apply(&mut self, changes: Changes) -> Result<()> {
        match self {
            Self::Disk(tree) => {
                let mut batch = sled::Batch::default();
                changes.into_iter().for_each(|(key, value)| match value {
                    Some(value) => batch.insert(key, value),
                    None => batch.remove(key),
                });
                tree.apply_batch(batch)?;
            }
            Self::Memory(map) => changes.into_iter().for_each(|(key, value)| match value {
                Some(value) => _ = map.insert(key, value),
                None => _ = map.remove(&key),
            }),
        }
        Ok(())
    }

    pub fn range(&self, keys: Range<Vec<u8>>) -> Entries<'_> {
        match self {
            Self::Disk(tree) => Box::new(tree.range(keys).map(|entry| Ok(entry?))),
            Self::Memory(map) => {
                Box::new(map.range(keys).map(|(key, value)| Ok((key[..].into(), value[..].into()))))
            }
        }
    }

    /// Keys are UTF-8, which never has the byte 0xff.
    pub fn starting(&self, start: Vec<u8>) -> Entries<'_> {
        let end = [&start[..], &[0xff]].concat();
        self.range(start..end)
    }
}
