//! Reads a transcript, plain or archived, even while it is being written.

use super::record::{FORMAT, Line, Record};
use anyhow::{Context, Result, ensure};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const FIRST_WINDOW: u64 = 256 << 10;

/// How a reading ended.
pub struct Progress {
    /// The end of the last line that could be read.
    pub offset: u64,
    /// The numbers of the lines that could not, from where the reading began.
    pub damaged: Vec<usize>,
}

impl Progress {
    pub fn warning(&self, path: &Path) -> Option<String> {
        let first = self.damaged.first()?;
        Some(format!(
            "{}: skipped {} damaged or torn lines, from line {first}; the rest is whole",
            path.display(),
            self.damaged.len()
        ))
    }
}

pub fn is_archived(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// Where a session goes when it is archived, or taken up again.
pub fn twin(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().filter(|name| super::id_of(name).is_some())?;
    Some(path.with_file_name(
        name.strip_suffix(".gz").map_or_else(|| format!("{name}.gz"), String::from),
    ))
}

/// It may have been archived or taken up again since `path` was given out.
fn locate(path: &Path) -> Result<(File, bool)> {
    let open = |path: &Path| File::open(path).map(|file| (file, is_archived(path)));
    let found = open(path).or_else(|error| twin(path).map_or(Err(error), |other| open(&other)));
    found.with_context(|| format!("cannot read {}", path.display()))
}

/// Only a plain file can be read from an offset.
pub fn open(path: &Path, offset: u64) -> Result<Box<dyn BufRead>> {
    let (mut file, is_archived) = locate(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let source: Box<dyn Read> = if is_archived {
        Box::new(flate2::read::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(Box::new(BufReader::with_capacity(64 << 10, source)))
}

pub fn each_line(path: &Path, offset: u64, mut take: impl FnMut(Line)) -> Result<Progress> {
    let (mut reader, mut bytes) = (open(path, offset)?, Vec::new());
    let (mut progress, mut position) = (Progress { offset, damaged: Vec::new() }, offset);
    for number in 1.. {
        bytes.clear();
        match reader.read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(length) => position += length as u64,
            // It is the decompression that failed, and not the disk.
            Err(error) if error.raw_os_error().is_none() => {
                progress.damaged.push(number);
                break;
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot read {}", path.display()));
            }
        }
        let Some(line) = parse(&bytes) else {
            progress.damaged.extend((!bytes.trim_ascii().is_empty()).then_some(number));
            continue;
        };
        if let Some(header) = line.record.header() {
            ensure!(
                header.format <= FORMAT,
                "{} has format {}, from a newer khabot",
                path.display(),
                header.format
            );
        }
        progress.offset = position;
        take(line);
    }
    Ok(progress)
}

/// The first line, and no more.
pub fn first_line(path: &Path) -> Result<Option<Line>> {
    let mut bytes = Vec::new();
    open(path, 0)?.read_until(b'\n', &mut bytes)?;
    Ok(parse(&bytes))
}

fn parse(bytes: &[u8]) -> Option<Line> {
    serde_json::from_str(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}')).ok()
}

/// The last `count` messages. Of a plain file, little more than they are read.
pub fn tail(path: &Path, count: usize) -> Result<Vec<Line>> {
    let is_message = |line: &Line| matches!(line.record, Record::Message(_));
    let (file, is_archived) = locate(path)?;
    if is_archived {
        let mut last = VecDeque::new();
        each_line(path, 0, |line| {
            last.extend(Some(line).filter(is_message));
            last.drain(..last.len().saturating_sub(count));
        })?;
        return Ok(last.into());
    }
    let (mut end, mut window, mut found) = (file.metadata()?.len(), FIRST_WINDOW, Vec::new());
    while end > 0 && found.len() < count {
        let start = end.saturating_sub(window);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        // The first line may have begun earlier, and is left for the next round.
        let first = if start == 0 {
            0
        } else {
            memchr::memchr(b'\n', &bytes).map_or(bytes.len(), |at| at + 1)
        };
        let lines = bytes[first..].rsplit(|byte| *byte == b'\n');
        found.extend(lines.filter_map(parse).filter(is_message).take(count - found.len()));
        (end, window) = (start + first as u64, window * 2);
    }
    found.reverse();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::super::record::{Message, Role};
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 40, ..crate::seeded() })]
        #[test]
        fn a_file_cut_anywhere_gives_its_whole_lines_from_either_end(
            sizes in prop::collection::vec(prop_oneof![9 => 0..200usize, 1 => 0..400_000usize], 0..12),
            cut in 0..300usize,
            count in 0..14usize,
        ) {
            let line = |(number, size): (usize, &usize)| {
                let record = Record::Message(Message { number, ..Message::new(Role::User, "é\n".repeat(size / 4)) });
                serde_json::to_string(&Line { at: jiff::Timestamp::UNIX_EPOCH, record }).unwrap()
            };
            let lines = Vec::from_iter(sizes.iter().enumerate().map(line));
            let mut bytes = lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect::<Vec<_>>();
            bytes.truncate(bytes.len().saturating_sub(cut));
            let whole = bytes.split(|byte| *byte == b'\n').zip(&lines).filter(|(left, line)| *left == line.as_bytes()).count();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();

            let (written, mut forward) = (|line: &Line| serde_json::to_string(line).unwrap(), Vec::new());
            each_line(file.path(), 0, |line| forward.push(written(&line))).unwrap();
            prop_assert!(forward == lines[..whole]);
            prop_assert!(tail(file.path(), count).unwrap().iter().map(written).eq(lines[whole.saturating_sub(count)..whole].iter().cloned()));
        }
    }
}
