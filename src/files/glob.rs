//! The files that match a shell pattern.

use millrace_tensor::{Code, Error, Result};

use crate::{exists, join, list};

/// Finds what [`crate::matching`] asks for by listing folders.
pub fn matching(pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
    let is_special = |byte: &u8| b"*?[\\".contains(byte);
    let Some(first_special) = pattern.iter().position(is_special) else {
        let exists = exists(pattern).or_else(pass_over)?;
        return Ok(exists.then(|| pattern.to_vec()).into_iter().collect());
    };
    let (root, rest) = match pattern[..first_special]
        .iter()
        .rposition(|&byte| byte == b'/')
    {
        Some(slash) => pattern.split_at(slash + 1),
        None => (&b"."[..], pattern),
    };
    let mut found = vec![root.to_vec()];
    for part in rest.split(|&byte| byte == b'/').filter(|p| !p.is_empty()) {
        let mut inside = Vec::new();
        for folder in found {
            let children = list(&folder).or_else(pass_over)?;
            let children = children.iter().filter(|child| matches(part, child));
            inside.extend(children.map(|child| join(&folder, child)));
        }
        found = inside;
    }
    Ok(found)
}

/// What is absent, closed to us or no folder has no matches. A store that fails is another matter.
fn pass_over<T: Default>(error: Error) -> Result<T> {
    match error.code() {
        Code::NotFound | Code::FailedPrecondition | Code::PermissionDenied => Ok(T::default()),
        _ => Err(error),
    }
}

/// Only the last star is ever tried again, so the time is at most the product of the lengths.
fn matches(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut after_star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, after_star) = (rest, Some((rest, name)));
        } else if let [byte, others @ ..] = name {
            (pattern, name) = match (match_one(pattern, *byte), &mut after_star) {
                (Some(rest), _) => (rest, others),
                (None, Some((rest, start))) => {
                    *start = &start[1..];
                    (*rest, *start)
                }
                (None, None) => return false,
            };
        } else {
            return pattern.is_empty();
        }
    }
}

/// What follows the first item of `pattern`, if that item accepts `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (accepts, rest) = match pattern {
        [b'?', rest @ ..] => (true, rest),
        [b'[', rest @ ..] => in_class(rest, byte).unwrap_or((byte == b'[', rest)),
        _ => literal(pattern).map(|(literal, rest)| (literal == byte, rest))?,
    };
    accepts.then_some(rest)
}

/// Whether a class holds `byte`, and what follows the class; `None` if it is not closed.
fn in_class(class: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let is_negated = matches!(class, [b'!' | b'^', ..]);
    let (mut rest, mut is_member) = (&class[is_negated.into()..], false);
    loop {
        let low;
        (low, rest) = literal(rest)?;
        let mut high = low;
        if matches!(rest, [b'-', next, ..] if *next != b']') {
            (high, rest) = literal(&rest[1..])?;
        }
        is_member |= (low..=high).contains(&byte);
        if let [b']', rest @ ..] = rest {
            return Some((is_member != is_negated, rest));
        }
    }
}

fn literal(pattern: &[u8]) -> Option<(u8, &[u8])> {
    let (&byte, rest) = pattern
        .strip_prefix(b"\\")
        .unwrap_or(pattern)
        .split_first()?;
    Some((byte, rest))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn matches_as_the_shell_does() {
        for (pattern, name, expected) in [
            ("*", "", true),
            ("a*b*c", "abxbbc", true),
            ("a*b*c", "abxbbcd", false),
            ("?", "", false),
            ("[a-c][!0-9][^x]", "bzy", true),
            ("[a-c]", "-", false),
            ("[]a-]*", "-]", true),
            ("[ab", "[ab", true),
            ("\\*", "*", true),
            ("\\*", "a", false),
            ("a\\", "a\\", false),
        ] {
            let got = matches(pattern.as_bytes(), name.as_bytes());
            assert_eq!(got, expected, "{pattern} on {name}");
        }
    }
}
