//! Reading long records through chains that are damaged.

use statekeep_format::salvage::Payloads;
use statekeep_format::salvage::Recovery::{self, Cut, Rejoined, Whole};
use statekeep_format::{PageSet, Pages};

use super::{File, PAGE_SIZE, leaf_of};

/// What an overflow page holds after its link.
const PIECE: usize = PAGE_SIZE - 4;
/// What stays on the leaf of a record that fills its overflow pages.
const LOCAL: usize = 100;
/// The length of a value that fills four overflow pages. Its record has a header of three bytes.
const LENGTH: usize = LOCAL + 4 * PIECE - 3;

fn text(letter: char) -> String {
    format!("printf('%.*c', {LENGTH}, '{letter}')")
}

/// One row, whose chain is pages 3 to 6.
fn one_text() -> File {
    leaf_of(&format!("({})", text('a')))
}

fn link(file: &mut File, page: u32, next: u32) {
    file.bytes_mut(page)[..4].copy_from_slice(&next.to_be_bytes());
}

/// Reads the first row.
fn read_with(payloads: &mut Payloads, file: &File) -> (Recovery, Vec<u8>) {
    let (cell, mut record) = (file.page(2).sound_cell(0).unwrap(), Vec::new());
    let Ok(recovery) = payloads.read(&file.pages(), &cell, &mut record);
    (recovery, record)
}

/// How the first row reads, and how many bytes come from its chain.
fn read(file: &File) -> (Recovery, usize) {
    let (recovery, record) = read_with(&mut Payloads::new(&file.pages()), file);
    (recovery, record.len() - LOCAL)
}

/// Reads the first row, where nothing has claimed the pages in `loose`.
fn rejoin(file: &File, loose: &[u32]) -> (Recovery, Vec<u8>) {
    let mut taken = PageSet::new(file.pages().count());
    for page in (1..=file.pages().count()).filter(|page| !loose.contains(page)) {
        taken.insert(page);
    }
    let Ok(mut payloads) = Payloads::with_loose_chains(&file.pages(), &taken);
    read_with(&mut payloads, file)
}

#[test]
fn a_record_may_end_before_its_last_page_does() {
    let text = "a".repeat(2 * PIECE);
    let file = leaf_of(&format!("('{text}')"));
    let (recovery, record) = read_with(&mut Payloads::new(&file.pages()), &file);
    assert_eq!((recovery, &record[3..]), (Whole, text.as_bytes()));
}

#[test]
fn a_record_is_kept_up_to_the_damage() {
    let sound = one_text();
    assert_eq!(read(&sound), (Whole, 4 * PIECE));
    for (next, pages_kept) in [(99, 2), (0, 2), (1, 2), (3, 2), (6, 3)] {
        let mut file = sound.clone();
        link(&mut file, 4, next);
        assert_eq!(read(&file), (Cut, pages_kept * PIECE), "a link to {next}");
    }
    let cut_short = File(sound.0[..sound.0.len() - 10].to_vec());
    assert_eq!(read(&cut_short), (Cut, 4 * PIECE - 10));
}

#[test]
fn a_page_with_a_bad_link_is_kept_only_if_it_reads_as_text() {
    // A sixteenth of the page may be something else, and six bytes more for characters cut in two.
    for (zeros, invalid, kept) in [(37, 0, true), (20, 17, true), (38, 0, false), (20, 18, false)] {
        let mut file = one_text();
        link(&mut file, 6, 99);
        file.bytes_mut(6)[100..][..zeros].fill(0);
        file.bytes_mut(6)[200..][..invalid].fill(0xff);
        let expected = if kept { (Whole, 4 * PIECE) } else { (Cut, 3 * PIECE) };
        assert_eq!(read(&file), expected, "{zeros} zeros and {invalid} invalid bytes");
    }
}

#[test]
fn a_leaf_full_of_text_that_was_written_over_a_chain_is_not_taken_for_part_of_it() {
    let mut file = one_text();
    file.bytes_mut(6).copy_from_slice(leaf_of("(printf('%.470c', 'b'))").bytes(2));
    assert_eq!(read(&file), (Cut, 3 * PIECE));
}

#[test]
fn a_last_page_of_zeros_is_damage_unless_a_blob_could_fill_half_of_it() {
    for (blob, recovery) in [(PIECE / 2, Whole), (PIECE / 2 - 1, Cut)] {
        let text = format!("printf('%.*c', {}, 'a')", LENGTH - 2 - blob);
        let mut file = leaf_of(&format!("({text}, zeroblob({blob}))"));
        file.bytes_mut(6).fill(0);
        assert_eq!(read(&file).0, recovery, "a blob of {blob} bytes");
    }
}

#[test]
fn a_blob_is_suspect_if_it_turns_to_zeros_just_where_its_last_page_begins() {
    let sound = leaf_of(&format!("(CAST({} AS BLOB))", text('a')));
    let mut wiped = sound.clone();
    wiped.bytes_mut(6).fill(0);
    let zeros = leaf_of(&format!("(zeroblob({LENGTH}))"));
    for (file, suspects) in [(sound, 0), (zeros, 0), (wiped, 2)] {
        let mut payloads = Payloads::new(&file.pages());
        for _ in 0..2 {
            assert_eq!(read_with(&mut payloads, &file).0, Whole);
        }
        assert_eq!([payloads.take_suspects(), payloads.take_suspects()], [suspects, 0]);
    }
}

#[test]
fn a_page_that_many_chains_share_is_not_read_without_end() {
    let file = one_text();
    let mut payloads = Payloads::new(&file.pages());
    let all = Vec::from_iter((0..100).map(|_| read_with(&mut payloads, &file).0));
    assert_eq!((all[0], all[99]), (Whole, Cut));
}

#[test]
fn a_broken_link_is_mended_by_the_loose_chain_of_the_right_length() {
    let mut file = one_text();
    let (_, sound) = rejoin(&file, &[]);
    link(&mut file, 3, 99);
    assert_eq!(rejoin(&file, &[4, 5, 6]), (Rejoined, sound));
    assert_eq!(rejoin(&file, &[5, 6]).0, Cut, "too short");
    link(&mut file, 6, 1);
    assert_eq!(rejoin(&file, &[4, 5, 6]).0, Cut, "it has no end");
}

#[test]
fn of_several_loose_chains_only_one_on_the_very_next_page_is_believed() {
    // The chains are pages 3 to 6, 7 to 10 and 11 to 14.
    let mut file = leaf_of(&format!("({}), ({}), ({})", text('a'), text('b'), text('c')));
    let (_, sound) = rejoin(&file, &[]);
    link(&mut file, 5, 99);
    assert_eq!(rejoin(&file, &[6, 10, 14]), (Rejoined, sound.clone()));
    assert_eq!(rejoin(&file, &[10, 14]).0, Cut);

    // Elsewhere it must be the only one. A page of zeros is none, nor is the end of a longer chain.
    let last = file.bytes(6).to_vec();
    file.bytes_mut(14).copy_from_slice(&last);
    file.bytes_mut(6).fill(0);
    assert_eq!(rejoin(&file, &[6, 9, 10, 14]), (Rejoined, sound));
}
