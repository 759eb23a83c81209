//! Puts together the calls of a reply in OpenAI's chat format.
//!
//! Services that copy the format count `index` from 1, or leave it out. genai then runs a call twice,
//! or drops it. It also drops OpenRouter's `reasoning_details`, which must be sent back.

use genai::chat::{ChatFrameSink, ContentPart, FrameCtx, RawFrameRef, ToolCall};
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Default)]
pub struct ChatFrames(Mutex<Gathered>);

#[derive(Default)]
struct Gathered {
    calls: Vec<Call>,
    details: Vec<Value>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl ChatFrameSink for ChatFrames {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef) {
        if frame.data.contains("tool_calls") || frame.data.contains("reasoning_details") {
            self.add(&frame.json().unwrap_or_default()["choices"][0]["delta"]);
        }
    }
}

impl ChatFrames {
    fn add(&self, delta: &Value) {
        let (mut gathered, list) =
            (self.0.lock(), |key: &str| delta[key].as_array().into_iter().flatten());
        list("tool_calls").for_each(|part| gathered.add_to_call(part));
        list("reasoning_details").for_each(|part| gathered.add_detail(part));
    }

    pub fn size(&self) -> usize {
        self.0.lock().calls.iter().map(|call| call.arguments.len()).sum()
    }

    pub fn take(&self) -> Vec<ContentPart> {
        let Gathered { calls, details } = std::mem::take(&mut *self.0.lock());
        let call = |Call { id, name, arguments, .. }| {
            let fn_arguments = serde_json::from_str(&arguments).unwrap_or(arguments.into());
            ContentPart::ToolCall(ToolCall {
                call_id: id,
                fn_name: name,
                fn_arguments,
                thought_signatures: None,
            })
        };
        details
            .into_iter()
            .map(|detail| ContentPart::from_custom(detail, None))
            .chain(calls.into_iter().map(call))
            .collect()
    }
}

impl Gathered {
    fn add_to_call(&mut self, part: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (index, id, name) =
            (part["index"].as_u64(), text(&part["id"]), text(&part["function"]["name"]));
        let begins_another = |call: &Call| match id.is_empty() {
            true => index.is_none() && !name.is_empty(),
            false => !name.is_empty() && !call.id.is_empty() && call.id != id,
        };
        let open = self
            .calls
            .iter()
            .rposition(|call| call.index == index)
            .filter(|at| !begins_another(&self.calls[*at]));
        let at = open.unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        [(&mut call.id, id), (&mut call.name, name)]
            .into_iter()
            .filter(|(own, _)| own.is_empty())
            .for_each(|(own, given)| *own = given);
        match &part["function"]["arguments"] {
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            piece => call.arguments += piece.as_str().unwrap_or_default(),
        }
    }

    fn add_detail(&mut self, part: &Value) {
        let goes_on = |last: &&mut Value| {
            (&last["type"], &last["index"]) == (&part["type"], &part["index"])
                && part["data"].is_null()
        };
        let Some(Value::Object(last)) = self.details.last_mut().filter(goes_on) else {
            return self.details.push(part.clone());
        };
        for (key, value) in part
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && *value != "")
        {
            match (last.get_mut(key), value) {
                (Some(Value::String(text)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    *text += more
                }
                _ => _ = last.insert(key.clone(), value.clone()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_call_comes_out_once_however_a_service_numbers_and_cuts_them(
            texts in prop::collection::vec("[a-z ]{0,9}", 1..5),
            numbering in 0..4usize,
            repeats_id in any::<bool>(),
            piece in 1..9usize,
        ) {
            let frames = ChatFrames::default();
            for (at, text) in texts.iter().enumerate() {
                let (index, id) = ([Some(at), Some(at + 1), Some(0), None][numbering], format!("id{at}"));
                frames.add(&json!({"tool_calls": [{"index": index, "id": id, "function": {"name": "t"}}]}));
                for part in json!({"text": text}).to_string().as_bytes().chunks(piece) {
                    let function = json!({"arguments": str::from_utf8(part).unwrap()});
                    frames.add(&json!({"tool_calls": [{"index": index, "id": repeats_id.then_some(&id), "function": function}]}));
                }
            }
            let calls = frames.take().into_iter().filter_map(ContentPart::into_tool_call);
            let expected = texts.iter().enumerate().map(|(at, text)| (format!("id{at}"), json!({"text": text})));
            prop_assert_eq!(Vec::from_iter(calls.map(|call| (call.call_id, call.fn_arguments))), Vec::from_iter(expected));
        }
    }

    #[test]
    fn pieces_of_reasoning_are_joined_and_encrypted_ones_kept_apart() {
        let (frames, sealed) =
            (ChatFrames::default(), json!({"type": "reasoning.encrypted", "data": "x"}));
        let text = |text, signature| json!({"type": "reasoning.text", "text": text, "signature": signature});
        frames.add(&json!({"reasoning_details": [text("a", ""), text("b", "s"), text("", ""), sealed, sealed]}));
        let data =
            |part| if let ContentPart::Custom(custom) = part { custom.data } else { Value::Null };
        assert_eq!(
            Vec::from_iter(frames.take().into_iter().map(data)),
            [text("ab", "s"), sealed.clone(), sealed]
        );
    }
}
