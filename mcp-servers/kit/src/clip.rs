//! Output of any length in bounded memory: its start and its end.

use std::collections::VecDeque;

const HEAD: usize = 8_000;
const TAIL: usize = 10_000;

#[derive(Default)]
pub struct Clip {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Clip {
    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.left_out += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len();
    }

    /// Gives what has come since the last time.
    pub fn take(&mut self) -> String {
        let Self { mut head, tail, left_out } = std::mem::take(self);
        if left_out > 0 {
            head.extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_ends_are_kept_however_the_text_arrives(length in 0..40_000usize, chunk in 1..20_000usize) {
            let text: String = ('a'..='w').cycle().take(length).collect();
            let mut clip = Clip::default();
            text.as_bytes().chunks(chunk).for_each(|part| clip.push(part));
            let expected = match length.saturating_sub(HEAD + TAIL) {
                0 => text,
                gap => format!("{}\n[… {gap} bytes left out …]\n{}", &text[..HEAD], &text[HEAD + gap..]),
            };
            prop_assert_eq!(clip.take(), expected);
        }
    }
}
