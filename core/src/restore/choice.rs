//! Which snapshot is meant by "the latest".

/// What a listing says of a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// Whether it was taken to be kept, and not only to undo a restore or a merge.
    pub is_backup: bool,
    /// Whether its store was sound, or did not exist yet.
    pub is_fit: bool,
    /// Whether it has any session or message.
    pub has_rows: bool,
}

/// The position of the latest, given all of a profile's from the newest on.
///
/// One with no history is taken only if none has any: a backup that ran after the store was lost,
/// or on a new machine before the restore, must not stand in for all that came before.
pub fn latest(newest_first: &[Offer]) -> Option<usize> {
    let is_usable = |offer: &Offer| offer.is_backup && offer.is_fit;
    let with_rows = newest_first.iter().position(|offer| is_usable(offer) && offer.has_rows);
    with_rows.or_else(|| newest_first.iter().position(is_usable))
}
