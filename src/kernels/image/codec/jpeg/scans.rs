//! Reading an ordinary JPEG file's coefficients, which the `zune-jpeg` decoder keeps to itself, in
//! order to apply the fast transform to them.
//!
//! `None` stands for a file that is damaged or of a rarer kind. Those are left to that decoder.

use millrace_exec::Context;
use millrace_kernels_core::array::indices::try_repeat;
use millrace_tensor::{Result, try_vec};

use super::fast_dct::{Block, Group, LANES, invert};
use super::huffman::{Band, Bits, Table};
use super::planes::Component;

/// Each scan is a pass over the image, so their number must be bounded. Real files have about ten.
const MAX_SCANS: usize = 100;

/// One component's coefficients. Pairs are `[height, width]`.
struct Spectrum {
    id: u8,
    /// Its blocks in each unit of an interleaved scan.
    factors: [usize; 2],
    /// In samples.
    size: [usize; 2],
    /// Its groups in a row of blocks.
    across: usize,
    groups: Vec<Group>,
    table: usize,
    /// The quantisation table as it was at the component's first scan.
    steps: Option<[u16; 64]>,
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    quantisers: [Option<[u16; 64]>; 4],
    /// Those for the first coefficient of a block, and those for the others.
    codes: [[Option<Box<Table<'a>>>; 4]; 2],
    restart_interval: usize,
    is_progressive: bool,
    /// The largest sampling factors.
    finest: [usize; 2],
    /// The rows and columns of units in an interleaved scan.
    units: [usize; 2],
    spectra: Vec<Spectrum>,
}

/// The samples of the first `count` components.
pub(super) fn read<'a>(
    cx: &Context<'a>,
    file: &[u8],
    count: usize,
) -> Result<Option<Vec<Component<'a>>>> {
    let mut reader = Reader {
        rest: &file[2..],
        ..Reader::default()
    };
    if reader.read_segments(&mut try_vec(file.len())?).is_none() {
        return Ok(None);
    }
    let mut components = Vec::new();
    for spectrum in reader.spectra.iter().take(count) {
        let Some(steps) = &spectrum.steps else {
            return Ok(None);
        };
        let mut samples = cx.scratch(spectrum.groups.len() * LANES * 64)?;
        invert(
            cx.pool(),
            &spectrum.groups,
            spectrum.across,
            steps,
            &mut samples,
        );
        let steps = [0, 1].map(|axis| reader.finest[axis] / spectrum.factors[axis]);
        components.push(Component {
            samples,
            size: spectrum.size,
            stride: spectrum.across * LANES * 8,
            steps,
        });
    }
    Ok(Some(components))
}

fn nibbles(byte: u8) -> [usize; 2] {
    [byte >> 4, byte & 15].map(usize::from)
}

impl<'a> Reader<'a> {
    /// Reads to the end of the image. `buffer` has room for any scan's bytes.
    fn read_segments(&mut self, buffer: &mut Vec<u8>) -> Option<()> {
        let mut scans = 0;
        loop {
            let marker = self.marker()?;
            if marker == 0xd9 {
                return (scans > 0).then_some(());
            }
            let len = u16::from_be_bytes(*self.rest.first_chunk()?);
            let mut segment = self.rest.split_off(..usize::from(len))?.get(2..)?;
            match marker {
                0xc0..=0xc2 if self.spectra.is_empty() => {
                    self.read_frame(segment, marker == 0xc2)?
                }
                0xc4 => {
                    while let Some(&kind) = segment.split_off_first() {
                        let [class, slot] = nibbles(kind);
                        *self.codes.get_mut(class)?.get_mut(slot)? =
                            Some(Box::new(Table::parse(&mut segment)?));
                    }
                }
                0xdb => {
                    while let Some(&kind) = segment.split_off_first() {
                        let [wide @ (0 | 1), slot] = nibbles(kind) else {
                            return None;
                        };
                        let bytes = segment.split_off(..64 << wide)?;
                        let step = |at: usize| {
                            u16::from_be_bytes([
                                bytes[at << wide] * wide as u8,
                                bytes[(at << wide) + wide],
                            ])
                        };
                        *self.quantisers.get_mut(slot)? = Some(std::array::from_fn(step));
                    }
                }
                0xdd => self.restart_interval = u16::from_be_bytes(segment.try_into().ok()?).into(),
                0xda if scans < MAX_SCANS => {
                    scans += 1;
                    self.read_scan(segment, buffer)?;
                }
                0xe0..=0xef | 0xfe => {}
                _ => return None,
            }
        }
    }

    /// The next marker. Like libjpeg, this passes over stray bytes before it.
    fn marker(&mut self) -> Option<u8> {
        let at = self
            .rest
            .windows(2)
            .position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 0xff))?;
        self.rest.split_off(..at + 2)?.last().copied()
    }

    fn read_frame(&mut self, segment: &[u8], is_progressive: bool) -> Option<()> {
        let (&[8, a, b, c, d, count @ (1 | 3)], listed) = segment.split_first_chunk()? else {
            return None;
        };
        let size = [[a, b], [c, d]].map(|bytes| usize::from(u16::from_be_bytes(bytes)));
        let listed = listed.as_chunks::<3>().0.get(..count.into())?;
        let factors = |byte: u8| {
            if count == 1 {
                [1, 1]
            } else {
                [nibbles(byte)[1], nibbles(byte)[0]]
            }
        };
        self.finest = [0, 1].map(|axis| {
            listed
                .iter()
                .fold(1, |most, entry| factors(entry[1])[axis].max(most))
        });
        self.units = [0, 1].map(|axis| size[axis].div_ceil(8 * self.finest[axis]));
        self.is_progressive = is_progressive;
        for &[id, sampling, table] in listed {
            let factors = factors(sampling);
            let divides =
                |axis: usize| factors[axis] <= 4 && self.finest[axis].is_multiple_of(factors[axis]);
            let [rows, columns] = [0, 1].map(|axis| self.units[axis] * factors[axis]);
            // A block takes at least a bit, so a short file cannot ask for much memory.
            if !divides(0)
                || !divides(1)
                || size.contains(&0)
                || rows * columns > 8 * self.rest.len()
            {
                return None;
            }
            let (across, size) = (
                columns.div_ceil(LANES),
                [0, 1].map(|axis| (size[axis] * factors[axis]).div_ceil(self.finest[axis])),
            );
            let groups = try_repeat([[0; LANES]; 64], rows * across).ok()?;
            self.spectra.push(Spectrum {
                id,
                factors,
                size,
                across,
                groups,
                table: table.into(),
                steps: None,
            });
        }
        Some(())
    }

    /// Moves the bytes before the next marker into `buffer`, without the zero after each 0xff.
    fn unstuff(&mut self, buffer: &mut Vec<u8>) -> Option<()> {
        buffer.clear();
        loop {
            let len = self.rest.iter().position(|&byte| byte == 0xff)?;
            buffer.extend_from_slice(self.rest.split_off(..len)?);
            let Some(rest) = self.rest.strip_prefix(&[0xff, 0]) else {
                return Some(());
            };
            buffer.push(0xff);
            self.rest = rest;
        }
    }

    fn read_scan(&mut self, header: &[u8], buffer: &mut Vec<u8>) -> Option<()> {
        let &[count @ 1..=3, ref listed @ .., first, last, precision] = header else {
            return None;
        };
        let ([earlier, shift], listed) = (
            nibbles(precision),
            listed.as_chunks::<2>().0.get(..count.into())?,
        );
        let is_valid = match (first, last) {
            _ if !self.is_progressive => (first, last, precision) == (0, 63, 0),
            (0, _) => last == 0 && shift <= 13,
            _ => first <= last && last <= 63 && count == 1 && shift <= 13,
        };
        let band = is_valid.then_some(Band {
            first: first.into(),
            last: last.into(),
            shift: shift as u8,
            refines: earlier > 0,
        })?;
        let (mut members, mut units) = (Vec::new(), self.units);
        for &[id, tables] in listed {
            let index = self.spectra.iter().position(|spectrum| spectrum.id == id)?;
            let spectrum = &mut self.spectra[index];
            spectrum.steps = Some(spectrum.steps.or(*self.quantisers.get(spectrum.table)?)?);
            if count == 1 {
                units = spectrum.size.map(|len| len.div_ceil(8));
            }
            members.push((
                index,
                if count == 1 { [1, 1] } else { spectrum.factors },
                nibbles(tables),
            ));
        }
        let total = units[0] * units[1];
        let interval = if self.restart_interval == 0 {
            total
        } else {
            self.restart_interval
        };
        for (restarts, start) in (0..total).step_by(interval).enumerate() {
            if restarts > 0 && usize::from(self.marker()?) != 0xd0 + (restarts - 1) % 8 {
                return None;
            }
            self.unstuff(buffer)?;
            let (mut bits, mut means, mut idle) = (Bits::new(buffer), [0; 3], 0);
            for unit in start..total.min(start + interval) {
                let (y, x) = (unit / units[1], unit % units[1]);
                for (&(index, [down, across], tables), mean) in members.iter().zip(&mut means) {
                    let spectrum = &mut self.spectra[index];
                    let (of_mean, of_detail) = (
                        self.codes[0].get(tables[0])?.as_deref(),
                        self.codes[1].get(tables[1])?.as_deref(),
                    );
                    for row in y * down..(y + 1) * down {
                        for column in x * across..(x + 1) * across {
                            let block = &mut Block(
                                &mut spectrum.groups[row * spectrum.across + column / LANES],
                                column,
                            );
                            if band.first == 0 {
                                band.read_mean(&mut bits, of_mean, mean, block)?;
                            }
                            if band.last > 0 {
                                band.read_detail(&mut bits, of_detail?, &mut idle, block)?;
                            }
                        }
                    }
                }
                // Only a progressive scan may pass over whole blocks.
                if bits.is_overrun() || idle > 0 && band.first == 0 {
                    return None;
                }
            }
        }
        Some(())
    }
}
