//! BERT's encoder, with the mean of its tokens as a text's vector.
//!
//! All of a batch's tokens are the rows of one matrix, so no text is padded.

use crate::FILES;
use crate::weights::{Linear, Norm, Weights};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::Matrix;
use rten_tensor::prelude::*;
use rten_vecmath::{Gelu, Softmax};
use serde::Deserialize;
use std::path::Path;

/// About as many tokens as keep a layer's output in the processor's cache.
const BATCH_TOKENS: usize = 384;

#[derive(Deserialize)]
struct Config {
    model_type: String,
    hidden_act: String,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

pub struct Bert {
    width: usize,
    heads: usize,
    words: Vec<f32>,
    positions: Vec<f32>,
    segments: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query_key_value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    norm: Norm,
}

impl Bert {
    pub fn load(folder: &Path) -> Result<Self> {
        let [config, tensors] =
            [FILES[0], FILES[2]].map(|name| std::fs::read(folder.join(name)).context(name));
        let config: Config = serde_json::from_slice(&config?).context(FILES[0])?;
        let Config { hidden_size: width, intermediate_size: wide, layer_norm_eps: epsilon, .. } =
            config;
        ensure!(
            config.model_type == "bert" && config.hidden_act == "gelu",
            "it is not a BERT model"
        );
        ensure!(
            width > 0 && width.checked_rem(config.num_attention_heads) == Some(0),
            "its heads do not divide its width"
        );
        let tensors = tensors?;
        let weights = Weights(safetensors::SafeTensors::deserialize(&tensors).context(FILES[2])?);
        let layer = |index: usize| {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            let attention =
                ["query", "key", "value"].map(|part| name(&format!("attention.self.{part}")));
            Ok(Layer {
                query_key_value: weights.linear(&attention, width, width)?,
                attended: weights.linear(&[name("attention.output.dense")], width, width)?,
                attended_norm: weights.norm(&name("attention.output"), width, epsilon)?,
                widen: weights.linear(&[name("intermediate.dense")], width, wide)?,
                narrow: weights.linear(&[name("output.dense")], wide, width)?,
                norm: weights.norm(&name("output"), width, epsilon)?,
            })
        };
        let table =
            |name: &str| weights.tensor(&format!("embeddings.{name}_embeddings.weight"), width);
        Ok(Self {
            width,
            heads: config.num_attention_heads,
            words: table("word")?,
            positions: table("position")?,
            segments: table("token_type")?,
            norm: weights.norm("embeddings", width, epsilon)?,
            layers: (0..config.num_hidden_layers)
                .into_par_iter()
                .map(layer)
                .collect::<Result<_>>()?,
        })
    }

    pub fn max_tokens(&self) -> usize {
        self.positions.len() / self.width
    }

    pub fn embed(&self, texts: Vec<Vec<u32>>) -> Result<Vec<f32>> {
        let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
        for tokens in texts {
            if tokens.len() > room {
                batches.push(Vec::new());
                room = BATCH_TOKENS;
            }
            room = room.saturating_sub(tokens.len());
            batches.last_mut().context("a batch was just begun")?.push(tokens);
        }
        Ok(batches.par_iter().map(|batch| self.encode(batch)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn encode(&self, texts: &[Vec<u32>]) -> Result<Vec<f32>> {
        let (width, mut state) = (self.width, Vec::new());
        for (token, position) in
            texts.iter().flat_map(|tokens| tokens.iter().zip(self.positions.chunks(width)))
        {
            let word = self
                .words
                .chunks(width)
                .nth(*token as usize)
                .context("its tokenizer is another model's")?;
            state
                .extend(word.iter().zip(position).zip(&self.segments).map(|((a, b), c)| a + b + c));
        }
        self.norm.apply(&mut state);
        for layer in &self.layers {
            let mixed = self.attend(texts, &layer.query_key_value.apply(&state)?)?;
            layer.attended.add_to(&mut state, &mixed)?;
            layer.attended_norm.apply(&mut state);
            let mut wide = layer.widen.apply(&state)?;
            wide.par_chunks_mut(16 << 10).for_each(|part| Gelu {}.map_mut(part));
            layer.narrow.add_to(&mut state, &wide)?;
            layer.norm.apply(&mut state);
        }
        let (mut rows, mut vectors) = (state.chunks(width), Vec::new());
        for tokens in texts {
            let mut sum = vec![0.0; width];
            rows.by_ref()
                .take(tokens.len())
                .for_each(|row| sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value));
            let length =
                sum.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
            vectors.extend(sum.iter().map(|value| value / length));
        }
        Ok(vectors)
    }

    /// Each row of `projected` is a token's query, key and value.
    fn attend(&self, texts: &[Vec<u32>], projected: &[f32]) -> Result<Vec<f32>> {
        let (width, size) = (self.width, self.width / self.heads);
        let (mut mixed, mut first) = (vec![0.0; projected.len() / 3], 0);
        for count in texts.iter().map(Vec::len) {
            let of_head = |head: usize| {
                let part = |index: usize| {
                    let start = (first * 3 + index) * width + head * size;
                    Matrix::from_slice_with_strides(
                        [count, size],
                        &projected[start..],
                        [3 * width, 1],
                    )
                };
                let mut scores =
                    multiply(part(0)?, part(1)?.transposed(), (size as f32).sqrt().recip())?;
                scores.chunks_mut(count).for_each(|row| _ = Softmax::new_mut(row).dispatch());
                multiply(Matrix::from_data([count, count], &scores[..]), part(2)?, 1.0)
            };
            // For a single word, another thread costs more than the work.
            let heads = (0..self.heads).into_par_iter().with_min_len(if count < 16 {
                self.heads
            } else {
                1
            });
            for (head, rows) in heads.map(of_head).collect::<Result<Vec<_>>>()?.iter().enumerate() {
                for (token, row) in rows.chunks(size).enumerate() {
                    mixed[(first + token) * width + head * size..][..size].copy_from_slice(row);
                }
            }
            first += count;
        }
        Ok(mixed)
    }
}

fn multiply(left: Matrix, right: Matrix, alpha: f32) -> Result<Vec<f32>> {
    let mut product = vec![0.0; left.size(0) * right.size(1)];
    let (left, right) = (GemmInputA::Unpacked(left), GemmInputB::Unpacked(right));
    GemmExecutor::<f32>::new().gemm(
        &mut product,
        left,
        right,
        GemmOptions { alpha, ..Default::default() },
    )?;
    Ok(product)
}
