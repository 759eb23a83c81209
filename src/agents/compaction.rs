//! Makes room in the window: older steps give way to a summary, and the task and recent steps stay.

use super::conversation::cost;
use super::event::{Event, Halt};
use super::prompt::{shortened, tokens};
use super::turn::Turn;
use crate::config::HookEvent;
use crate::models::{Failure, News, Request, Tool};
use crate::store::shelf::{Cause, Compaction, Message, Record, Role, Usage};
use crate::wire::{Object, Raw};

const INSTRUCTIONS: &str = include_str!("../../manifests/compaction.md");
/// A tool is in use if one of this many last calls was to it.
const RECENT_CALLS: usize = 10;
/// Below this, there is no telling what a model that overflows could take.
const SMALLEST_PART: usize = 200;

impl Turn {
    /// Before the window is full, whatever keeps it from being done can wait.
    pub(super) async fn compact_early(&mut self) -> Result<(), Halt> {
        match self.compact(self.window / 10).await {
            Err(halt) if halt.cause == Cause::Error => {
                self.task.warn([format!("the compaction is put off: {}", halt.text)])
            }
            Err(halt) if halt.cause != Cause::Hook => return Err(halt),
            _ => {}
        }
        Ok(())
    }

    /// Says whether it was done, which it is if more than `least` tokens can be dropped.
    pub(super) async fn compact(&mut self, least: usize) -> Result<bool, Halt> {
        let seen = &self.journal.conversation;
        let (before, room) =
            (seen.tokens(), self.window.saturating_sub(seen.prefix_tokens()).max(self.window / 4));
        let kept = first_kept(&seen.messages, seen.carried, room);
        let dropped =
            seen.messages[seen.carried..kept].iter().filter(|message| message.role != Role::User);
        if dropped.map(cost).sum::<usize>() <= least {
            return Ok(false);
        }
        self.journal.save(false).await?;
        let ruling = self
            .hooks(
                HookEvent::PreCompact,
                &["auto"],
                Object::default().with("trigger", Raw::of("auto")),
            )
            .await?;
        if let Some(reason) = ruling.block {
            return Err(Halt::new(
                Cause::Hook,
                format!("the window is full, and a hook blocked the compaction: {reason}"),
            ));
        }
        let seen = &self.journal.conversation;
        let (summary, usage) =
            self.summarise(&seen.messages[..kept], &ruling.context.join("\n"), room).await?;
        // The request that this turn works on, and the session's first.
        let mut requests =
            seen.messages.iter().enumerate().filter(|(_, message)| message.role == Role::User);
        let tasks = [(requests.next_back(), room / 2), (requests.next(), room / 8)].into_iter();
        let compaction = Compaction {
            summary: format!(
                "Earlier messages no longer fit. This is a summary of them, not a request:\n\n{summary}{}",
                self.tools_in_use(room / 8)
            ),
            keep_from: seen.messages.get(kept).map_or(seen.next_number, |message| message.number),
            pinned: tasks
                .filter_map(|(task, budget)| {
                    Some((task.filter(|(at, _)| *at < kept)?.1.number, budget))
                })
                .collect(),
            usage,
        };
        self.task.consume(self.model.name(), 0, usage);
        self.journal.record(Record::Compaction(compaction));
        // The cache is lost anyway, so the prompt catches up with the memory and the tools.
        match self.prompt(&self.session.reach()).await {
            Ok(prompt) => self.journal.set_prompt(prompt, self.choice()),
            Err(error) => self.task.warn([format!("{error:#}")]),
        }
        self.start_hooks("compact").await?.into_iter().for_each(|text| self.journal.remind(text));
        self.task.tell(Event::Compacted { before, after: self.journal.conversation.tokens() });
        Ok(true)
    }

    /// The messages go as text, in parts if need be, so this works when they themselves overflow.
    async fn summarise(
        &self,
        messages: &[Message],
        wishes: &str,
        room: usize,
    ) -> Result<(String, Usage), Halt> {
        let (mut summary, mut usage, mut size, length) =
            (String::new(), Usage::default(), self.window / 5 * 3, (room / 6).clamp(100, 8000));
        let system = format!("{INSTRUCTIONS}\nUse at most {} words.\n{wishes}", length / 2);
        let retries = |news| {
            if let News::Retry { .. } = news {
                self.task.tell(news.into())
            }
        };
        let mut rest = messages;
        while !rest.is_empty() {
            let (mut record, mut taken) = (String::new(), 0);
            for entry in rest.iter().map(|message| shortened(&entry(message), size)) {
                if taken > 0 && tokens(&record) + tokens(&entry) > size {
                    break;
                }
                (record, taken) = (record + &entry, taken + 1);
            }
            let earlier = if summary.is_empty() {
                String::new()
            } else {
                format!("[earlier summary]\n{summary}\n\n")
            };
            let question = [Message::new(
                Role::User,
                format!("<record>\n{earlier}{record}</record>\n\nWrite the summary."),
            )];
            let request = Request {
                system: system.trim_end(),
                tools: &[],
                messages: &question,
                cache_key: None,
            };
            match self.task.watch(self.model.reply(request, &retries)).await? {
                Err(Failure::Overflow(_)) if size / 2 >= SMALLEST_PART => size /= 2,
                Ok(reply) if reply.message.text.trim().is_empty() => {
                    return Err(Halt::new(
                        Cause::Error,
                        "the model gave no summary to make room with",
                    ));
                }
                reply => {
                    let reply = reply?.message;
                    usage += reply.usage.unwrap_or_default();
                    (summary, rest) =
                        (shortened(reply.text.trim(), length * 3 / 2), &rest[taken..]);
                }
            }
        }
        Ok((summary, usage))
    }

    /// The definitions that came by search go with the results that held them, but for these.
    fn tools_in_use(&self, budget: usize) -> String {
        let (view, seen) = (self.session.reach().view.clone(), &self.journal.conversation);
        let calls =
            seen.messages.iter().flat_map(|message| &message.calls).rev().take(RECENT_CALLS);
        let (mut names, mut text) =
            (Vec::from_iter(seen.tools.iter().map(|tool| &*tool.name)), String::new());
        for name in calls.map(|call| view.unwrap_call(&call.name, &call.arguments).0) {
            let definition = view
                .offer(name)
                .filter(|_| !names.contains(&name))
                .map(|offer| Raw::of(&Tool::from(offer)));
            if let Some(definition) = definition
                .filter(|new| text.is_empty() || tokens(&text) + tokens(new.text()) <= budget)
            {
                text.extend(["\n", definition.text()]);
                names.push(name);
            }
        }
        if text.is_empty() {
            text
        } else {
            format!("\n\nTools that you have been running with `tool_call`:{text}")
        }
    }
}

/// Where the recent messages begin: never at a result, which would part it from its call.
fn first_kept(messages: &[Message], carried: usize, room: usize) -> usize {
    let starts = (carried..messages.len()).rev().filter(|at| messages[*at].role != Role::Tool);
    let (mut kept, mut size) = (messages.len(), 0);
    for start in starts {
        size += messages[start..kept].iter().map(cost).sum::<usize>();
        // The model has yet to see the last step, so that may take more. The input stays whatever it takes.
        let is_last = messages[kept..].iter().all(|message| message.role == Role::Reminder);
        let fits =
            size <= room / 4 || is_last && (size <= room / 2 || messages[start].role == Role::User);
        let leaves_something =
            messages[carried..start].iter().any(|message| message.role == Role::Assistant);
        if !fits || !(leaves_something || is_last && messages[start].role == Role::User) {
            break;
        }
        kept = start;
    }
    kept
}

fn entry(message: &Message) -> String {
    let author = crate::models::author(message);
    let calls = message.calls.iter().map(|call| {
        format!("\ncalls {} {}", call.name, shortened(&call.arguments.to_string(), 500))
    });
    let images = message.images.iter().map(|_| "\n(an image)".into());
    format!("[{author}]\n{}{}\n\n", message.text, String::from_iter(calls.chain(images)))
}
