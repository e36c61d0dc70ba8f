//! Reads RE2's syntax into a tree.
//!
//! The `regex` crate's own parser reads much of it differently: `\w` and `\b` are Unicode, `\<` is
//! a word border, `[` and `&&` in a class are operators, and a stray `{` is an error.

use millrace_tensor::{Result, bail, ensure, error};
use regex_syntax::hir::{Capture, Class, ClassUnicode, Dot, Hir, Look, Repetition};

use super::classes;

/// How deep groups may nest. Compiling takes native stack for each level.
const DEEPEST: usize = 32;
/// The most copies that counted repetitions, nested ones together, may ask for.
const MOST_COPIES: u32 = 1000;
/// The longest pattern in bytes, and the most ranges in all its classes.
const LARGEST: usize = 1 << 20;

/// A pattern's tree, and the number of its capturing groups.
pub(super) fn parse(pattern: &[u8]) -> Result<(Hir, usize)> {
    ensure!(pattern.len() <= LARGEST, "it has over {LARGEST} bytes");
    let mut parser = Parser {
        rest: str::from_utf8(pattern).map_err(|_| error!(InvalidArgument, "it is not UTF-8"))?,
        ..Parser::default()
    };
    while let Some(next) = parser.next() {
        parser.read(next)?;
    }
    ensure!(parser.outer.is_empty(), "a ) is missing");
    Ok((parser.group.finish().tree, parser.captures as usize))
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multi_line: bool,
    dot_takes_newline: bool,
    is_lazy: bool,
}

struct Item {
    tree: Hir,
    /// The most copies that its counted repetitions make of anything.
    copies: u32,
    is_repetition: bool,
}

/// A group that is still open, or the whole pattern.
#[derive(Default)]
struct Group {
    flags: Flags,
    capture: Option<u32>,
    alternatives: Vec<Hir>,
    items: Vec<Item>,
    copies: u32,
}

impl Group {
    fn end_alternative(&mut self) {
        self.copies = (self.items.iter()).fold(self.copies, |most, item| most.max(item.copies));
        let trees = self.items.drain(..).map(|item| item.tree).collect();
        self.alternatives.push(Hir::concat(trees));
    }

    fn finish(mut self) -> Item {
        self.end_alternative();
        let mut tree = Hir::alternation(self.alternatives);
        if let Some(index) = self.capture {
            let (name, sub) = (None, Box::new(tree));
            tree = Hir::capture(Capture { index, name, sub });
        }
        Item {
            tree,
            copies: self.copies.max(1),
            is_repetition: false,
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    group: Group,
    outer: Vec<Group>,
    captures: u32,
    ranges: usize,
}

/// Moving through the text.
impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        rest.map(|rest| self.rest = rest).is_some()
    }

    /// The text before `end`, if that comes.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }
}

/// Groups and operators.
impl Parser<'_> {
    fn read(&mut self, next: char) -> Result<()> {
        let flags = self.group.flags;
        match next {
            '(' => self.open()?,
            ')' => {
                let Some(outer) = self.outer.pop() else {
                    bail!(InvalidArgument, "a ) closes no group");
                };
                let item = std::mem::replace(&mut self.group, outer).finish();
                self.group.items.push(item);
            }
            '|' => self.group.end_alternative(),
            '^' if flags.multi_line => self.push(Hir::look(Look::StartLF)),
            '^' => self.push(Hir::look(Look::Start)),
            '$' if flags.multi_line => self.push(Hir::look(Look::EndLF)),
            '$' => self.push(Hir::look(Look::End)),
            '.' if flags.dot_takes_newline => self.push(Hir::dot(Dot::AnyChar)),
            '.' => self.push(Hir::dot(Dot::AnyCharExceptLF)),
            '*' => self.repeat(0, None)?,
            '+' => self.repeat(1, None)?,
            '?' => self.repeat(0, Some(1))?,
            '{' => match self.counts() {
                Some((min, max)) => self.repeat(min, max)?,
                None => self.literal(next.into())?,
            },
            '[' => self.bracket()?,
            '\\' => self.escape()?,
            _ => self.literal(next.into())?,
        }
        Ok(())
    }

    fn push(&mut self, tree: Hir) {
        self.group.items.push(Item {
            tree,
            copies: 1,
            is_repetition: false,
        });
    }

    fn open(&mut self) -> Result<()> {
        let is_look_behind = self.rest.starts_with("?<=") || self.rest.starts_with("?<!");
        let mut inner = Group {
            flags: self.group.flags,
            ..Group::default()
        };
        let is_named = !is_look_behind && (self.skip("?P<") || self.skip("?<"));
        if is_named {
            let is_word = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
            ensure!(
                (self.until(">")).is_some_and(|name| !name.is_empty() && is_word(name)),
                "a group's name is not a word"
            );
        }
        if is_named || !self.skip("?") {
            self.captures += 1;
            inner.capture = Some(self.captures);
        } else if !self.flags(&mut inner.flags)? {
            self.group.flags = inner.flags;
            return Ok(());
        }
        ensure!(
            self.outer.len() < DEEPEST,
            "its groups nest deeper than {DEEPEST} levels"
        );
        self.outer.push(std::mem::replace(&mut self.group, inner));
        Ok(())
    }

    /// Reads the flags after `(?`, and tells whether a group follows them.
    fn flags(&mut self, flags: &mut Flags) -> Result<bool> {
        let (mut value, mut needs_flag) = (true, false);
        loop {
            let flag = match self.next() {
                Some('i') => &mut flags.ignores_case,
                Some('m') => &mut flags.multi_line,
                Some('s') => &mut flags.dot_takes_newline,
                Some('U') => &mut flags.is_lazy,
                Some('-') if value => {
                    (value, needs_flag) = (false, true);
                    continue;
                }
                Some(end @ (':' | ')')) if !needs_flag => return Ok(end == ':'),
                _ => bail!(
                    InvalidArgument,
                    "only flags or a name may follow (? in RE2, which has no look-around"
                ),
            };
            (*flag, needs_flag) = (value, false);
        }
    }

    /// The counts after a `{`. If they are not well formed, the brace stands for itself.
    fn counts(&mut self) -> Option<(u32, Option<u32>)> {
        let number = |digits: &str| {
            let is_plain = digits.len() < 10 && (digits == "0" || !digits.starts_with('0'));
            digits.parse::<u32>().ok().filter(|_| is_plain)
        };
        let len = (self.rest).find(|c: char| !c.is_ascii_digit() && c != ',')?;
        let (inside, rest) = (&self.rest[..len], self.rest[len..].strip_prefix('}')?);
        let counts = match inside.split_once(',') {
            None => (number(inside)?, number(inside)),
            Some((min, "")) => (number(min)?, None),
            Some((min, max)) => (number(min)?, Some(number(max)?)),
        };
        self.rest = rest;
        Some(counts)
    }

    fn repeat(&mut self, min: u32, max: Option<u32>) -> Result<()> {
        let Some(item) = self.group.items.pop() else {
            bail!(InvalidArgument, "a repetition has nothing to repeat");
        };
        ensure!(!item.is_repetition, "a repetition follows another");
        let most = max.unwrap_or(min);
        let copies = item.copies.saturating_mul(most.max(1));
        ensure!(
            min <= most && copies <= MOST_COPIES,
            "a repetition's counts are out of order, or make over {MOST_COPIES} copies"
        );
        let tree = Hir::repetition(Repetition {
            min,
            max,
            greedy: self.skip("?") == self.group.flags.is_lazy,
            sub: Box::new(item.tree),
        });
        self.group.items.push(Item {
            tree,
            copies,
            is_repetition: true,
        });
        Ok(())
    }
}

/// Characters and classes.
impl Parser<'_> {
    fn literal(&mut self, code: u32) -> Result<()> {
        self.push_class(self.adjusted(classes::range(code, code), false))
    }

    fn push_class(&mut self, class: ClassUnicode) -> Result<()> {
        self.ranges += class.ranges().len();
        ensure!(self.ranges <= LARGEST, "its classes are too large");
        self.push(Hir::class(Class::Unicode(class)));
        Ok(())
    }

    /// Case is ignored first, so that a negated class lacks both cases.
    fn adjusted(&self, mut class: ClassUnicode, is_negated: bool) -> ClassUnicode {
        if self.group.flags.ignores_case {
            class.case_fold_simple();
        }
        if is_negated {
            class.negate();
        }
        class
    }

    /// What follows a backslash outside brackets.
    fn escape(&mut self) -> Result<()> {
        if let Some(class) = self.escaped_class()? {
            return self.push_class(class);
        }
        if self.skip("Q") {
            let text = (self.until(r"\E")).unwrap_or_else(|| std::mem::take(&mut self.rest));
            return text.chars().try_for_each(|next| self.literal(next.into()));
        }
        let tree = match self.rest.chars().next() {
            Some('A') => Hir::look(Look::Start),
            Some('z') => Hir::look(Look::End),
            Some('b') => Hir::look(Look::WordAscii),
            Some('B') => Hir::look(Look::WordAsciiNegate),
            Some('C') => Hir::dot(Dot::AnyByte),
            _ => return self.escaped_code().and_then(|code| self.literal(code)),
        };
        self.next();
        self.push(tree);
        Ok(())
    }

    /// The class after a backslash, if one is there.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let letter = self.rest.chars().next().unwrap_or_default();
        let mut is_negated = letter.is_ascii_uppercase();
        let class = if self.skip("p") || self.skip("P") {
            let name = match self.next() {
                Some('{') => self.until("}").map(str::to_owned),
                single => single.map(String::from),
            };
            let name = name.unwrap_or_default();
            is_negated ^= name.starts_with('^');
            classes::unicode(name.strip_prefix('^').unwrap_or(&name))
                .ok_or_else(|| error!(InvalidArgument, "no Unicode class is named '{name}'"))?
        } else if let Some(class) = classes::perl(letter.to_ascii_lowercase()) {
            self.next();
            class
        } else {
            return Ok(None);
        };
        Ok(Some(self.adjusted(class, is_negated)))
    }

    /// The code point that the text after a backslash stands for.
    fn escaped_code(&mut self) -> Result<u32> {
        let number = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok();
            code.filter(|&code| code <= char::MAX.into() && !digits.starts_with('+'))
        };
        let start = self.rest;
        let octal = (start.bytes().take(3)).take_while(|digit| matches!(digit, b'0'..=b'7'));
        let octal = octal.count();
        let code = match self.next() {
            // One digit other than 0 would be a back-reference.
            Some(digit @ '0'..='7') if digit == '0' || octal > 1 => {
                self.rest = &start[octal..];
                number(&start[..octal], 8)
            }
            Some('x') if self.skip("{") => self.until("}").and_then(|digits| number(digits, 16)),
            Some('x') => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                number(digits, 16)
            }),
            Some('a') => Some(7),
            Some('t') => Some(9),
            Some('n') => Some(10),
            Some('v') => Some(11),
            Some('f') => Some(12),
            Some('r') => Some(13),
            Some(mark) if mark.is_ascii() && !mark.is_ascii_alphanumeric() => Some(mark.into()),
            _ => None,
        };
        code.ok_or_else(|| {
            let escape = &start[..start.len() - self.rest.len()];
            error!(InvalidArgument, "\\{escape} is not an escape in RE2")
        })
    }

    /// What follows a `[`.
    fn bracket(&mut self) -> Result<()> {
        let is_negated = self.skip("^");
        let mut class = self.bracket_item()?;
        while !self.skip("]") {
            class.union(&self.bracket_item()?);
        }
        if is_negated {
            class.negate();
        }
        self.push_class(class)
    }

    fn bracket_item(&mut self) -> Result<ClassUnicode> {
        let start = self.rest;
        if self.skip("[:")
            && let Some(name) = self.until(":]")
        {
            let class = classes::posix(name.strip_prefix('^').unwrap_or(name))
                .ok_or_else(|| error!(InvalidArgument, "no class is named [:{name}:]"))?;
            return Ok(self.adjusted(class, name.starts_with('^')));
        }
        self.rest = start;
        if self.skip("\\")
            && let Some(class) = self.escaped_class()?
        {
            return Ok(class);
        }
        self.rest = start;
        let first = self.bracket_code()?;
        let is_range = !self.rest.starts_with("-]") && self.skip("-");
        let last = if is_range {
            self.bracket_code()?
        } else {
            first
        };
        ensure!(first <= last, "a range in brackets runs backwards");
        Ok(self.adjusted(classes::range(first, last), false))
    }

    fn bracket_code(&mut self) -> Result<u32> {
        match self.next() {
            Some('\\') => self.escaped_code(),
            Some(plain) => Ok(plain.into()),
            None => bail!(InvalidArgument, "a ] is missing"),
        }
    }
}
