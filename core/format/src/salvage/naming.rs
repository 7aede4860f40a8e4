//! Telling which table a tree belongs to, once the schema no longer says.

use super::Shape;

/// A table with more columns than this is not mistaken for another, even from its older rows.
const DISTINCTIVE_WIDTH: usize = 12;

/// How a tree's first record begins, against how a table's do. Better is less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beginning {
    /// As theirs.
    Alike,
    /// There is no telling.
    Unknown,
    /// Not as theirs.
    Unlike,
}

/// A definition that a tree may have had, and what speaks for it besides its shape.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    /// Its stored columns.
    pub shape: &'a Shape,
    /// Whether an older copy has that table at this very page.
    pub same_root: bool,
    /// Whether it is the definition that this file should have.
    pub expected: bool,
    /// Whether another tree has been taken for that table already.
    pub has_rows: bool,
    /// What the first record shows.
    pub beginning: Beginning,
}

impl Claim<'_> {
    /// How well it suits some of the tree's records: the least is best. `None` if it is unlikely.
    pub fn rank(&self, sample: &[&[u8]]) -> Option<impl Ord + use<>> {
        let (fit, width) = (self.shape.fit(sample.iter().copied()), self.shape.0.len());
        // A few values fit the start of almost any wide table, which proves nothing.
        let is_likely = fit.is_plausible() && (self.same_root || 2 * fit.width > width);
        (sample.is_empty() || is_likely).then_some((
            (fit.impossible, fit.oddities),
            fit.width != width && !(self.expected && width > DISTINCTIVE_WIDTH),
            !self.same_root,
            self.beginning,
            self.has_rows,
            !self.expected,
        ))
    }
}

impl Shape {
    /// Whether these records fit it, and are too wide to do so by chance.
    pub fn surely_fits(&self, sample: &[&[u8]]) -> bool {
        let fit = self.fit(sample.iter().copied());
        fit.is_plausible() && fit.width > DISTINCTIVE_WIDTH
    }
}
