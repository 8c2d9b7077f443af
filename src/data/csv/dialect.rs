//! Finds a file's header, and with it the separator.

use std::io::Read;

use csv::{ReaderBuilder, Terminator};

use super::columns::Name;
use crate::error::{Result, error};

/// The header must be among this many non-empty rows; those above it are titles.
const MAX_HEADER_ROW: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub terminator: u8,
}

impl Dialect {
    /// The dialect of a file that starts with `head`, and the index of its header row.
    ///
    /// The header is the row that, under some separator, names an action column and the most
    /// columns that we know. A title that happens to contain the word so loses to the true header.
    pub fn find(head: &[u8]) -> Result<(Self, usize)> {
        let terminator = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
        let mut best = None;
        let mut most_known = 0;
        for delimiter in *b",;\t|" {
            let dialect = Self { delimiter, terminator };
            let rows = dialect.reader(head).into_byte_records().take(MAX_HEADER_ROW).flatten();
            for (index, row) in rows.enumerate() {
                let names = || row.iter().filter_map(Name::parse);
                if names().any(Name::is_action) && names().count() > most_known {
                    most_known = names().count();
                    best = Some((dialect, index));
                }
            }
        }
        best.ok_or_else(|| {
            error!(
                InvalidData,
                "no header: none of the first {MAX_HEADER_ROW} rows has a column named `action` \
                 (or `action_0`) between commas, semicolons, tabs or bars"
            )
        })
    }

    pub fn reader<R: Read>(self, text: R) -> csv::Reader<R> {
        ReaderBuilder::new()
            .delimiter(self.delimiter)
            .terminator(Terminator::Any(self.terminator))
            .has_headers(false)
            .flexible(true)
            .from_reader(text)
    }
}
