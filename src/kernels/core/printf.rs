//! Numbers and strings as C's `printf` writes them.

use millrace_tensor::Result;

use crate::grow::Grow;

/// Every digit of a double beyond this many is zero.
const EXACT_DIGITS: usize = 1100;

/// How a float is written.
#[derive(Clone, Copy, Default)]
pub enum Notation {
    /// `%f`.
    #[default]
    Fixed,
    /// `%e`.
    Scientific,
    /// `%g`.
    Shortest,
}

/// One conversion, such as `%08.3f`.
#[derive(Clone, Copy, Default)]
pub struct Format {
    /// One of `+`, `-`, `0`, `#` and the space.
    pub flag: Option<u8>,
    /// The least number of bytes.
    pub width: usize,
    /// The digits of a float, or the most bytes of a string.
    pub precision: Option<usize>,
    /// How floats are written.
    pub notation: Notation,
}

impl Format {
    /// Appends a string.
    pub fn string(&self, out: &mut Vec<u8>, text: &[u8]) -> Result<()> {
        let shown = text.len().min(self.precision.unwrap_or(usize::MAX));
        self.pad(out, b"", &text[..shown], false)
    }

    /// Appends a signed integer.
    #[inline]
    pub fn signed(&self, out: &mut Vec<u8>, value: i64) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(value.unsigned_abs()).as_bytes();
        self.pad(out, self.sign(value < 0), digits, true)
    }

    /// Appends an unsigned integer.
    pub fn unsigned(&self, out: &mut Vec<u8>, value: u64) -> Result<()> {
        self.pad(out, b"", itoa::Buffer::new().format(value).as_bytes(), true)
    }

    /// Appends a float.
    pub fn float(&self, out: &mut Vec<u8>, value: f64) -> Result<()> {
        let sign = self.sign(value.is_sign_negative());
        if !value.is_finite() {
            let word = if value.is_nan() { b"nan" } else { b"inf" };
            return self.pad(out, sign, word, false);
        }
        let (value, precision) = (value.abs(), self.precision.unwrap_or(6));
        let (mut decimals, is_scientific) = match self.notation {
            Notation::Fixed => (precision, false),
            Notation::Scientific => (precision, true),
            Notation::Shortest => {
                let decimals = precision.max(1) - 1;
                let (_, exponent) = scientific(value, decimals);
                match decimals.checked_add_signed(-exponent) {
                    Some(decimals) if exponent >= -4 => (decimals, false),
                    _ => (decimals, true),
                }
            }
        };
        let (digits, exponent) = match is_scientific {
            true => scientific(value, decimals),
            false => (format!("{value:.*}", decimals.min(EXACT_DIGITS)), 0),
        };
        let mut body = digits.into_bytes();
        let keeps_point = self.flag == Some(b'#');
        if matches!(self.notation, Notation::Shortest) && !keeps_point && decimals > 0 {
            while body.pop_if(|digit| *digit == b'0').is_some() {}
            body.pop_if(|last| *last == b'.');
            decimals = 0;
        }
        body.put_many(b'0', decimals.saturating_sub(EXACT_DIGITS))?;
        if keeps_point && decimals == 0 {
            body.put(b'.')?;
        }
        if is_scientific {
            body.put_all(format!("e{exponent:+03}").as_bytes())?;
        }
        self.pad(out, sign, &body, true)
    }

    #[inline]
    fn sign(&self, is_negative: bool) -> &'static [u8] {
        match self.flag {
            _ if is_negative => b"-",
            Some(b'+') => b"+",
            Some(b' ') => b" ",
            _ => b"",
        }
    }

    #[inline]
    fn pad(&self, out: &mut Vec<u8>, sign: &[u8], body: &[u8], is_number: bool) -> Result<()> {
        let gap = self.width.saturating_sub(sign.len() + body.len());
        let (before, zeros, after) = match self.flag {
            Some(b'-') => (0, 0, gap),
            Some(b'0') if is_number => (0, gap, 0),
            _ => (gap, 0, 0),
        };
        out.put_many(b' ', before)?;
        out.put_all(sign)?;
        out.put_many(b'0', zeros)?;
        out.put_all(body)?;
        out.put_many(b' ', after)
    }
}

/// The digits and the exponent of a finite value, rounded to `decimals` after the first digit.
fn scientific(value: f64, decimals: usize) -> (String, isize) {
    let mut text = format!("{value:.*e}", decimals.min(EXACT_DIGITS));
    let mark = text.find('e').unwrap_or(0);
    let exponent = text[mark + 1..].parse().unwrap_or(0);
    text.truncate(mark);
    (text, exponent)
}
