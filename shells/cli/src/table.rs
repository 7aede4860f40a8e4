//! Columns that line up, whatever script their text is in.

use std::fmt::Display;

use unicode_width::UnicodeWidthStr;

use crate::terminal::{Tone, WIDTH, folded, paint};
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

    /// A last cell that would not fit goes under its row.
    pub fn render(&self) -> String {
        let width = |column: usize| {
            self.0.iter().filter_map(|row| Some(row.get(column)?.1.width())).max().unwrap_or(0)
        };
        let widths: Vec<_> =
            (0..self.0.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        let mut out = String::new();
        for row in &self.0 {
            let (mut gap, mut start) = (0, 0);
            for (column, (Cell(tone, text), width)) in row.iter().zip(&widths).enumerate() {
                if column > 1
                    && column + 1 == widths.len()
                    && !text.is_empty()
                    && start + text.width() > WIDTH
                {
                    out += &format!("\n{}", paint(*tone, &folded(&format!("    {text}"), "    ")));
                } else if !text.is_empty() {
                    out += &" ".repeat(std::mem::take(&mut gap));
                    out += &paint(*tone, text);
                }
                let padded = if *width == 0 { 0 } else { width + 2 };
                (gap, start) = (gap + padded - text.width(), start + padded);
            }
            out.push('\n');
        }
        out
    }
}
