//! The private parsers, for the fuzz targets. This is no part of the API.

#![allow(missing_docs)]

use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;

use crate::identity::{self, Rewrite};
use crate::merge::import::Scratch;
use crate::snapshot::manifest::Manifest;
use crate::sqlite::SchemaObject;
use crate::{
    GatewayHost, ProfileName, Progress, RebuiltIndex, Result, Root, Yaml, gateway, history, search,
};

pub fn rekey_route(
    root: &Root,
    old: &ProfileName,
    new: &ProfileName,
    entry: &[u8],
) -> Option<String> {
    Rewrite::rename(root, old, new).column("entry_json", entry)
}

pub fn without_members(object: &str, goes: impl Fn(&str) -> bool) -> Result<String> {
    identity::without_members(object, goes)
}

pub fn yaml(text: &str) -> Yaml {
    Yaml(text.into())
}

/// The paths that a manifest names, and the manifest written again.
pub fn manifest(text: &str) -> Result<(Vec<String>, String)> {
    let manifest = Manifest::parse(text)?;
    let paths = manifest.files.keys().chain(manifest.absent()).map(ToString::to_string);
    Ok((paths.collect(), serde_json::to_string(&manifest)?))
}

pub fn import_and_export(shape: &Connection, line: &[u8]) -> Result<Vec<u8>> {
    let (db, mut out) = (Connection::open_in_memory()?, Vec::new());
    Scratch::new(&db, shape)?.add_line(line)?;
    history::export::export(&db, &mut out, &Progress::default())?;
    Ok(out)
}

pub fn answer(root: &Root, host: &mut impl GatewayHost, line: &[u8]) -> Value {
    gateway::server::respond(&gateway::server::read_request(line), root, host)
}

/// An FTS5 table's columns, and whether it keeps its own text.
pub fn declaration(sql: &str) -> Option<(Vec<String>, bool)> {
    let table = SchemaObject {
        kind: "table".into(),
        name: "t".into(),
        table: "t".into(),
        root_page: 0,
        sql: sql.into(),
    };
    let index = search::indexes(&[table]).pop()?;
    Some((index.columns, index.source == search::Source::Own))
}

pub fn rebuild(db: &mut Connection, path: &Path) -> Result<Vec<RebuiltIndex>> {
    search::rebuild_private(db, path, None, &Progress::default())
}
