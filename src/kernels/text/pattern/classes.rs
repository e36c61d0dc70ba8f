//! The sets of characters that have names in RE2. All but the Unicode ones are ASCII.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use unicode_script::Script;

const CATEGORIES: &str = "Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";

/// The characters from `first` to `last`. Surrogates never occur in text, so they are left out.
pub(super) fn range(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)))
}

/// From pairs of a first and a last character.
fn ascii(bounds: &[u8]) -> ClassUnicode {
    let (pairs, _) = bounds.as_chunks();
    let range = |&[first, last]: &[u8; 2]| ClassUnicodeRange::new(first.into(), last.into());
    ClassUnicode::new(pairs.iter().map(range))
}

/// `\d`, `\s` or `\w`.
pub(super) fn perl(letter: char) -> Option<ClassUnicode> {
    match letter {
        'd' => posix("digit"),
        's' => Some(ascii(b"\t\n\x0c\r  ")),
        'w' => posix("word"),
        _ => None,
    }
}

/// `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    Some(ascii(match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7f",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1f\x7f\x7f",
        "digit" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    }))
}

/// `\p{name}`: a general category or a script, spelt exactly.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    let pattern = match name {
        "Any" => return Some(range(0, char::MAX.into())),
        "Cs" => return Some(ClassUnicode::empty()),
        // RE2 does not count unassigned code points.
        "C" => r"[\p{Cc}\p{Cf}\p{Co}]".to_owned(),
        _ if CATEGORIES.split(' ').any(|known| known == name) => format!(r"\p{{gc={name}}}"),
        _ => format!(r"\p{{sc={}}}", Script::from_full_name(name)?.full_name()),
    };
    match regex_syntax::parse(&pattern).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        // A class of one character comes back as that character.
        HirKind::Literal(literal) => {
            let only = str::from_utf8(&literal.0).ok()?.chars().next()?.into();
            Some(range(only, only))
        }
        _ => None,
    }
}
