//! Small changes to an input. Most inputs are protocol buffers, where a change of length must also
//! change every enclosing length, or it gets no further than the decoder.

use prost::encoding::{decode_varint, encode_varint};

use crate::Random;

/// The numbers at which sizes and indices go wrong.
const EDGES: &[i64] = &[
    0,
    1,
    2,
    3,
    -1,
    -2,
    127,
    255,
    256,
    65_535,
    1 << 20,
    i32::MAX as i64,
    i32::MIN as i64,
    1 << 32,
    1 << 62,
    i64::MAX,
    i64::MIN,
];

/// The most bytes before its message with which an input picks a variant of its target.
const LONGEST_HEADER: usize = 2;

const DEEPEST: usize = 24;

/// Makes one change to `input`.
pub fn mutate(input: &mut Vec<u8>, random: &mut Random) {
    let message = (0..=LONGEST_HEADER).find_map(|at| Some((at, fields(input.get(at..)?)?)));
    match message.filter(|_| random.below(8) > 0) {
        Some((header, fields)) => {
            let mut leaves = Vec::new();
            collect(&fields, 0, &mut leaves);
            let changed = change_message(fields, 0, &leaves, random);
            input.splice(header.., changed);
        }
        None => change_bytes(input, random),
    }
}

/// A field's key, and its value without any length.
#[derive(Clone, Copy)]
struct Field<'a> {
    key: u64,
    value: &'a [u8],
}

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

impl<'a> Field<'a> {
    fn kind(self) -> u64 {
        self.key % 8
    }

    fn message(self, depth: usize) -> Option<Vec<Field<'a>>> {
        (self.kind() == DELIMITED && depth < DEEPEST).then(|| fields(self.value))?
    }

    fn write(self, message: &mut Vec<u8>) {
        encode_varint(self.key, message);
        if self.kind() == DELIMITED {
            encode_varint(self.value.len() as u64, message);
        }
        message.extend_from_slice(self.value);
    }
}

/// The fields of what looks like a message that is not empty.
fn fields(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok().filter(|&key| key >= 8)?;
        let len = match key % 8 {
            VARINT => bytes.iter().position(|&byte| byte < 0x80)? + 1,
            DELIMITED => decode_varint(&mut bytes).ok()? as usize,
            1 => 8,
            5 => 4,
            _ => return None,
        };
        let value = bytes.split_off(..len)?;
        fields.push(Field { key, value });
    }
    (!fields.is_empty()).then_some(fields)
}

/// Gathers the fields at every depth, with that depth.
fn collect<'a>(fields: &[Field<'a>], depth: usize, all: &mut Vec<(usize, Field<'a>)>) {
    for &field in fields {
        all.push((depth, field));
        if let Some(inner) = field.message(depth) {
            collect(&inner, depth + 1, all);
        }
    }
}

fn change_message(
    mut fields: Vec<Field<'_>>,
    depth: usize,
    all: &[(usize, Field<'_>)],
    random: &mut Random,
) -> Vec<u8> {
    // The longer of two, since most of a message is in a few of its fields.
    let candidates = [(); 2].map(|()| random.below(fields.len()));
    let longer = candidates.iter().max_by_key(|&&at| fields[at].value.len());
    let index = *longer.filter(|_| depth < 2).unwrap_or(&candidates[0]);
    let field = fields.remove(index);
    let (mut value, mut copies) = (field.value.to_vec(), 1);
    match (field.message(depth), random.below(10)) {
        (Some(inner), 0..=9) if random.below(6) > 0 => {
            value = change_message(inner, depth + 1, all, random);
        }
        (_, 0) => copies = 0,
        (_, 1) => copies = 2,
        _ if field.kind() == VARINT => {
            let old = decode_varint(&mut &value[..]).unwrap_or(0) as i64;
            value.clear();
            encode_varint(other_number(old, random) as u64, &mut value);
        }
        // Such as another node's name, op or attribute.
        (_, 2..=5) => {
            let is_like =
                |(its, other): &&(usize, Field<'_>)| *its == depth && other.key == field.key;
            let like: Vec<_> = all.iter().filter(is_like).collect();
            value = random.pick(&like).1.value.to_vec();
        }
        _ if field.kind() == DELIMITED => change_bytes(&mut value, random),
        _ => {
            let at = random.below(value.len());
            value[at] = random.number() as u8;
        }
    }
    let (key, value) = (field.key, &value[..]);
    let (before, after) = fields.split_at(index);
    let changed = [Field { key, value }; 2];
    let mut message = Vec::new();
    (before.iter().chain(&changed[..copies]).chain(after))
        .for_each(|field| field.write(&mut message));
    message
}

fn other_number(old: i64, random: &mut Random) -> i64 {
    match random.below(4) {
        0 => old.wrapping_add(*random.pick(&[-1, 1])),
        1 => random.below(24) as i64,
        _ => *random.pick(EDGES),
    }
}

fn change_bytes(bytes: &mut Vec<u8>, random: &mut Random) {
    let at = random.below(bytes.len());
    let span = at..bytes.len().min(at + 1 + random.below(16));
    let edge = *random.pick(EDGES);
    let mut overwrite = |width: usize, new: &[u8]| {
        let place = bytes.iter_mut().skip(at - at % width);
        place.zip(new).for_each(|(byte, new)| *byte = *new);
    };
    match random.below(12) {
        0 => overwrite(1, &[random.number() as u8]),
        1 => overwrite(8, &edge.to_le_bytes()),
        2 => overwrite(4, &(edge as i32).to_le_bytes()),
        3 => overwrite(1, &(edge as i32).to_be_bytes()),
        4 => overwrite(1, &(edge as i16).to_be_bytes()),
        5 => bytes.truncate(at),
        6 => _ = bytes.drain(span),
        7 => {
            let repeated = bytes[span].repeat(*random.pick(&[1, 1, 2, 300]));
            bytes.splice(at..at, repeated);
        }
        8 => _ = bytes.splice(at..span.end.min(at + 1), edge.to_string().bytes()),
        9 => {
            let mut varint = Vec::new();
            encode_varint(edge as u64, &mut varint);
            bytes.splice(at..span.end.min(at + 1), varint);
        }
        _ => (bytes.get_mut(at).into_iter()).for_each(|byte| *byte ^= 1 << random.below(8)),
    }
}
