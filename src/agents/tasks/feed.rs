//! A task's events, for any number of readers. One that comes late gets the recent ones first.

use crate::agents::Event;
use std::collections::VecDeque;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

const KEPT: usize = 1000;

#[derive(Default)]
pub struct Feed {
    recent: VecDeque<Event>,
    readers: Vec<UnboundedSender<Event>>,
    is_closed: bool,
}

impl Feed {
    pub fn tell(&mut self, event: Event) {
        self.readers.retain(|reader| reader.send(event.clone()).is_ok());
        match (self.recent.back_mut(), event) {
            (Some(Event::Text { text }), Event::Text { text: more })
            | (Some(Event::Reasoning { text }), Event::Reasoning { text: more }) => *text += &more,
            (_, event) => self.recent.push_back(event),
        }
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
    }

    pub fn read(&mut self, with_recent: bool) -> UnboundedReceiver<Event> {
        let (reader, events) = unbounded_channel();
        self.recent.iter().filter(|_| with_recent).for_each(|event| _ = reader.send(event.clone()));
        self.readers.extend((!self.is_closed).then_some(reader));
        events
    }

    pub fn close(&mut self) {
        (self.is_closed, self.readers) = (true, Vec::new());
    }
}
