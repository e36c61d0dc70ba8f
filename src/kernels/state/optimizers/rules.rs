//! What each optimiser does to one weight and its accumulators.

use millrace_tensor::{Complex64, Result, ensure};
use num_complex::ComplexFloat;
use num_traits::Float;

use super::MOST_VARIABLES;

/// The weights, then each accumulator.
pub(super) type State<'a, T> = [&'a mut [T]; MOST_VARIABLES];

/// Updates as many elements of the state as the gradient has.
pub(super) type Rule<T> = fn(&Settings<T>, State<'_, T>, &[T]);

/// One rule, in each type that rules are compiled for.
pub(super) struct Formula {
    pub(super) single: Rule<f32>,
    pub(super) double: Rule<f64>,
    pub(super) complex: Option<Rule<Complex64>>,
}

/// A real or complex float.
pub(super) trait Number: ComplexFloat + Default + Send + Sync {}

impl<T: ComplexFloat + Default + Send + Sync> Number for T {}

pub(super) fn number<T: Number>(value: f64) -> T {
    T::from(value).unwrap_or_default()
}

/// An op's scalar inputs in order, and its option.
pub(super) struct Settings<T> {
    scalars: [T; 6],
    count: usize,
    option: bool,
}

impl<T: Copy + Default> Settings<T> {
    pub(super) fn new(option: bool) -> Self {
        Self {
            scalars: Default::default(),
            count: 0,
            option,
        }
    }

    pub(super) fn push(&mut self, scalar: T) {
        self.scalars[self.count] = scalar;
        self.count += 1;
    }

    /// `[lr, l1, l2, l2_shrinkage, lr_power]`, of which the first version lacks the fourth.
    fn of_ftrl(&self) -> [T; 5] {
        match self.scalars {
            [rate, l1, l2, power, zero, _] if self.count == 4 => [rate, l1, l2, zero, power],
            [scalars @ .., _] => scalars,
        }
    }
}

impl<T: Number> Settings<T> {
    pub(super) fn real_parts(&self) -> Settings<f64> {
        Settings {
            scalars: (self.scalars).map(|scalar| num_traits::cast(scalar.re()).unwrap_or(f64::NAN)),
            count: self.count,
            option: self.option,
        }
    }
}

/// Replaces each element of the first `N` slices, in a loop that vectorises.
#[inline(always)]
fn each<T: Copy, const N: usize>(
    state: State<'_, T>,
    gradient: &[T],
    step: impl Fn([T; N], T) -> [T; N],
) {
    let mut state = state.into_iter();
    let mut state: [&mut [T]; N] =
        std::array::from_fn(|_| &mut state.next().unwrap_or_default()[..gradient.len()]);
    for (index, &slope) in gradient.iter().enumerate() {
        let new = step(std::array::from_fn(|slot| state[slot][index]), slope);
        (state.iter_mut().zip(new)).for_each(|(values, new)| values[index] = new);
    }
}

/// Moves an average towards `value`, keeping the share `decay` of it.
#[inline(always)]
fn blend<T: num_traits::Num + Copy>(average: T, value: T, decay: T) -> T {
    average + (value - average) * (T::one() - decay)
}

#[inline(always)]
fn sign<T: Float>(value: T) -> T {
    if value.is_zero() {
        value
    } else {
        value.signum()
    }
}

/// Moves a value towards zero by a positive `amount`, without crossing it.
#[inline(always)]
fn shrink<T: Float>(value: T, amount: T) -> T {
    let rest = value.abs() - amount;
    if rest < T::zero() {
        T::zero()
    } else {
        rest.copysign(value)
    }
}

pub(super) fn gradient_descent<T: Number>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [rate, ..] = settings.scalars;
    each(state, gradient, |[weight], slope| [weight - slope * rate]);
}

pub(super) fn momentum<T: Number>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let ([rate, momentum, ..], nesterov) = (settings.scalars, settings.option);
    each(state, gradient, |[weight, sum], slope| {
        let sum = sum * momentum + slope;
        let direction = if nesterov {
            slope + sum * momentum
        } else {
            sum
        };
        [weight - direction * rate, sum]
    });
}

pub(super) fn keras_momentum<T: Number>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let ([rate, momentum, ..], nesterov) = (settings.scalars, settings.option);
    each(state, gradient, |[weight, velocity], slope| {
        let advance = |velocity| velocity * momentum - slope * rate;
        let velocity = advance(velocity);
        [
            weight
                + if nesterov {
                    advance(velocity)
                } else {
                    velocity
                },
            velocity,
        ]
    });
}

pub(super) fn adam<T: Number>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [beta1_power, beta2_power, rate, beta1, beta2, epsilon] = settings.scalars;
    let rate = rate * (T::one() - beta2_power).sqrt() / (T::one() - beta1_power);
    let nesterov = settings.option;
    each(state, gradient, |[weight, mean, square], slope| {
        let (mean, square) = (
            blend(mean, slope, beta1),
            blend(square, slope * slope, beta2),
        );
        let direction = if nesterov {
            blend(mean, slope, beta1)
        } else {
            mean
        };
        [
            weight - direction * rate / (square.sqrt() + epsilon),
            mean,
            square,
        ]
    });
}

pub(super) fn amsgrad<T: Float>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [beta1_power, beta2_power, rate, beta1, beta2, epsilon] = settings.scalars;
    let rate = rate * (T::one() - beta2_power).sqrt() / (T::one() - beta1_power);
    each(state, gradient, |[weight, mean, square, most], slope| {
        let (mean, square) = (
            blend(mean, slope, beta1),
            blend(square, slope * slope, beta2),
        );
        let most = if most < square { square } else { most };
        [
            weight - mean * rate / (most.sqrt() + epsilon),
            mean,
            square,
            most,
        ]
    });
}

pub(super) fn adamax<T: Float>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [beta1_power, rate, beta1, beta2, epsilon, _] = settings.scalars;
    let rate = rate / (T::one() - beta1_power);
    each(state, gradient, |[weight, mean, most], slope| {
        let (mean, most) = (blend(mean, slope, beta1), most * beta2);
        let most = if most < slope.abs() {
            slope.abs()
        } else {
            most
        };
        [weight - rate * (mean / (most + epsilon)), mean, most]
    });
}

pub(super) fn adadelta<T: Number>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [rate, rho, epsilon, ..] = settings.scalars;
    each(state, gradient, |[weight, slopes, changes], slope| {
        let slopes = blend(slopes, slope * slope, rho);
        let change = (changes + epsilon).sqrt() / (slopes + epsilon).sqrt() * slope;
        [
            weight - change * rate,
            slopes,
            blend(changes, change * change, rho),
        ]
    });
}

/// The first version has no epsilon, which leaves it zero.
pub(super) fn adagrad<T: Number>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let ([rate, epsilon, ..], accumulates) = (settings.scalars, settings.option);
    each(state, gradient, |[weight, squares], slope| {
        let squares = if accumulates {
            squares + slope * slope
        } else {
            squares
        };
        [weight - slope * rate / (squares.sqrt() + epsilon), squares]
    });
}

pub(super) fn dual_averaging<T: Float>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [rate, l1, l2, steps, ..] = settings.scalars;
    each(state, gradient, |[_, sum, squares], slope| {
        let (sum, squares) = (sum + slope, squares + slope * slope);
        let pull = if l1 > T::zero() {
            shrink(sum, steps * l1)
        } else {
            sum
        };
        [
            -rate * pull / (l2 * steps * rate + squares.sqrt()),
            sum,
            squares,
        ]
    });
}

pub(super) fn rms_prop<T: Number>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [rate, rho, momentum, epsilon, ..] = settings.scalars;
    each(state, gradient, |[weight, square, velocity], slope| {
        let square = blend(square, slope * slope, rho);
        let velocity = velocity * momentum + slope * rate / (square + epsilon).sqrt();
        [weight - velocity, square, velocity]
    });
}

pub(super) fn centered_rms_prop<T: Number>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [rate, rho, momentum, epsilon, ..] = settings.scalars;
    each(
        state,
        gradient,
        |[weight, mean, square, velocity], slope| {
            let (mean, square) = (blend(mean, slope, rho), blend(square, slope * slope, rho));
            let velocity =
                velocity * momentum + slope * rate / (square - mean * mean + epsilon).sqrt();
            [weight - velocity, mean, square, velocity]
        },
    );
}

pub(super) fn check_ftrl(settings: &Settings<f64>, is_sparse: bool) -> Result<()> {
    if !is_sparse {
        return Ok(());
    }
    let [rate, l1, l2, shrinkage, power] = settings.of_ftrl();
    ensure!(
        rate > 0.0 || settings.option && rate == 0.0,
        "lr must be positive, but is {rate}"
    );
    ensure!(
        power <= 0.0,
        "lr_power must not be positive, but is {power}"
    );
    check_strengths(&[("l1", l1), ("l2", l2), ("l2_shrinkage", shrinkage)])
}

pub(super) fn ftrl<T: Float + Default>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [.., power] = settings.of_ftrl();
    if power + power == -T::one() {
        ftrl_with(settings, state, gradient, T::sqrt);
    } else {
        ftrl_with(settings, state, gradient, |squares| squares.powf(-power));
    }
}

#[inline(always)]
fn ftrl_with<T: Float + Default>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
    root: impl Fn(T) -> T,
) {
    let [rate, l1, l2, shrinkage, _] = settings.of_ftrl();
    // The option keeps the linear term multiplied by the rate, which may then be zero.
    let (scale, divisor) = if settings.option {
        (rate, T::one())
    } else {
        (T::one(), rate)
    };
    let (l1, l2, shrinkage) = (l1 * scale, (l2 + l2) * scale, shrinkage + shrinkage);
    each(state, gradient, |[weight, old_squares, linear], slope| {
        let squares = old_squares + slope * slope;
        let growth = (root(squares) - root(old_squares)) / divisor;
        let linear = linear + ((slope + shrinkage * weight) * scale - growth * weight);
        let weight = match linear.abs() > l1 {
            true => (l1 * sign(linear) - linear) / (root(squares) / divisor + l2),
            false => T::zero(),
        };
        [weight, squares, linear]
    });
}

pub(super) fn check_proximal(settings: &Settings<f64>, _: bool) -> Result<()> {
    let [rate, l1, l2, ..] = settings.scalars;
    ensure!(rate > 0.0, "lr must be positive, but is {rate}");
    check_strengths(&[("l1", l1), ("l2", l2)])
}

fn check_strengths(strengths: &[(&str, f64)]) -> Result<()> {
    for &(name, value) in strengths {
        ensure!(value >= 0.0, "{name} must not be negative, but is {value}");
    }
    Ok(())
}

/// A step down the slope, then the pull of both penalties.
#[inline(always)]
fn proximal<T: Float>(weight: T, slope: T, rate: T, [l1, l2]: [T; 2]) -> T {
    let moved = weight - slope * rate;
    let shrunk = if l1 > T::zero() {
        shrink(moved, rate * l1)
    } else {
        moved
    };
    shrunk / (T::one() + l2 * rate)
}

pub(super) fn proximal_descent<T: Float>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [rate, l1, l2, ..] = settings.scalars;
    each(state, gradient, |[weight], slope| {
        [proximal(weight, slope, rate, [l1, l2])]
    });
}

pub(super) fn proximal_adagrad<T: Float>(
    settings: &Settings<T>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let [rate, l1, l2, ..] = settings.scalars;
    each(state, gradient, |[weight, squares], slope| {
        let squares = squares + slope * slope;
        [
            proximal(weight, slope, rate / squares.sqrt(), [l1, l2]),
            squares,
        ]
    });
}

pub(super) fn add_sign<T: Float>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [rate, alpha, decay, beta, ..] = settings.scalars;
    each(state, gradient, |[weight, mean], slope| {
        let mean = blend(mean, slope, beta);
        [
            weight - rate * (alpha + decay * sign(slope) * sign(mean)) * slope,
            mean,
        ]
    });
}

pub(super) fn power_sign<T: Float>(settings: &Settings<T>, state: State<'_, T>, gradient: &[T]) {
    let [rate, log_base, decay, beta, ..] = settings.scalars;
    each(state, gradient, |[weight, mean], slope| {
        let mean = blend(mean, slope, beta);
        [
            weight - rate * (log_base * decay * sign(slope) * sign(mean)).exp() * slope,
            mean,
        ]
    });
}
