//! Damage is believed only when a second reading finds it too.
//!
//! A caller reads the store, adds that verdict to its [`Readings`], and reads again for as long as it
//! is told to. Readings that keep disagreeing show a failing disk or mount, and prove nothing.

use super::Verdict;

/// The verdicts of successive readings of one store, each made with new connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Readings {
    last: Option<Verdict>,
    count: u8,
}

/// What follows from the readings so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Confirmation {
    /// The last reading stands.
    Stands,
    /// The store must be read again.
    ReadAgain,
    /// The same bytes do not come back twice, so nothing is known of them.
    Unsteady,
}

impl Readings {
    const MOST: u8 = 3;

    /// Adds a reading. Once damage has been seen, only two in a row that agree settle the matter.
    pub fn add(&mut self, verdict: Verdict) -> Confirmation {
        let before = self.last.replace(verdict);
        self.count = self.count.saturating_add(1);
        let stands = match verdict {
            Verdict::Busy(_) => true,
            Verdict::Corrupt(_) => before == Some(verdict),
            Verdict::Ok | Verdict::Empty(_) => before.is_none_or(|before| before == verdict),
        };
        if stands {
            Confirmation::Stands
        } else if self.count < Self::MOST {
            Confirmation::ReadAgain
        } else {
            Confirmation::Unsteady
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Confirmation::*;
    use super::*;
    use crate::health::{Damage, Obstacle};

    fn after<const N: usize>(verdicts: [Verdict; N]) -> [Confirmation; N] {
        let mut readings = Readings::default();
        verdicts.map(|verdict| readings.add(verdict))
    }

    #[test]
    fn only_damage_needs_a_second_reading() {
        let (bad, busy) = (Verdict::Corrupt(Damage::Tables), Verdict::Busy(Obstacle::Io));
        assert_eq!(after([Verdict::Ok]), [Stands]);
        assert_eq!(after([bad, bad]), [ReadAgain, Stands]);
        assert_eq!(after([bad, busy]), [ReadAgain, Stands]);
        assert_eq!(after([bad, Verdict::Ok, Verdict::Ok]), [ReadAgain, ReadAgain, Stands]);
        assert_eq!(after([bad, Verdict::Ok, bad]), [ReadAgain, ReadAgain, Unsteady]);
    }
}
