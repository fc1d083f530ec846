//! Pointwise work on short runs of pixels, whose intermediate values never leave the first-level cache.

use super::aligned::Aligned;
use super::functions::{erf, exp, sigmoid, softplus, tanh};
use super::simd::Vector;

/// About this many values are worked on at a time.
const CHUNK: usize = 512;

/// A function of up to two values, a and b.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Identity,
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Sqrt,
    Exp,
    Erf,
    Tanh,
    Sigmoid,
    Softplus,
    /// a·sigmoid(a).
    Silu,
    /// a times the derivative of that at b.
    SiluGradient,
    Clip([f32; 2]),
    /// a where b is above zero, and `leak`·a elsewhere.
    Gate {
        leak: f32,
    },
    /// The entry whose index is a, rounded towards zero. A negative one counts from the end.
    Lookup(Vec<f32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// One of the maps that it is given.
    Input(usize),
    /// An index from [`Formula::constant`].
    Constant(usize),
    /// The result of an earlier step.
    Step(usize),
}

/// Steps whose last gives the result. With none, the result is the first input.
#[derive(Debug)]
pub(crate) struct Formula {
    steps: Vec<(Operation, [Operand; 2])>,
    /// Each is repeated to fill a chunk.
    constants: Vec<Aligned>,
    /// Whole pixels, and whole cache lines where that is not too long.
    chunk: usize,
}

impl Formula {
    pub fn new(channels: usize) -> Self {
        let pixels = (CHUNK / channels).max(1);
        let pixels = if pixels < 16 { pixels } else { pixels / 16 * 16 };
        Self { steps: Vec::new(), constants: Vec::new(), chunk: pixels * channels }
    }

    /// One value, or one for each channel.
    pub fn constant(&mut self, values: &[f32]) -> Operand {
        self.constants.push(Aligned::copy_of(&values.repeat(self.chunk / values.len())));
        Operand::Constant(self.constants.len() - 1)
    }

    pub fn step(&mut self, operation: Operation, operands: [Operand; 2]) -> Operand {
        self.steps.push((operation, operands));
        Operand::Step(self.steps.len() - 1)
    }

    /// `inputs` are as long as `out`, and start on a pixel.
    #[inline(always)]
    pub(super) fn evaluate<V: Vector>(
        &self,
        inputs: &[&[f32]],
        out: &mut [f32],
        scratch: &mut Aligned,
    ) {
        let Some(last) = self.steps.len().checked_sub(1) else {
            return out.copy_from_slice(inputs[0]);
        };
        let results = scratch.resized(last * self.chunk);
        for (index, out) in out.chunks_mut(self.chunk).enumerate() {
            for (step, (operation, operands)) in self.steps.iter().enumerate() {
                let (earlier, free) = results.split_at_mut(step * self.chunk);
                let values = |operand| match operand {
                    Operand::Input(input) => &inputs[input][index * self.chunk..],
                    Operand::Constant(constant) => self.constants[constant].values(),
                    Operand::Step(step) => &earlier[step * self.chunk..],
                };
                let (a, b) = (values(operands[0]), values(operands[1]));
                operation.apply::<V>(a, b, if step == last { out } else { &mut free[..out.len()] });
            }
        }
    }
}

impl Operation {
    #[inline(always)]
    fn apply<V: Vector>(&self, a: &[f32], b: &[f32], out: &mut [f32]) {
        macro_rules! each {
            (|$a:ident, $b:pat_param| $value:expr) => {
                for ((out, &$a), &$b) in out.iter_mut().zip(a).zip(b) {
                    *out = $value;
                }
            };
        }
        match *self {
            Self::Identity => each!(|a, _| a),
            Self::Add => each!(|a, b| a + b),
            Self::Sub => each!(|a, b| a - b),
            Self::Mul => each!(|a, b| a * b),
            Self::Div => each!(|a, b| a / b),
            Self::Neg => each!(|a, _| -a),
            Self::Abs => each!(|a, _| a.abs()),
            Self::Sqrt => each!(|a, _| a.sqrt()),
            Self::Exp => each!(|a, _| exp::<V>(a)),
            Self::Erf => each!(|a, _| erf::<V>(a)),
            Self::Tanh => each!(|a, _| tanh::<V>(a)),
            Self::Sigmoid => each!(|a, _| sigmoid::<V>(a)),
            Self::Softplus => each!(|a, _| softplus::<V>(a)),
            Self::Silu => each!(|a, _| a * sigmoid::<V>(a)),
            Self::SiluGradient => each!(|a, b| {
                let share = sigmoid::<V>(b);
                a * share * V::mul_add(b, 1.0 - share, 1.0)
            }),
            Self::Clip([low, high]) => {
                each!(|a, _| if a < low {
                    low
                } else if a > high {
                    high
                } else {
                    a
                })
            }
            Self::Gate { leak } => each!(|a, b| if b > 0.0 { a } else { leak * a }),
            Self::Lookup(ref table) => {
                let from_start =
                    |index: i32| if index < 0 { index + table.len() as i32 } else { index };
                each!(|a, _| table.get(from_start(a as i32) as usize).copied().unwrap_or(f32::NAN))
            }
        }
    }
}
