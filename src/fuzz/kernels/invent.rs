//! Valid calls of the ops that no scenario has, found by trial from their signatures.

use millrace_graph::{
    ArgSignature, ArgType, AttrKind, AttrSignature, AttrValue, Attrs, FunctionRef,
};
use millrace_kernels::registry;
use millrace_tensor::{DType, PartialShape, Result, Tensor};

use crate::case::{Call, Case, FOLDER, Input};
use crate::mutate::allowed_types;
use crate::values::{self, Number};
use crate::{Choices, Seeds, Use};

/// The search ends with so many valid cases, or with one and after so many guesses.
const ENOUGH: (usize, usize) = (3, 30);
/// How many ops of a like name lend their cases.
const RELATIVES: usize = 4;

/// A few cases that succeed, or failing that those that were refused.
pub(crate) fn invent(seeds: &Seeds, op: &str) -> Vec<Case> {
    let is_near = |other: &&str| {
        other.get(..3) == op.get(..3) || other.contains(&op[op.len() / 2..]) || op.contains(other)
    };
    let mut relatives = Vec::from_iter(seeds.recorded_ops().filter(is_near));
    relatives.sort_by_cached_key(|other| std::cmp::Reverse(likeness(op, other)));
    relatives.truncate(RELATIVES);
    let (mut valid, mut refused) = (Vec::new(), Vec::new());
    for attempt in 0..seeds.guesses {
        let choices = &mut Choices::seeded(&format!("{op} {attempt}"));
        let relative = choices.any(&relatives).filter(|_| attempt % 2 == 1);
        let model = relative.and_then(|relative| seeds.recorded_case(relative, false, choices));
        let Ok(case) = guess(op, model, choices) else {
            continue;
        };
        let has_refs = |call: &Call| call.signature.outputs.iter().any(|arg| arg.is_ref);
        let way = if case.calls.iter().any(has_refs) {
            Use::Graph
        } else {
            Use::Eager
        };
        match case.run(way, choices) {
            Ok(()) => valid.push(case),
            Err(_) => refused.push(case),
        }
        if valid.len() == ENOUGH.0 || (!valid.is_empty() && attempt > ENOUGH.1) {
            break;
        }
    }
    if valid.is_empty() { refused } else { valid }
}

/// The runs of three letters that two names share, less a little for the others.
fn likeness(a: &str, b: &str) -> isize {
    let shared = (3..=a.len()).filter(|&end| b.contains(&a[end - 3..end]));
    4 * shared.count() as isize - b.len() as isize
}

/// A call of `op`, in the place of the one in `model` and with as much of it as fits.
fn guess(op: &str, model: Option<Case>, choices: &mut Choices) -> Result<Case> {
    let signature = registry().ops().signature(op)?;
    let mut case = model.unwrap_or_default();
    let mut later = case.calls.split_off(case.target).into_iter();
    let model = later.next();
    let first_free = case.calls.len();
    let mut guesser = Guesser {
        op,
        rank: choices.below(6),
        size: choices.of([1, 2]),
        choices,
    };
    let mut attrs = Attrs::default();
    for attr in &signature.attrs {
        let lent = model.as_ref().and_then(|call| call.attrs.get(&attr.name));
        let known = lent
            .filter(|value| attr.check(value).is_ok())
            .or(attr.default.as_ref());
        let value = match known.filter(|_| !guesser.choices.one_in(12)) {
            Some(value) => value.clone(),
            None => guesser.attr(attr)?,
        };
        attrs = attrs.with(&attr.name, value);
    }
    let mut types = signature.input_types(&attrs)?.dtypes().to_vec().into_iter();
    let mut inputs = Vec::new();
    for arg in &signature.inputs {
        let wanted = types.by_ref().take(arg.tensor_count(&attrs)?).enumerate();
        let each = wanted.map(|(index, dtype)| {
            match model
                .as_ref()
                .and_then(|call| guesser.borrow(call, arg, index, dtype))
            {
                Some(input) => Ok(input),
                None => guesser.input(&mut case, arg, dtype),
            }
        });
        inputs.push(each.collect::<Result<_>>()?);
    }
    case.target = case.calls.len();
    case.calls.push(Call {
        signature,
        attrs,
        inputs,
    });
    // The calls that follow name earlier ones by number.
    if case.target == first_free {
        case.calls.extend(later);
    }
    Ok(case)
}

struct Guesser<'a> {
    op: &'a str,
    /// What most of one guess's tensors have in common.
    rank: usize,
    size: usize,
    choices: &'a mut Choices,
}

impl Guesser<'_> {
    fn attr(&mut self, attr: &AttrSignature) -> Result<AttrValue> {
        let (least, is_list) = (attr.minimum.unwrap_or(0).max(1), attr.r#type.is_list);
        let len = least as usize;
        let shape = PartialShape::new(vec![Some(self.size); self.rank]);
        fn repeated<T: Clone>(item: T, len: usize, is_list: bool) -> AttrValue
        where
            AttrValue: From<T> + From<Vec<T>>,
        {
            if is_list {
                vec![item; len].into()
            } else {
                item.into()
            }
        }
        Ok(match attr.r#type.kind {
            AttrKind::Int if is_list => vec![1; len.max(self.rank)].into(),
            AttrKind::Int => self
                .choices
                .of([least, least, least + 1, attr.minimum.unwrap_or(0)])
                .into(),
            AttrKind::Float => repeated(self.choices.of([0.5f32, 1.0]), len, is_list),
            AttrKind::Bool => repeated(self.choices.one_in(2), len, is_list),
            AttrKind::String => {
                let allowed = match &attr.allowed {
                    Some(AttrValue::Strings(allowed)) => self.choices.any(allowed),
                    _ => None,
                };
                repeated(allowed.unwrap_or("a".into()), len, is_list)
            }
            AttrKind::DType => {
                let allowed = allowed_types(self.op, &attr.name);
                let usual = [DType::F32, DType::I64, DType::I32]
                    .into_iter()
                    .find(|it| allowed.contains(it));
                let any = self.choices.any(&allowed);
                let dtype = self.choices.of([usual, usual, usual, any]).or(any);
                repeated(dtype.unwrap_or(DType::F32), len, is_list)
            }
            AttrKind::Shape => repeated(shape, len, is_list),
            AttrKind::Tensor => repeated(self.tensor(DType::F32)?, len, is_list),
            AttrKind::Function => repeated(FunctionRef::new("absent"), len, is_list),
        })
    }

    /// The model's input of the same name, or else sometimes another that could serve.
    fn borrow(
        &mut self,
        model: &Call,
        arg: &ArgSignature,
        index: usize,
        dtype: DType,
    ) -> Option<Input> {
        let all = Vec::from_iter(model.signature.inputs.iter().zip(&model.inputs));
        let named = all
            .iter()
            .find(|(other, _)| other.name == arg.name)
            .copied();
        let is_handle = matches!(dtype, DType::Resource | DType::Variant);
        let (other, inputs) = match named {
            Some(named) => named,
            None if is_handle => *all.first()?,
            None => self.choices.any(&all).filter(|_| self.choices.one_in(2))?,
        };
        match inputs.get(index)? {
            Input::Value(value) if !arg.is_ref && !is_handle => {
                values::converted(value, dtype).ok().map(Input::Value)
            }
            handle @ Input::Output(..)
                if arg.is_ref == other.is_ref && (is_handle || arg.is_ref) =>
            {
                Some(handle.clone())
            }
            _ => None,
        }
    }

    /// A value, or a variable that calls added to `case` make and assign.
    fn input(&mut self, case: &mut Case, arg: &ArgSignature, dtype: DType) -> Result<Input> {
        let (make, assign, type_attr, dtype) = match (&arg.dtype, dtype) {
            _ if arg.is_ref => ("VariableV2", "Assign", "T", dtype),
            (ArgType::Fixed(DType::Resource), _) => {
                ("VarHandleOp", "AssignVariableOp", "dtype", DType::F32)
            }
            _ => return self.tensor(dtype).map(Input::Value),
        };
        let value = values::resized(&self.tensor(dtype)?, &vec![self.size; self.rank])?;
        let variable = Input::Output(case.calls.len(), 0);
        let attrs = (Attrs::default().with("dtype", dtype))
            .with("shape", PartialShape::from(value.shape()))
            .with("shared_name", format!("variable{}", case.calls.len()));
        let inputs = vec![vec![variable.clone()], vec![Input::Value(value)]];
        for (op, attrs, inputs) in [
            (make, attrs, Vec::new()),
            (assign, Attrs::default().with(type_attr, dtype), inputs),
        ] {
            let signature = registry().ops().signature(op)?;
            case.calls.push(Call {
                attrs: signature.complete_attrs(&attrs)?,
                signature,
                inputs,
            });
        }
        Ok(variable)
    }

    fn tensor(&mut self, dtype: DType) -> Result<Tensor> {
        if dtype == DType::String && self.choices.one_in(3) {
            return Tensor::string(format!("{FOLDER}/file"));
        }
        let (rank, size) = (self.rank, self.size);
        let (dims, number) = match dtype {
            DType::I32 | DType::I64 => (
                self.choices.of([
                    vec![],
                    vec![],
                    vec![size],
                    vec![rank],
                    vec![2],
                    vec![size, rank],
                    vec![size; rank],
                ]),
                self.choices.of([0, 1, size]),
            ),
            _ => (
                self.choices.of([
                    vec![size; rank],
                    vec![size; rank],
                    vec![size; rank],
                    vec![],
                    vec![size],
                ]),
                1,
            ),
        };
        let scalar = values::converted(&Tensor::scalar(number as i64)?, dtype)?;
        let mut tensor = values::resized(&scalar, &dims)?;
        if values::is_real(dtype) && !tensor.is_empty() {
            values::set(
                &mut tensor,
                0,
                Number::Real(self.choices.of([0.5, 2.0, -1.0])),
            )?;
        }
        Ok(tensor)
    }
}
