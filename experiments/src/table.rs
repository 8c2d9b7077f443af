//! Markdown tables.

use std::fmt;
use std::fs;
use std::path::Path;

/// A titled table.
pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with only its header.
    pub fn new(title: &str, header: impl IntoIterator<Item = impl ToString>) -> Self {
        let header: Vec<_> = header.into_iter().map(|cell| cell.to_string()).collect();
        let rule = vec!["---".to_owned(); header.len()];
        Self { title: title.to_owned(), rows: vec![header, rule] }
    }

    /// Adds a row: its label, then its cells.
    pub fn row(&mut self, label: impl ToString, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push([label.to_string()].into_iter().chain(cells.into_iter().map(|cell| cell.to_string())).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## {}\n", self.title)?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

/// Prints the tables, and writes them to a file.
pub fn publish(path: &Path, tables: &[Table]) -> anyhow::Result<()> {
    let text = tables.iter().map(Table::to_string).collect::<Vec<_>>().join("\n");
    println!("{text}");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, text)?)
}
