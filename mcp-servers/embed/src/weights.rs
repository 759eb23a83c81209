//! A model's tensors, and the two kinds of layer that are made of them.

use anyhow::{Context, Result, ensure};
use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::SimdOp;
use rten_tensor::Matrix;
use rten_vecmath::{Normalize, NormalizeOptions, Sum, SumSquareSub};
use safetensors::{Dtype, SafeTensors};

pub struct Weights<'a>(pub SafeTensors<'a>);

impl Weights<'_> {
    /// `width` is what its last dimension must be.
    pub fn tensor(&self, name: &str, width: usize) -> Result<Vec<f32>> {
        let tensor = self.0.tensor(name).or_else(|_| self.0.tensor(&format!("bert.{name}")));
        let tensor = tensor.ok().with_context(|| format!("it has no `{name}`"))?;
        ensure!(tensor.dtype() == Dtype::F32, "`{name}` is not of 32-bit floats");
        ensure!(tensor.shape().last() == Some(&width), "`{name}` does not fit config.json");
        Ok(tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
    }

    /// Several layers with the same input become one, which is faster than they are apart.
    pub fn linear(&self, names: &[String], inputs: usize, outputs: usize) -> Result<Linear> {
        let all = |part: &str, width| -> Result<Vec<f32>> {
            let parts = names.iter().map(|name| self.tensor(&format!("{name}.{part}"), width));
            Ok(parts.collect::<Result<Vec<_>>>()?.concat())
        };
        let (weight, bias) = (all("weight", inputs)?, all("bias", outputs)?);
        let matrix = Matrix::try_from_data([bias.len(), inputs], &weight[..])?;
        Ok(Linear {
            packed: GemmExecutor::<f32>::new().prepack_b(matrix.transposed()),
            inputs,
            bias,
        })
    }

    pub fn norm(&self, name: &str, width: usize, epsilon: f32) -> Result<Norm> {
        let part = |part: &str| self.tensor(&format!("{name}.LayerNorm.{part}"), width);
        Ok(Norm { scale: part("weight")?, bias: part("bias")?, epsilon })
    }
}

pub struct Linear {
    packed: PackedBMatrix<f32>,
    inputs: usize,
    bias: Vec<f32>,
}

impl Linear {
    pub fn apply(&self, rows: &[f32]) -> Result<Vec<f32>> {
        let mut output = vec![0.0; rows.len() / self.inputs * self.bias.len()];
        self.add_to(&mut output, rows).map(|()| output)
    }

    pub fn add_to(&self, output: &mut [f32], rows: &[f32]) -> Result<()> {
        let input =
            GemmInputA::Unpacked(Matrix::from_data([rows.len() / self.inputs, self.inputs], rows));
        let options = GemmOptions {
            beta: 1.0,
            bias: Some(BiasVector::Row(&self.bias)),
            ..Default::default()
        };
        Ok(GemmExecutor::<f32>::new().gemm(
            output,
            input,
            GemmInputB::Packed(&self.packed),
            options,
        )?)
    }
}

pub struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    pub fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_exact_mut(self.scale.len()) {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}
