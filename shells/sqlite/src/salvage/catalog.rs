//! Reading `sqlite_master` from pages, also when its tree is broken.

use std::collections::HashSet;

use statekeep_format::page::{Cell, Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Payloads, Recovery};
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree::{self, Chains};
use statekeep_format::{Encoding, Header, PageSet, Pages, freelist};

use crate::db::ImagePages;
use crate::error::Result;

/// What is left of a file's schema.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// Each object once. One whose text is cut has no `sql`.
    pub(crate) objects: Vec<SchemaObject>,
    /// Whether these are certainly all of them.
    pub complete: bool,
    /// The pages of the schema's tree that could not be read.
    pub(super) bad_pages: Vec<u32>,
    /// That of its first row.
    pub(super) encoding: Option<Encoding>,
}

impl Catalog {
    /// Reads the schema's own tree, and adds its pages to `taken`.
    pub(crate) fn walk(pages: &ImagePages<'_>, taken: &mut PageSet) -> Result<Self> {
        let (mut catalog, mut payloads) =
            (Self { complete: true, ..Self::default() }, Payloads::new(pages));
        let mut read = |cell: &Cell<'_>| catalog.read(pages, &mut payloads, cell);
        let tree = tree::walk(pages, (1, TreeKind::Table), Chains::Follow, taken, &mut read)?;
        Ok(Self {
            complete: catalog.complete && tree.is_sound(),
            bad_pages: tree.bad_pages,
            ..catalog
        })
    }

    fn read(
        &mut self,
        pages: &ImagePages<'_>,
        payloads: &mut Payloads,
        cell: &Cell<'_>,
    ) -> Result<()> {
        let mut record = Vec::new();
        let is_cut = payloads.read(pages, cell, &mut record)? == Recovery::Cut;
        match parse(&record) {
            None => self.complete = false,
            Some((object, encoding)) => {
                self.encoding.get_or_insert(encoding);
                self.objects.push(if is_cut {
                    SchemaObject { sql: String::new(), ..object }
                } else {
                    object
                });
            }
        }
        Ok(())
    }

    /// As [`Self::walk`], and then from every leaf in use that holds nothing but schema rows.
    pub(super) fn recover(
        pages: &ImagePages<'_>,
        header: Option<Header>,
        taken: &mut PageSet,
    ) -> Result<Self> {
        let mut catalog = Self::walk(pages, taken)?;
        if !catalog.bad_pages.is_empty() {
            let mut passed_over = taken.clone();
            take_free_pages(pages, header, &mut passed_over)?;
            let mut buffer = vec![0; pages.geometry().usable()];
            let mut payloads = Payloads::new(pages);
            for number in passed_over.absent() {
                let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
                let Some(page) = page.filter(|page| page.kind == TreeKind::Table) else { continue };
                if page.is_leaf() && page.sound_cells().all(|cell| parse(cell.local).is_some()) {
                    for cell in page.sound_cells() {
                        taken.insert(number);
                        tree::take_chain(pages, &cell, taken)?;
                        catalog.read(pages, &mut payloads, &cell)?;
                    }
                }
            }
        }
        let mut seen = HashSet::new();
        catalog.objects.retain(|o| seen.insert((o.kind == "trigger", o.name.to_ascii_lowercase())));
        Ok(catalog)
    }
}

/// Adds the free pages to `taken`. True if those are certainly all of them.
pub(super) fn take_free_pages(
    pages: &ImagePages<'_>,
    header: Option<Header>,
    taken: &mut PageSet,
) -> Result<bool> {
    if let Some(header) = header
        && freelist::follow(pages, &header, taken)?
    {
        return Ok(true);
    }
    // In a cut file a trunk also lists pages past the end.
    let limit = header.and_then(|header| header.page_count).unwrap_or(0).max(pages.count());
    for trunk in freelist::discover(pages, limit, taken)? {
        for page in trunk.pages() {
            taken.insert(page);
        }
    }
    Ok(false)
}

fn parse(record: &[u8]) -> Option<(SchemaObject, Encoding)> {
    let values: Vec<_> = Fields::new(record)?.map(Field::value).take(6).collect();
    let [Value::Text(kind), Value::Text(name), Value::Text(table), Value::Integer(root), sql] =
        values[..]
    else {
        return None;
    };
    let is_kind =
        |it: &Encoding| ["table", "index", "view", "trigger"].contains(&&*it.decode(kind));
    let encoding = Encoding::ALL.into_iter().find(is_kind)?;
    let text = |bytes| encoding.decode(bytes);
    let sql = if let Value::Text(sql) = sql { text(sql) } else { String::new() };
    let (kind, root_page) = (text(kind), u32::try_from(root).ok()?);
    Some((SchemaObject { kind, name: text(name), table: text(table), root_page, sql }, encoding))
}
