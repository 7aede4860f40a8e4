//! Columns that line up, whatever script their text is in.

use std::fmt::Display;

use unicode_width::UnicodeWidthStr;

use crate::terminal::{Tone, paint};
use crate::text::one_line;

#[derive(Debug)]
pub struct Cell(Tone, String);

impl Cell {
    pub fn toned(tone: Tone, text: impl Display) -> Self {
        Self(tone, one_line(&text.to_string()))
    }

    pub fn new(text: impl Display) -> Self {
        Self::toned(Tone::Plain, text)
    }
}

#[derive(Debug, Default)]
pub struct Table(Vec<Vec<Cell>>);

impl Table {
    /// A table under these headings. [`Table::default`] has none.
    pub fn new(headings: &[&str]) -> Self {
        Self(vec![headings.iter().map(|text| Cell::toned(Tone::Heading, text)).collect()])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> &mut Self {
        self.0.push(cells.into_iter().collect());
        self
    }

    pub fn render(&self) -> String {
        let width = |column: usize| {
            self.0.iter().filter_map(|row| Some(row.get(column)?.1.width())).max().unwrap_or(0)
        };
        let widths: Vec<_> =
            (0..self.0.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        let mut out = String::new();
        for row in &self.0 {
            let mut gap = 0;
            for (Cell(tone, text), width) in row.iter().zip(&widths) {
                if !text.is_empty() {
                    out += &" ".repeat(std::mem::take(&mut gap));
                    out += &paint(*tone, text);
                }
                gap += width - text.width() + 2;
            }
            out.push('\n');
        }
        out
    }
}
