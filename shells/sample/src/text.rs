//! Generated text whose vocabulary keeps growing, as a real history's does.

use fastrand::Rng;

const SYLLABLES: [&str; 24] = [
    "ka", "lo", "min", "ter", "su", "bra", "del", "vi", "nor", "pa", "qui", "ros", "tan", "ul",
    "we", "xen", "yo", "zil", "che", "fa", "gor", "hi", "jem", "ost",
];
const FOREIGN: [&str; 5] = ["café", "crêpe", "东京塔", "Zoë", "привет"];

/// About `bytes` of words: a few common ones, and a long tail.
pub(crate) fn words(rng: &mut Rng, bytes: usize) -> String {
    let mut text = String::with_capacity(bytes + 16);
    while text.len() < bytes {
        match rng.u8(..100) {
            0 => text += FOREIGN[rng.usize(..FOREIGN.len())],
            1..4 => text += &rng.u32(..).to_string(),
            share => (0..[1, 2, 2, 3, 4][usize::from(share) % 5])
                .for_each(|_| text += SYLLABLES[rng.usize(..SYLLABLES.len())]),
        }
        text.push(' ');
    }
    text
}
