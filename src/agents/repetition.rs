//! Notices an agent that goes round in circles: the same calls, with the same results.

use crate::config::digest;
use crate::store::shelf::{Message, ToolCall};
use std::time::Duration;

const LONGEST_CIRCLE: usize = 4;
const ROUNDS_TO_WARN: usize = 3;
const ROUNDS_TO_STOP: usize = 5;
/// A step that takes this long is waiting for something, which may well be repeated.
const WAITING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Repetition {
    steps: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Fine,
    Warn,
    Stop,
}

impl Repetition {
    pub fn note(&mut self, calls: &[ToolCall], results: &[Message], took: Duration) -> Verdict {
        let facts = calls.iter().zip(results).map(|(call, result)| {
            (
                &call.name,
                &call.arguments,
                &result.text,
                Vec::from_iter(result.images.iter().map(|image| &image.blob)),
            )
        });
        self.steps.push(digest(&Vec::from_iter(facts)));
        if took >= WAITING {
            self.steps.clear();
        }
        // How many of the last steps repeat with this period.
        let run = |period: usize| {
            let newest = self.steps.iter().rev();
            period
                + newest
                    .clone()
                    .zip(newest.skip(period))
                    .take_while(|(step, earlier)| step == earlier)
                    .count()
        };
        let circle = (1..=LONGEST_CIRCLE)
            .map(|period| (period, run(period)))
            .find(|(period, run)| *run >= period * ROUNDS_TO_WARN);
        match circle {
            Some((period, run)) if run >= period * ROUNDS_TO_STOP => Verdict::Stop,
            Some((period, run)) if run == period * ROUNDS_TO_WARN => Verdict::Warn,
            _ => Verdict::Fine,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_circle_gets_one_warning_and_then_a_stop(lead in 0..9usize, period in 1..=LONGEST_CIRCLE, waits in any::<bool>()) {
            let mut repetition = Repetition::default();
            let steps = (100..100 + lead).chain((0..period).cycle().take(period * ROUNDS_TO_STOP));
            let verdicts = steps.map(|step| {
                let call = ToolCall { id: String::new(), name: "t".into(), arguments: step.into(), signatures: None };
                repetition.note(std::slice::from_ref(&call), &[Message::result(&call, "", false)], WAITING * u32::from(waits))
            });
            let raised = Vec::from_iter((1..).zip(verdicts).filter(|(_, verdict)| *verdict != Verdict::Fine));
            let expected = [(lead + period * ROUNDS_TO_WARN, Verdict::Warn), (lead + period * ROUNDS_TO_STOP, Verdict::Stop)];
            prop_assert_eq!(&raised[..], if waits { &[] } else { &expected[..] });
        }
    }
}
