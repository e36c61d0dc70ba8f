//! The Huffman coding of one block's coefficients, after annexes F and G of ITU-T T.81.
//!
//! `None` stands for data that is not valid.

use super::fast_dct::Block;

/// Codes up to this long are found by one look-up.
const QUICK_BITS: u32 = 10;

/// A Huffman code.
pub(super) struct Table<'a> {
    /// The length and symbol of the code that these bits start with, or zeros if it is longer.
    quick: [[u8; 2]; 1 << QUICK_BITS],
    /// How many codes have each length from 1 up.
    counts: &'a [u8; 16],
    symbols: &'a [u8],
}

impl<'a> Table<'a> {
    /// Takes a table from the front of a segment.
    pub(super) fn parse(segment: &mut &'a [u8]) -> Option<Self> {
        let (counts, rest) = segment.split_first_chunk()?;
        let symbols;
        (symbols, *segment) =
            rest.split_at_checked(counts.iter().map(|&count| usize::from(count)).sum())?;
        let mut quick = [[0; 2]; 1 << QUICK_BITS];
        let lengths = (1..=QUICK_BITS as u8)
            .zip(counts)
            .flat_map(|(len, &count)| std::iter::repeat_n(len, count.into()));
        let mut free = &mut quick[..];
        for (len, &symbol) in lengths.zip(symbols) {
            free.split_off_mut(..1 << (QUICK_BITS - u32::from(len)))?
                .fill([len, symbol]);
        }
        Some(Self {
            quick,
            counts,
            symbols,
        })
    }

    #[cold]
    fn search(&self, bits: u32) -> Option<[u8; 2]> {
        let (mut first, mut skipped) = (0, 0);
        for (len, &count) in (1..=16).zip(self.counts) {
            let (rank, count) = ((bits >> (32 - len)) - first, u32::from(count));
            if rank < count {
                return Some([len, self.symbols[(skipped + rank) as usize]]);
            }
            (first, skipped) = (2 * (first + count), skipped + count);
        }
        None
    }
}

/// Reads bits, most significant first, from bytes that hold no stuffing. Past the end come zeros.
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    /// How many bytes have gone into the buffer.
    loaded: usize,
    /// The next bit is the highest.
    buffer: u64,
    buffered: u32,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            loaded: 0,
            buffer: 0,
            buffered: 0,
        }
    }

    /// Whether more has been read than there is.
    pub(super) fn is_overrun(&self) -> bool {
        8 * self.loaded - self.buffered as usize > 8 * self.bytes.len()
    }

    /// Makes sure of 32 bits, which is enough for a symbol and the number after it.
    #[inline(always)]
    fn refill(&mut self) {
        if self.buffered < 32 {
            let rest = self.bytes.get(self.loaded..).unwrap_or_default();
            let word = match rest.first_chunk() {
                Some(&word) => word,
                None => std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)),
            };
            self.buffer |= u64::from(u32::from_be_bytes(word)) << (32 - self.buffered);
            (self.loaded, self.buffered) = (self.loaded + 4, self.buffered + 32);
        }
    }

    /// Up to 16 bits that are already buffered.
    #[inline(always)]
    fn take(&mut self, count: u8) -> i32 {
        let value = (self.buffer >> 32) >> (32 - count);
        (self.buffer, self.buffered) = (self.buffer << count, self.buffered - u32::from(count));
        value as i32
    }

    #[inline(always)]
    fn flag(&mut self) -> bool {
        self.refill();
        self.take(1) == 1
    }

    /// A signed number of the size class `size`, straight after its symbol.
    #[inline(always)]
    fn number(&mut self, size: u8) -> i16 {
        let is_negative = (!self.buffer as i64 >> 63) as i32;
        (self.take(size) + (is_negative & (1 - (1 << size)))) as i16
    }

    /// The two halves of a symbol: a run of zeros, and a size class.
    #[inline(always)]
    fn symbol(&mut self, table: &Table<'_>) -> Option<(u8, u8)> {
        self.refill();
        let [len, symbol] = match table.quick[(self.buffer >> (64 - QUICK_BITS)) as usize] {
            [0, _] => table.search((self.buffer >> 32) as u32)?,
            found => found,
        };
        self.take(len);
        Some((symbol >> 4, symbol & 15))
    }
}

/// Which coefficients a scan holds, in zigzag order, and which of their bits.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub(super) first: usize,
    pub(super) last: usize,
    /// The lowest bit that it holds.
    pub(super) shift: u8,
    /// Whether it holds only that bit, after earlier scans have given the higher ones.
    pub(super) refines: bool,
}

impl Band {
    /// Reads the first coefficient, which is coded against that of the block before.
    #[inline(always)]
    pub(super) fn read_mean(
        self,
        bits: &mut Bits<'_>,
        table: Option<&Table<'_>>,
        before: &mut i16,
        block: &mut Block<'_>,
    ) -> Option<()> {
        if self.refines {
            block[0] |= i16::from(bits.flag()) << self.shift;
        } else {
            let (0, size) = bits.symbol(table?)? else {
                return None;
            };
            *before = before.wrapping_add(bits.number(size));
            block[0] = *before << self.shift;
        }
        Some(())
    }

    /// Reads the other coefficients. `idle` counts the blocks that have no new ones in this scan.
    #[inline(always)]
    pub(super) fn read_detail(
        self,
        bits: &mut Bits<'_>,
        table: &Table<'_>,
        idle: &mut i32,
        block: &mut Block<'_>,
    ) -> Option<()> {
        if self.refines {
            return self.refine_detail(bits, table, idle, block);
        }
        if *idle > 0 {
            *idle -= 1;
            return Some(());
        }
        let mut at = self.first.max(1);
        while at <= self.last {
            match bits.symbol(table)? {
                (15, 0) => at += 16,
                (run, 0) => {
                    *idle = (1 << run) + bits.take(run) - 1;
                    break;
                }
                (run, size) => {
                    at += usize::from(run);
                    if at > 63 {
                        return None;
                    }
                    block[at] = bits.number(size) << self.shift;
                    at += 1;
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn refine_detail(
        self,
        bits: &mut Bits<'_>,
        table: &Table<'_>,
        idle: &mut i32,
        block: &mut Block<'_>,
    ) -> Option<()> {
        let (unit, mut at) = (1i16 << self.shift, self.first);
        while at <= self.last {
            // How many zeros to pass, and what replaces the one after them.
            let (mut zeros, value) = match if *idle > 0 {
                None
            } else {
                Some(bits.symbol(table)?)
            } {
                None => (u8::MAX, 0),
                Some((15, 0)) => (15, 0),
                Some((run, 0)) => {
                    *idle = (1 << run) + bits.take(run);
                    continue;
                }
                Some((run, 1)) => (run, bits.number(1) * unit),
                Some(_) => return None,
            };
            while at <= self.last {
                let coefficient = &mut block[at];
                at += 1;
                if *coefficient != 0 {
                    let is_set = bits.flag() && *coefficient & unit == 0;
                    *coefficient =
                        coefficient.wrapping_add(i16::from(is_set) * coefficient.signum() * unit);
                } else if zeros == 0 {
                    *coefficient = value;
                    break;
                } else {
                    zeros -= 1;
                }
            }
        }
        *idle = (*idle - 1).max(0);
        Some(())
    }
}
