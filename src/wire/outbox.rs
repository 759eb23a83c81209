//! The queue of messages waiting to be written to one stream.
//!
//! Sending never waits, so a peer that stops reading holds up nobody else. Memory is bounded by
//! shedding: first progress and logs, then the bodies of large results.

use super::{Message, RpcError};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// Past this many queued bytes, chatter is dropped and no new requests are read.
const BACKLOGGED: usize = 16 << 20;
/// Past this many, large results are replaced by errors and new calls are refused.
const FULL: usize = 128 << 20;

#[derive(Clone, Default)]
pub struct Outbox(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    bytes: usize,
    closed: bool,
    /// How many messages the transport has taken.
    taken: usize,
    writer: Option<Waker>,
    reader: Option<Waker>,
}

impl Outbox {
    pub fn send(&self, message: Message) {
        self.enqueue(message);
    }

    /// Gives the message's place in line, for `has_left`.
    pub(super) fn enqueue(&self, mut message: Message) -> usize {
        let mut queue = self.0.lock();
        if queue.closed || (queue.bytes > BACKLOGGED && is_chatter(&message)) {
            return usize::MAX;
        }
        if queue.bytes > FULL {
            drop_large_results(&mut message);
        }
        queue.bytes += message.size();
        queue.messages.push_back(message);
        wake(&mut queue.writer);
        queue.taken + queue.messages.len()
    }

    /// Whether the other side may have seen the message at that place.
    pub(super) fn has_left(&self, place: usize) -> bool {
        place <= self.0.lock().taken
    }

    /// Closes an outbox whose stream broke, before any byte of the last `unsent` taken went out.
    pub(super) fn break_off(&self, unsent: usize) {
        self.0.lock().taken -= unsent;
        self.close();
    }

    /// Ends the stream after what is already queued.
    pub fn close(&self) {
        let mut queue = self.0.lock();
        queue.closed = true;
        wake(&mut queue.writer);
        wake(&mut queue.reader);
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.lock().bytes > FULL
    }

    /// More than calls and results can add up to, so it is a flood of small answers.
    pub(super) fn is_overflowing(&self) -> bool {
        self.0.lock().bytes > FULL + super::MAX_FRAME + BACKLOGGED
    }

    /// Waits until the other side has read most of what is queued.
    pub(super) async fn drained(&self) {
        poll_fn(|context| {
            let mut queue = self.0.lock();
            if queue.bytes <= BACKLOGGED || queue.closed {
                return Poll::Ready(());
            }
            queue.reader = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub fn try_next(&self) -> Option<Message> {
        self.0.lock().pop()
    }

    /// An outbox has one consumer at a time.
    pub fn poll_next(&self, context: &mut Context) -> Poll<Option<Message>> {
        let mut queue = self.0.lock();
        match queue.pop() {
            None if !queue.closed => {
                queue.writer = Some(context.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }

    /// The consumer is awake, and need not be woken.
    pub fn close_as_consumer(&self) {
        let mut queue = self.0.lock();
        (queue.closed, queue.writer) = (true, None);
        wake(&mut queue.reader);
    }

    pub async fn next(&self) -> Option<Message> {
        poll_fn(|context| self.poll_next(context)).await
    }
}

impl Queue {
    fn pop(&mut self) -> Option<Message> {
        let message = self.messages.pop_front()?;
        self.bytes -= message.size();
        self.taken += 1;
        wake(&mut self.reader);
        Some(message)
    }
}

pub(super) fn wake(waiting: &mut Option<Waker>) {
    if let Some(waker) = waiting.take() {
        waker.wake();
    }
}

/// Notifications that can come in floods, and that nothing depends on.
fn is_chatter(message: &Message) -> bool {
    matches!(message, Message::Notification(notification)
        if notification.method.starts_with("notifications/") && notification.method != "notifications/cancelled"
            && !notification.method.ends_with("/list_changed"))
}

fn drop_large_results(message: &mut Message) {
    let is_large = message.size() > 4096;
    match message {
        Message::Batch(messages) => messages.iter_mut().for_each(drop_large_results),
        Message::Response { outcome, .. } if is_large => {
            *outcome = Err(RpcError::internal(format!(
                "the call ran, but its result was dropped: this client has left {} MiB unread",
                FULL >> 20
            )));
        }
        _ => {}
    }
}
