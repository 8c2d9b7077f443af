//! Demonstrations from CSV files, as people and spreadsheets save them.

mod columns;
mod dialect;
mod numbers;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;

use self::columns::Columns;
use self::dialect::Dialect;
use self::numbers::Numbers;
use super::builder::Builder;
use super::{Demonstrations, Shape};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::memory;

/// The header must lie within this many bytes of the start.
const HEAD_BYTES: usize = 1 << 22;
/// The longest row, in bytes.
const MAX_ROW_BYTES: u64 = 1 << 24;
/// A row appended to every file. If it is not seen, an open quote swallowed it.
const END_MARK: &[u8] = b"\0end\0";

impl Demonstrations {
    pub fn read_csv(shape: Shape, path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| error!(Io, "{cause}: {}", path.display()))?;
        Self::parse_csv(shape, file)
    }

    pub fn parse_csv(shape: Shape, source: impl Read) -> Result<Self> {
        let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut head = memory::with_capacity(HEAD_BYTES)?;
        text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(unreadable)?;
        let (dialect, header_row) = Dialect::find(&head)?;

        let ending = [&[dialect.terminator], END_MARK, &[dialect.terminator]].concat();
        let mut records = Records::new(dialect, head.chain(text).chain(&ending[..]));
        for _ in 0..=header_row {
            records.advance()?;
        }
        let mut columns = Columns::new(shape, &records.current).map_err(|error| at_line(error, records.line))?;
        let mut numbers = Numbers::new(dialect.delimiter);
        let mut builder = Builder::new(shape);
        while records.advance()? {
            let Records { current, line, .. } = &records;
            if current.iter().any(|cell| !trim(cell).is_empty()) {
                numbers.line = *line;
                (columns.parse(current, &mut numbers).and_then(|row| builder.push(&row)))
                    .map_err(|error| at_line(error, *line))?;
            }
        }
        numbers.finish()?;
        builder.finish()
    }
}

/// Walks through a file's rows, keeping the number of the line on which each ends.
struct Records<R> {
    reader: csv::Reader<io::Take<R>>,
    current: ByteRecord,
    line: u64,
}

impl<R: Read> Records<R> {
    fn new(dialect: Dialect, text: R) -> Self {
        Self { reader: dialect.reader(text.take(0)), current: ByteRecord::new(), line: 0 }
    }

    /// Moves to the next row, and says whether there was one.
    fn advance(&mut self) -> Result<bool> {
        let next_line = self.line + 1;
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self.reader.read_byte_record(&mut self.current).map_err(unreadable)?;
        ensure!(
            self.reader.get_ref().limit() > 0,
            LimitExceeded,
            "line {next_line}: the row is longer than the limit of {MAX_ROW_BYTES} bytes; is a quote left open?"
        );
        let last_cell = self.current.iter().next_back().unwrap_or_default();
        ensure!(
            found
                && !trim(last_cell)
                    .strip_suffix(END_MARK)
                    .is_some_and(|before| !before.is_empty() || self.current.len() > 1),
            InvalidData,
            "line {next_line}: a quote is opened and never closed"
        );
        // The reader counts only line feeds.
        self.line = next_line.max(self.reader.position().line() - 1);
        Ok(last_cell != END_MARK)
    }
}

/// A cell without the spaces, no-break spaces included, and quotes around it.
fn trim(cell: &[u8]) -> &[u8] {
    const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
    let cell = cell.trim_ascii();
    if let Some(rest) = cell.strip_prefix(NO_BREAK_SPACE).or(cell.strip_suffix(NO_BREAK_SPACE)) {
        return rest.trim_ascii();
    }
    match cell {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        _ => cell,
    }
}

fn at_line(error: Error, line: u64) -> Error {
    error.blaming(ErrorKind::InvalidData).at(format_args!("line {line}"))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    error!(Io, "could not read the demonstrations: {cause}")
}
