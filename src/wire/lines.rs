//! The stdio transport: one message a line, on pipes or sockets.

use super::{Handler, MAX_FRAME, Malformed, Message, Outbox, Peer};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::StreamExt;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{Decoder, FramedRead};

/// How much of each end of an oversized line is kept.
const KEPT: usize = 4096;
/// Messages that are ready together share one write, up to this size.
const WRITE_BATCH: usize = 64 << 10;

pub enum Line {
    Whole(Bytes),
    Oversized { head: Bytes, tail: Bytes },
}

impl Line {
    pub fn parse(self) -> Result<Message, Malformed> {
        match self {
            Self::Whole(frame) => Message::parse(frame),
            Self::Oversized { head, tail } => Err(Malformed::oversized(&head, &tail)),
        }
    }
}

/// Splits lines and skips blank ones. Unlike tokio-util's codecs, it survives an oversized line
/// and keeps the ends of it, where the id is.
pub struct LineCodec {
    limit: usize,
    searched: usize,
    oversized_head: Option<Bytes>,
}

impl LineCodec {
    pub fn new(limit: usize) -> Self {
        Self { limit, searched: 0, oversized_head: None }
    }

    fn finish(&mut self, line: Bytes) -> Option<Line> {
        self.searched = 0;
        match self.oversized_head.take() {
            Some(head) => Some(Line::Oversized { head, tail: line }),
            None if line.len() > self.limit => {
                Some(Line::Oversized { head: line.slice(..KEPT.min(line.len())), tail: line })
            }
            None => (!line.trim_ascii().is_empty()).then_some(Line::Whole(line)),
        }
    }
}

impl Decoder for LineCodec {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        while let Some(offset) = memchr::memchr(b'\n', &buffer[self.searched..]) {
            let line = buffer.split_to(self.searched + offset).freeze();
            buffer.advance(1);
            if let Some(line) = self.finish(line) {
                return Ok(Some(line));
            }
        }
        if buffer.len() > self.limit || self.oversized_head.is_some() {
            let kept = KEPT.min(buffer.len());
            self.oversized_head.get_or_insert_with(|| Bytes::copy_from_slice(&buffer[..kept]));
            *buffer = BytesMut::from(&buffer[buffer.len() - kept..]);
        }
        self.searched = buffer.len();
        // A read that fills the buffer costs a second one, so leave room for a usual message.
        buffer.reserve(KEPT);
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.decode(buffer)?.or_else(|| self.finish(buffer.split().freeze())))
    }
}

pub type Lines<R> = FramedRead<R, LineCodec>;

pub fn lines<R: AsyncRead>(input: R) -> Lines<R> {
    FramedRead::new(input, LineCodec::new(MAX_FRAME))
}

/// Feeds a backend's output to its peer, until that output ends.
pub async fn read_backend(
    input: impl AsyncRead + Unpin,
    peer: Arc<Peer>,
    handler: Arc<impl Handler>,
) {
    let mut input = lines(input);
    while let Some(Ok(line)) = input.next().await {
        peer.accept(&handler, line.parse());
        if peer.outbox.is_overflowing() {
            return peer.close("keeps sending requests, and does not read the answers");
        }
        // A flood of lines that are already buffered must not starve other connections.
        tokio::task::consume_budget().await;
    }
}

/// Feeds a client's input to its peer, pausing while the client leaves its answers unread.
pub async fn read_client(
    mut input: Lines<impl AsyncRead + Unpin>,
    peer: &Arc<Peer>,
    handler: &Arc<impl Handler>,
) {
    while let Some(Ok(line)) = input.next().await {
        peer.accept(handler, line.parse());
        peer.outbox.drained().await;
        tokio::task::consume_budget().await;
    }
}

/// Writes the outbox until it closes or the other side is gone.
pub async fn write(outbox: Outbox, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut batch = String::new();
    while let Some(first) = outbox.next().await {
        let (mut next, mut count) = (Some(first), 0);
        while let Some(message) = next {
            message.write(&mut batch);
            batch.push('\n');
            count += 1;
            next = (batch.len() < WRITE_BATCH).then(|| outbox.try_next()).flatten();
        }
        let bytes = batch.as_bytes();
        let written = output.write(bytes).await.inspect_err(|_| outbox.break_off(count))?;
        output.write_all(&bytes[written..]).await.inspect_err(|_| outbox.break_off(0))?;
        batch.clear();
        if batch.capacity() > 2 * WRITE_BATCH {
            batch = String::new();
        }
    }
    Ok(())
}
