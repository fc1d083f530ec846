//! A network's energy in f64, by plain matrices. It shares no code with the graph or the runtime.

use ndarray::{Array1, Array2, ArrayD, Ix2};

use super::Random;
use super::interpreter::taps;
use super::net::{Activation, Net};

pub type Point = Array1<f64>;

struct Layer {
    matrix: Array2<f64>,
    bias: Point,
    head: Point,
}

pub struct Oracle {
    layers: Vec<Layer>,
    activation: Activation,
    pub variance: f64,
    pub mean: Point,
}

impl Oracle {
    /// `shape` is one state's, with its batch axis. Convolutions are unrolled over it.
    pub fn new(net: &Net, weights: &[ArrayD<f32>], shape: &[usize], mean: Point) -> Self {
        let mut shape = shape.to_vec();
        let layers =
            net.layers.iter().zip(weights.as_chunks().0).map(|(layer, [filters, bias, head])| {
                let filters = filters.mapv(f64::from);
                let matrix = match layer.conv {
                    None => filters.into_dimensionality::<Ix2>().unwrap().reversed_axes(),
                    Some((kernel, conv)) => {
                        let side = |axis: usize| {
                            (shape[axis + 2] + 2 * conv.padding.width() - kernel[axis])
                                / conv.stride
                                + 1
                        };
                        let output = vec![1, layer.units, side(0), side(1)];
                        let flat = |[_, c, y, x]: [usize; 4], shape: &[usize]| {
                            (c * shape[2] + y) * shape[3] + x
                        };
                        let mut matrix =
                            Array2::zeros((output.iter().product(), shape.iter().product()));
                        for [x, w, y] in taps(conv, &shape, filters.shape(), &output) {
                            matrix[[flat(y, &output), flat(x, &shape)]] += filters[w];
                        }
                        shape = output;
                        matrix
                    }
                };
                let positions = matrix.nrows() / layer.units;
                let spread = |values: &ArrayD<f32>| {
                    values.iter().flat_map(|&v| vec![f64::from(v); positions]).collect()
                };
                Layer { bias: spread(bias), head: spread(head), matrix }
            });
        Self {
            layers: layers.collect(),
            activation: net.activation,
            variance: f64::from(net.sigma).powi(2),
            mean,
        }
    }

    /// A unit's value and slope at z. A rectifier takes the branch that `side` has the sign of.
    fn activate(&self, z: f64, side: f64) -> (f64, f64) {
        match self.activation {
            Activation::Tanh => (z.tanh(), z.cosh().powi(-2)),
            Activation::Leaky(leak) if side <= 0.0 => (f64::from(leak) * z, leak.into()),
            _ => (z, 1.0),
        }
    }

    /// f(x), and every unit's input. `pattern` forces each rectifier's branch.
    fn forward(&self, x: &Point, pattern: Option<&Point>) -> (f64, Point) {
        let (mut score, mut inputs, mut map) = (0.0, Vec::new(), x.clone());
        for layer in &self.layers {
            map = (layer.matrix.dot(&map) + &layer.bias).mapv(|z| {
                let side = pattern.map_or(z, |pattern| pattern[inputs.len()]);
                inputs.push(z);
                self.activate(z, side).0
            });
            score += layer.head.dot(&map);
        }
        (score, inputs.into())
    }

    pub fn energy(&self, x: &Point) -> f64 {
        (x - &self.mean).powi(2).sum() / (2.0 * self.variance) - self.forward(x, None).0
    }

    /// Every unit's input. Their signs are the activation pattern, and a zero is a kink.
    pub fn inputs(&self, x: &Point) -> Point {
        self.forward(x, None).1
    }

    /// Every unit's input, were the rectifiers held to the signs of `pattern`.
    pub fn inputs_within(&self, x: &Point, pattern: &Point) -> Point {
        self.forward(x, Some(pattern)).1
    }

    /// mean + σ²∇f, given the units' inputs.
    pub fn output_for(&self, inputs: &Point) -> Point {
        let (mut end, mut pull) = (inputs.len(), None::<Point>);
        for layer in self.layers.iter().rev() {
            let own = inputs.slice(ndarray::s![end - layer.bias.len()..end]);
            end -= layer.bias.len();
            let above = pull.map_or(layer.head.clone(), |pull| pull + &layer.head);
            pull = Some(layer.matrix.t().dot(&(above * own.mapv(|z| self.activate(z, z).1))));
        }
        &self.mean + pull.unwrap() * self.variance
    }

    /// σ²∇E: x less the auto-encoder's output.
    pub fn residual(&self, x: &Point) -> Point {
        x - self.output_for(&self.inputs(x))
    }

    /// σ² times the Hessian of E.
    pub fn hessian(&self, x: &Point) -> Array2<f64> {
        let mut hessian = Array2::<f64>::eye(x.len()) * 1e-5;
        for mut row in hessian.rows_mut() {
            let change = self.residual(&(x + &row)) - self.residual(&(x - &row));
            row.assign(&(change / 2e-5));
        }
        hessian
    }

    /// Gradient descent with halving steps. It ends at a minimum, or on a kink.
    pub fn descend(&self, mut x: Point) -> Point {
        for _ in 0..400 {
            let (residual, energy) = (self.residual(&x), self.energy(&x));
            let promise = residual.dot(&residual) / self.variance / 4.0;
            let lengths = (0..24).map(|halvings| 0.5_f64.powi(halvings));
            let mut trials =
                lengths.map(|length| (&x - &residual * length, energy - length * promise));
            match trials.find(|(trial, goal)| self.energy(trial) < *goal) {
                Some((lower, _)) => x = lower,
                None => break,
            }
        }
        x
    }

    /// Whether the energy is higher all around x. It uses values alone, and no gradient.
    pub fn is_minimum(&self, x: &Point, random: &mut Random) -> bool {
        let energy = self.energy(x);
        (0..60).all(|_| {
            let direction = point(&random.normals(&[x.len()], 1.0));
            let step = &direction * (1e-3 / norm(&direction));
            self.energy(&(x + &step)) > energy && self.energy(&(x - &step)) > energy
        })
    }
}

pub fn point(values: &ArrayD<f32>) -> Point {
    values.iter().map(|&value| f64::from(value)).collect()
}

pub fn norm(x: &Point) -> f64 {
    x.dot(x).sqrt()
}

/// Gauss–Jordan elimination with partial pivoting.
pub fn solve(mut matrix: Array2<f64>, mut target: Point) -> Point {
    let size = target.len();
    for column in 0..size {
        let pivot = (column..size)
            .max_by(|&a, &b| matrix[[a, column]].abs().total_cmp(&matrix[[b, column]].abs()))
            .unwrap();
        (0..size).for_each(|j| matrix.swap([column, j], [pivot, j]));
        target.swap(column, pivot);
        let (row, value) = (matrix.row(column).to_owned(), target[column]);
        for other in (0..size).filter(|&other| other != column) {
            let factor = matrix[[other, column]] / row[column];
            matrix.row_mut(other).scaled_add(-factor, &row);
            target[other] -= factor * value;
        }
    }
    target / matrix.diag()
}

/// A symmetric matrix's least eigenvalue and its direction, by repeated squaring.
pub fn least_eigenpair(matrix: &Array2<f64>) -> (f64, Point) {
    let bound = matrix.powi(2).sum().sqrt() + 1.0;
    let flipped = Array2::<f64>::eye(matrix.nrows()) * bound - matrix;
    let projection = (0..24).fold(flipped, |p, _| p.dot(&p) / p.powi(2).sum());
    let longest = projection
        .rows()
        .into_iter()
        .max_by(|a, b| a.dot(a).total_cmp(&b.dot(b)))
        .unwrap()
        .to_owned();
    let direction = &longest / norm(&longest);
    (direction.dot(&matrix.dot(&direction)), direction)
}
