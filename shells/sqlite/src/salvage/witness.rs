//! Asking what is left of a table's indexes whether a row existed.

use statekeep_format::page::TreeKind;
use statekeep_format::record::Value;
use statekeep_format::salvage::Testimony;
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree;

use super::table::Table;
use crate::db::{ImagePages, stand_ins};
use crate::dialect::Outline;
use crate::error::Result;

/// An index that has an entry for every row of its table.
pub(super) struct Witness {
    pub(super) root: u32,
    /// For each of its leading columns that can be looked up, the position in the table.
    pub(super) columns: Vec<usize>,
    /// Whether those columns, which never change, tell one row from all others.
    identifies: bool,
}

/// All that can speak for one table's rows.
#[derive(Default)]
pub(super) struct Witnesses {
    pub(super) indexes: Vec<Witness>,
    /// For the main table, the word index's table of lengths, which is keyed by rowid.
    pub(super) lengths: Option<u32>,
    by_rowid: bool,
}

impl Witnesses {
    pub(super) fn of(table: &Table, objects: &[SchemaObject], outline: Outline) -> Result<Self> {
        let mut witnesses = Self { by_rowid: table.names_rowid(), ..Self::default() };
        let db = stand_ins::model(&[&table.sql])?;
        let stored = || objects.iter().filter(|object| object.root_page != 0);
        for index in stored().filter(|object| object.kind == "index" && object.table == table.name)
        {
            if index.sql.starts_with("CREATE") && db.execute(&index.sql, []).is_err() {
                continue;
            }
            let mut query = db.prepare(
                "SELECT iif(x.\"desc\" OR x.coll <> 'BINARY', NULL, x.name), l.origin = 'pk'
                 FROM pragma_index_list(?) AS l, pragma_index_xinfo(l.name) AS x
                 WHERE l.name = ? AND NOT l.partial AND x.key ORDER BY x.seqno",
            )?;
            let rows = query.query_map([&table.name, &index.name], |row| row.try_into())?;
            let keys: Vec<(Option<String>, bool)> = rows.collect::<rusqlite::Result<_>>()?;
            let Some(&(_, is_primary)) = keys.first() else { continue };
            let names = || keys.iter().map_while(|(name, _)| name.as_deref());
            let columns: Vec<_> = names().map_while(|name| table.position(name)).collect();
            let is_fixed = names().all(|name| outline.keys.contains(&name));
            let identifies =
                columns.len() == keys.len() && (is_primary || (witnesses.by_rowid && is_fixed));
            witnesses.indexes.push(Witness { root: index.root_page, columns, identifies });
        }
        let lengths =
            table.as_main(outline).and_then(|main| stored().find(|it| it.name == main.lengths));
        witnesses.lengths = lengths.map(|o| o.root_page);
        Ok(witnesses)
    }

    /// `value` gives the row's value at a stored position, if that is known.
    pub(super) fn ask_each<'v>(
        &self,
        pages: &ImagePages<'_>,
        rowid: i64,
        value: impl Fn(usize) -> Option<Value<'v>>,
    ) -> Result<Vec<Testimony>> {
        let mut heard = Vec::new();
        for index in self.indexes.iter().filter(|index| index.identifies) {
            let key: Option<Vec<_>> = index.columns.iter().map(|at| value(*at)).collect();
            let Some(mut key) = key else { continue };
            key.extend(self.by_rowid.then_some(Value::Integer(rowid)));
            let found = tree::contains(pages, (index.root, TreeKind::Index), &key)?;
            heard.push(Testimony::from_lookup(found));
        }
        // The search index may lag behind the table, so it is asked last.
        if let (Testimony::Silent, Some(root)) = (Testimony::of_all(&heard), self.lengths) {
            let found = tree::contains(pages, (root, TreeKind::Table), &[Value::Integer(rowid)])?;
            heard.push(Testimony::from_lookup(found));
        }
        Ok(heard)
    }
}
