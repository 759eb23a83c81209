//! Runs a reply's calls through the hub, and makes their results into messages.

use super::event::{Event, Halt};
use super::prompt::shortened;
use super::secrets::is_redacted;
use super::turn::Turn;
use crate::store::shelf::{Image, Message, ToolCall};
use crate::wire::Raw;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use khabot_kit::content;

const AT_ONCE: usize = 8;
/// Anthropic's limit of 5 MB, which is on the base64.
const MAX_IMAGE: usize = 3_750_000;
const MAX_IMAGES: usize = 10;
/// The hub cuts a result's text. This bounds what is said of its other blocks too.
const MAX_RESULT_TOKENS: usize = 25_000;
const SHOWN_TOKENS: usize = 250;

/// What may be wrong with a reply's calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    Cut,
    /// They come from the transcript, which has no secrets.
    Restored,
}

impl Turn {
    /// Runs the calls that the last reply lacks results for. Read-only ones run side by side, and
    /// so do those to agents. Any other runs alone, in the order given.
    pub(super) async fn run_calls(&mut self, flaw: Option<Flaw>) -> Result<(), Halt> {
        let Some((reply, done)) = self.journal.conversation.last_step() else { return Ok(()) };
        let (calls, step) = (&reply.calls[done..].to_vec(), reply.number);
        let (session, task) = (self.session.clone(), self.task.clone());
        let view = session.reach().view.clone();
        let is_read_only =
            |call: &ToolCall| view.is_read_only(view.unwrap_call(&call.name, &call.arguments).0);
        let is_to_agent =
            |call: &ToolCall| view.is_agent(view.unwrap_call(&call.name, &call.arguments).0);
        let go_together = |call: &ToolCall, next: &ToolCall| {
            (is_read_only(call) && is_read_only(next)) || (is_to_agent(call) && is_to_agent(next))
        };
        let run = async |(place, call): (usize, &ToolCall)| {
            let (tool, arguments) = view.unwrap_call(&call.name, &call.arguments);
            task.tell(Event::Call {
                id: call.id.clone(),
                tool: tool.into(),
                arguments: arguments.clone(),
            });
            let arguments = call.arguments.as_object();
            let is_last = place + 1 == calls.len();
            if flaw == Some(Flaw::Restored) && is_redacted(&call.arguments) {
                return Err(
                    "It was not run: the daemon restarted, and had stored it without a secret that it held.",
                );
            }
            if flaw == Some(Flaw::Cut) && is_last && arguments.is_none_or(|given| given.is_empty())
            {
                return Err(
                    "It was not run: your reply was cut at the limit on output. Make smaller calls.",
                );
            }
            arguments.ok_or("It was not run: its arguments are not a valid JSON object.")?;
            let key = format!("{step}.{}", done + place);
            let result = session
                .call_for_agent(&call.name, Raw::of(&call.arguments), key, task.clone())
                .await;
            let searched = task
                .track
                .as_ref()
                .filter(|_| view.is_search(tool))
                .and_then(|track| Some((track, result.decode()?)));
            Ok(searched.map_or(result, |(track, found)| {
                track.settle_search(serde_json::json!({"search": call.arguments}), found).into()
            }))
        };
        let mut answered = 0;
        for batch in calls.chunk_by(go_together) {
            // After a crash, the transcript must show every call that may have had an effect.
            self.journal.save(!is_read_only(&batch[0])).await?;
            task.share_tokens(batch.len());
            let mut results =
                stream::iter(Vec::from_iter((answered..).zip(batch).map(&run))).buffered(AT_ONCE);
            for (offset, call) in batch.iter().enumerate() {
                let result = match task.watch(results.next()).await {
                    Ok(result) => result.unwrap_or(Err("It was not run.")),
                    Err(halt) if task.is_suspended() => return Err(halt),
                    Err(halt) => {
                        let running = if is_read_only(call) { 0 } else { batch.len() - offset };
                        self.abandon(&calls[answered..], running);
                        return Err(halt);
                    }
                };
                let message = result.map_or_else(
                    |why| Message::result(call, why, true),
                    |result| self.read_result(call, &result),
                );
                let (tool, text) = (
                    view.unwrap_call(&call.name, &call.arguments).0.into(),
                    shortened(&message.text, SHOWN_TOKENS),
                );
                task.tell(Event::Result {
                    id: call.id.clone(),
                    tool,
                    is_error: message.is_error,
                    text,
                });
                task.secrets.add(session.secrets());
                self.journal.say(message);
                answered += 1;
            }
            task.watch(task.regain_footing()).await??;
        }
        Ok(())
    }

    /// Takes up the calls that a stopped daemon left. Only the first can have had an effect unseen.
    pub(super) async fn resume_calls(&mut self) -> Result<(), Halt> {
        let view = self.session.reach().view.clone();
        let first =
            self.journal.conversation.last_step().and_then(|(reply, done)| reply.calls.get(done));
        let can_run = |call: &ToolCall| {
            let tool = view.unwrap_call(&call.name, &call.arguments).0;
            (view.is_repeatable(tool) && !is_redacted(&call.arguments))
                || self.task.unapproved() == Some(tool)
        };
        if first.is_some_and(|call| !can_run(call)) {
            self.give_up_on(1);
        }
        self.run_calls(Some(Flaw::Restored)).await
    }

    /// Tells the model that the outcome of so many of its open calls is unknown.
    pub(super) fn give_up_on(&mut self, count: usize) {
        self.journal
            .conversation
            .missing_results(count)
            .into_iter()
            .for_each(|unknown| self.journal.say(unknown));
    }

    /// So many of `calls` were running when the turn was stopped, and may have changed something.
    fn abandon(&mut self, calls: &[ToolCall], running: usize) {
        self.give_up_on(running);
        for call in &calls[running..] {
            self.journal.say(Message::result(
                call,
                "The turn was interrupted, and this call had no effect.",
                true,
            ));
        }
    }

    fn read_result(&mut self, call: &ToolCall, result: &Raw) -> Message {
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for block in
            result.member("content").and_then(|content| content.items()).unwrap_or_default()
        {
            let resource = block.member("resource");
            let field = |key| resource.as_ref().unwrap_or(&block).member(key)?.lossy_string();
            let (kind, uri) = (
                field("mimeType").unwrap_or_default(),
                field("uri").map(|uri| format!("[{uri}]\n")).unwrap_or_default(),
            );
            match (field("text"), field("data").or_else(|| field("blob"))) {
                (Some(text), _) => texts.push(uri + &text),
                (None, Some(data)) if kind.starts_with("image/") && images.len() < MAX_IMAGES => {
                    match BASE64_STANDARD
                        .decode(data)
                        .map_err(|_| "it is not valid base64")
                        .and_then(|bytes| self.keep_image(bytes))
                    {
                        Ok(image) => images.push(image),
                        Err(why) => {
                            texts.push(format!("{uri}[An image that cannot be shown: {why}.]"))
                        }
                    }
                }
                (None, Some(_)) => {
                    texts.push(format!("{uri}[Data of type {kind}, which cannot be shown.]"))
                }
                (None, None) => texts.push(block.text().into()),
            }
        }
        if texts.iter().all(|text| text.trim().is_empty()) {
            let nothing = if images.is_empty() { "[No output.]" } else { "[See the image.]" };
            texts = vec![
                result
                    .member("structuredContent")
                    .map_or(nothing.into(), |data| data.text().into()),
            ];
        }
        Message {
            images,
            ..Message::result(
                call,
                shortened(&texts.join("\n"), MAX_RESULT_TOKENS),
                result.has_flag("isError"),
            )
        }
    }

    /// Its type is told from its bytes, as providers refuse one that is mislabelled.
    pub(super) fn keep_image(&mut self, bytes: Vec<u8>) -> Result<Image, &'static str> {
        let kind = content::binary_type(&bytes)
            .filter(|kind| content::is_image(kind))
            .ok_or("it is no PNG, JPEG, GIF or WebP")?;
        if bytes.len() > MAX_IMAGE {
            return Err("it is larger than 3.75 MB");
        }
        let data = Some(BASE64_STANDARD.encode(&bytes).into());
        Ok(Image { mime_type: kind.into(), blob: self.journal.keep_blob(bytes), data })
    }
}
