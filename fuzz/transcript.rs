//! A session's file, damaged in any way. Each reader gives the same lines, and resuming loses none.

use crate::HOME;
use flate2::{Compression, read::GzEncoder};
use khabot::fuzzing::Conversation;
use khabot::fuzzing::shelf::{Line, Message, Record, Report, Role, Shelf, Subject, reading};
use std::io::Read;
use std::path::Path;

pub fn file(input: &[u8]) -> Option<()> {
    let shelf = Shelf::new(&HOME, Subject::Session);
    let path = shelf.plain_path("a");
    std::fs::create_dir_all(path.parent()?).unwrap();
    std::fs::write(&path, input).unwrap();
    let mut lines = read(&path)?;
    let is_message = |line: &&Line| matches!(line.record, Record::Message(_));
    let messages = Vec::from_iter(lines.iter().filter(is_message).cloned());
    let last = written(&messages[messages.len().saturating_sub(2)..]);
    assert_eq!(written(&reading::tail(&path, 2).unwrap()), last);

    let (archive, mut packed) = (HOME.path().join("a.jsonl.gz"), Vec::new());
    GzEncoder::new(input, Compression::none()).read_to_end(&mut packed).unwrap();
    std::fs::write(&archive, packed).unwrap();
    assert_eq!(written(&reading::tail(&archive, 2).unwrap()), last);

    let (mut writer, _) = shelf.resume("a", drop).unwrap();
    lines.push(Line::now(Record::Message(Message::new(Role::User, "next"))));
    writer.append(&lines, &[], false).unwrap();
    let expected = [&lines[..lines.len() - 1], &lines].concat();
    assert_eq!(written(&read(&path).unwrap()), written(&expected));

    let (mut conversation, mut report) = (Conversation::default(), Report::default());
    for line in lines {
        report.take(&line);
        conversation.apply(line.record);
        conversation.tokens();
    }
    for step in conversation.messages.chunk_by(|_, next| next.role == Role::Tool) {
        let answered = step[1..].iter().map(|result| result.call_id.as_ref());
        assert_ne!(step[0].role, Role::Tool);
        assert!(step[0].calls.iter().map(|call| Some(&call.id)).eq(answered));
    }
    Some(())
}

/// None for a file from a newer khabot.
fn read(path: &Path) -> Option<Vec<Line>> {
    let mut lines = Vec::new();
    reading::each_line(path, 0, |line| lines.push(line)).ok()?;
    Some(lines)
}

fn written(lines: &[Line]) -> String {
    serde_json::to_string(lines).unwrap()
}
