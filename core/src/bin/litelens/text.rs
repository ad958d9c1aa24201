//! A panel's blocks as text for a terminal.

use litelens::panel::{Block, Table};
use std::io::{Result, Write};
use tabwriter::TabWriter;

/// Leaves out controls and plots.
pub fn write(out: &mut dyn Write, blocks: &[Block]) -> Result<()> {
    for block in blocks {
        match block {
            Block::Heading(text) | Block::Text(_, text) => writeln!(out, "{}", plain(text))?,
            Block::Title(title, note) | Block::Item(title, note, _) => {
                writeln!(out, "{}  {}", plain(title), plain(note))?
            }
            Block::Tensor(parts, _) => writeln!(out, "{}", plain(&parts.join("  ")))?,
            Block::Share(label, _) => writeln!(out, "{}", plain(label))?,
            Block::Code(text) => {
                text.lines().try_for_each(|line| writeln!(out, "  {}", plain(line)))?
            }
            Block::Facts(facts) | Block::Readings(facts) => {
                write_rows(out, facts.iter().map(|(name, value)| vec![name, value]))?;
            }
            Block::Table(Table { columns, rows, .. }) => {
                let titles = columns.iter().map(|column| &column.title).collect();
                let rows = rows.iter().map(|row| row.cells.iter().collect());
                write_rows(out, std::iter::once(titles).chain(rows))?;
            }
            Block::Card(blocks) => write(out, blocks).and_then(|()| writeln!(out))?,
            Block::Fold(title, blocks) => {
                writeln!(out, "{}", plain(title)).and_then(|()| write(out, blocks))?;
            }
            Block::Controls(_) | Block::Plot(_) => {}
        }
    }
    Ok(())
}

fn write_rows<'c>(out: &mut dyn Write, rows: impl Iterator<Item = Vec<&'c String>>) -> Result<()> {
    let mut table = TabWriter::new(out);
    for row in rows {
        let cells: Vec<String> = row.into_iter().map(|cell| plain(cell)).collect();
        writeln!(table, "{}", cells.join("\t").trim_end())?;
    }
    writeln!(table)?;
    table.flush()
}

/// A name from a model must not send commands to the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
