//! Reads an equation, and matches its labels with the axes of the operands.

use millrace_tensor::{Dim, PartialShape, Result, bail, ensure, error};
use smallvec::SmallVec;

/// What an axis is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
    Named(char),
    /// An axis that an ellipsis stands for, counted from the last such axis. It broadcasts.
    Unnamed(usize),
}

pub(crate) type Labels = SmallVec<[Label; 8]>;

/// The text for one tensor.
struct Subscripts {
    named: Labels,
    /// How many labels come before the ellipsis, if there is one.
    ellipsis: Option<usize>,
}

impl Subscripts {
    fn parse(text: &str) -> Result<Self> {
        let (before, after) = text.split_once("...").unwrap_or((text, ""));
        let named: Labels = (before.chars().chain(after.chars()).map(Label::Named)).collect();
        ensure!(
            !named.contains(&Label::Named('.')),
            "the subscripts '{text}' may have one ellipsis and no other period"
        );
        Ok(Self {
            named,
            ellipsis: (before.len() < text.len()).then(|| before.chars().count()),
        })
    }

    fn expand(&self, unnamed: usize) -> Labels {
        let mut labels = self.named.clone();
        labels.insert_many(
            self.ellipsis.unwrap_or(0),
            (0..unnamed).rev().map(Label::Unnamed),
        );
        labels
    }
}

pub(crate) struct Equation {
    inputs: Vec<Subscripts>,
    output: Subscripts,
}

impl Equation {
    /// The equation for so many operands.
    pub(crate) fn parse(text: &str, operands: usize) -> Result<Self> {
        let [inputs, output] = text.split("->").collect::<Vec<_>>()[..] else {
            bail!(
                InvalidArgument,
                "Expecting exactly one '->' in einsum equation: {text}"
            );
        };
        let inputs = (inputs.split(',').map(Subscripts::parse)).collect::<Result<Vec<_>>>()?;
        let count = inputs.len();
        ensure!(
            count <= 2,
            "Expecting 1 or 2 input subscripts in equation '{text}' but got: {count}"
        );
        ensure!(
            count == operands,
            "Expected {count} inputs but got: {operands}"
        );
        let output = Subscripts::parse(output)?;
        Ok(Self { inputs, output })
    }

    /// Labels every axis and checks the sizes; `None` if that takes a rank which is not known.
    pub(crate) fn bind(&self, shapes: &[&PartialShape]) -> Result<Option<Axes>> {
        let mut axes = Axes::default();
        let mut most_unnamed = 0;
        for (input, (subscripts, &shape)) in self.inputs.iter().zip(shapes).enumerate() {
            let named = subscripts.named.len();
            let rank = match (shape.rank(), subscripts.ellipsis) {
                (None, Some(_)) => return Ok(None),
                (rank, _) => rank.unwrap_or(named),
            };
            let or_more = subscripts.ellipsis.map_or("", |_| " or more");
            ensure!(
                rank == named || rank > named && subscripts.ellipsis.is_some(),
                "Expected input {input} to have rank {named}{or_more} but got: {rank}"
            );
            most_unnamed = most_unnamed.max(rank - named);
            let labels = subscripts.expand(rank - named);
            for (axis, &label) in labels.iter().enumerate() {
                let size = shape.dim(axis);
                axes.learn(label, size).map_err(|expected| match label {
                    Label::Named(_) => error!(
                        InvalidArgument,
                        "Expected dimension {expected} at axis {axis} of the input shaped {shape} \
                         but got dimension {}",
                        size.unwrap_or_default()
                    ),
                    Label::Unnamed(_) => error!(
                        InvalidArgument,
                        "Invalid broadcasting dimensions: {} vs. {shape}", shapes[0]
                    ),
                })?;
            }
            axes.inputs.push(labels);
        }
        ensure!(
            most_unnamed == 0 || self.output.ellipsis.is_some(),
            "the output's subscripts need an ellipsis for the {most_unnamed} unnamed axes of the inputs"
        );
        axes.output = self.output.expand(most_unnamed);
        for label in &axes.output {
            if let Label::Named(name) = label {
                let is_known = axes.inputs.iter().any(|input| input.contains(label));
                ensure!(is_known, "the output's label '{name}' is in no input");
            }
        }
        Ok(Some(axes))
    }
}

/// The label of each axis, and the size of each label.
#[derive(Default)]
pub(crate) struct Axes {
    pub(crate) inputs: SmallVec<[Labels; 2]>,
    pub(crate) output: Labels,
    sizes: SmallVec<[(Label, Dim); 8]>,
}

impl Axes {
    /// Records a size, or gives the earlier one that contradicts it.
    fn learn(&mut self, label: Label, size: Dim) -> Result<(), usize> {
        let Some((_, known)) = self.sizes.iter_mut().find(|entry| entry.0 == label) else {
            self.sizes.push((label, size));
            return Ok(());
        };
        *known = match (label, *known, size) {
            (Label::Unnamed(_), Some(1), other) | (Label::Unnamed(_), other, Some(1)) => other,
            (_, Some(known), Some(size)) if known != size => return Err(known),
            (_, known, size) => known.or(size),
        };
        Ok(())
    }

    /// A label's size, after broadcasting.
    pub(crate) fn size(&self, label: Label) -> Dim {
        self.sizes.iter().find(|entry| entry.0 == label)?.1
    }

    /// The size of one axis that stands for all of `labels`.
    pub(crate) fn merged_size(&self, labels: &[Label]) -> Dim {
        (labels.iter()).try_fold(1usize, |size, &label| size.checked_mul(self.size(label)?))
    }

    pub(crate) fn output_shape(&self) -> PartialShape {
        PartialShape::new(self.output.iter().map(|&label| self.size(label)))
    }

    /// The parts that the labels play when input `left` is multiplied by the other, if any.
    pub(crate) fn roles(&self, left: usize) -> Roles {
        let (output, none) = (&self.output, Labels::new());
        let (left, right) = (
            &self.inputs[left],
            self.inputs.get(1 - left).unwrap_or(&none),
        );
        Roles {
            batch: distinct(output, |l| left.contains(l) && right.contains(l)),
            rows: distinct(left, |l| output.contains(l) && !right.contains(l)),
            depth: distinct(right, |l| left.contains(l) && !output.contains(l)),
            columns: distinct(right, |l| output.contains(l) && !left.contains(l)),
        }
    }
}

/// An equation as a batch of matrix products. A label that has no role is summed out beforehand.
/// The right operand, which may hold weights, keeps the order of its labels within each role.
pub(crate) struct Roles {
    pub(crate) batch: Labels,
    pub(crate) rows: Labels,
    pub(crate) depth: Labels,
    pub(crate) columns: Labels,
}

/// The first occurrence of each label that is wanted.
pub(super) fn distinct(labels: &[Label], is_wanted: impl Fn(&Label) -> bool) -> Labels {
    let mut found = Labels::new();
    for label in labels {
        if is_wanted(label) && !found.contains(label) {
            found.push(*label);
        }
    }
    found
}
