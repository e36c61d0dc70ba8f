//! Taking an optimiser's rule over whole variables or some of their rows, in any type.

use std::ops::Range;

use millrace_compute::{Rows, ThreadPool};
use millrace_tensor::{Complex32, Complex64, Element, bf16, f16};

use super::MOST_VARIABLES;
use super::rules::{Formula, Number, Rule, Settings, State};

/// How many elements of a narrow type are widened at a time.
const CHUNK: usize = 64;

/// A type that variables have.
pub(super) trait Stored: Element + Copy {
    /// The type that it is computed in.
    type Wide: Number;

    fn widen(self) -> Self::Wide;

    fn narrow(wide: Self::Wide) -> Self;

    fn rule(formula: &Formula) -> Option<Rule<Self::Wide>>;

    /// Runs the rule on slices that are as long as the gradient, or empty if it does not use them.
    fn apply(
        rule: Rule<Self::Wide>,
        settings: &Settings<Self::Wide>,
        mut state: State<'_, Self>,
        gradient: &[Self],
    ) {
        let widen = |wide: &mut [Self::Wide; CHUNK], narrow: &[Self]| {
            (wide.iter_mut().zip(narrow)).for_each(|(wide, narrow)| *wide = narrow.widen());
        };
        let mut slopes = [Self::Wide::default(); CHUNK];
        let mut values = [slopes; MOST_VARIABLES];
        for (start, chunk) in (0..).step_by(CHUNK).zip(gradient.chunks(CHUNK)) {
            let part = part_of(&mut state, start..start + chunk.len());
            widen(&mut slopes, chunk);
            (values.iter_mut().zip(&part)).for_each(|(wide, narrow)| widen(wide, narrow));
            let wide = values.each_mut().map(|wide| &mut wide[..]);
            rule(settings, wide, &slopes[..chunk.len()]);
            for (narrow, wide) in part.into_iter().zip(&values) {
                (narrow.iter_mut().zip(wide)).for_each(|(to, &from)| *to = Self::narrow(from));
            }
        }
    }
}

macro_rules! stored {
    ($type:ty, $rule:ident) => {
        impl Stored for $type {
            type Wide = Self;

            fn widen(self) -> Self {
                self
            }

            fn narrow(wide: Self) -> Self {
                wide
            }

            fn rule(formula: &Formula) -> Option<Rule<Self>> {
                formula.$rule.into()
            }

            fn apply(
                rule: Rule<Self>,
                settings: &Settings<Self>,
                state: State<'_, Self>,
                gradient: &[Self],
            ) {
                rule(settings, state, gradient);
            }
        }
    };
    ($type:ty as $wide:ty, $widen:expr, $narrow:expr) => {
        impl Stored for $type {
            type Wide = $wide;

            fn widen(self) -> $wide {
                $widen(self)
            }

            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }

            fn rule(formula: &Formula) -> Option<Rule<$wide>> {
                <$wide>::rule(formula)
            }
        }
    };
}

stored!(f32, single);
stored!(f64, double);
stored!(Complex64, complex);
stored!(f16 as f32, f16::to_f32, f16::from_f32);
stored!(bf16 as f32, bf16::to_f32, bf16::from_f32);
stored!(
    Complex32 as Complex64,
    |z: Complex32| Complex64::new(z.re.into(), z.im.into()),
    |z: Complex64| Complex32::new(z.re as f32, z.im as f32)
);

fn part_of<'a, T>(state: &'a mut State<'_, T>, range: Range<usize>) -> State<'a, T> {
    (state.each_mut()).map(|values| values.get_mut(range.clone()).unwrap_or_default())
}

pub(super) fn dense<T: Stored>(
    pool: &ThreadPool,
    rule: Rule<T::Wide>,
    settings: &Settings<T::Wide>,
    state: State<'_, T>,
    gradient: &[T],
) {
    let cost = state.iter().filter(|values| !values.is_empty()).count();
    let [a, b, c, d] = state.map(|values| {
        let width = usize::from(!values.is_empty());
        Rows::new(values, width)
    });
    pool.split(
        gradient.len(),
        cost,
        ((a, b), (c, d)),
        |range, ((a, b), (c, d))| T::apply(rule, settings, [a, b, c, d], &gradient[range]),
    );
}

/// A row that is named twice takes two steps, in order.
pub(super) fn sparse<T: Stored>(
    rule: Rule<T::Wide>,
    settings: &Settings<T::Wide>,
    mut state: State<'_, T>,
    gradient: &[T],
    starts: &[usize],
) {
    if gradient.is_empty() {
        return;
    }
    let width = gradient.len() / starts.len();
    for (&start, slopes) in starts.iter().zip(gradient.chunks_exact(width)) {
        T::apply(
            rule,
            settings,
            part_of(&mut state, start..start + width),
            slopes,
        );
    }
}
