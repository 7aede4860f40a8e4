//! The readers and writers of this crate, judged by SQLite itself.

#![allow(clippy::unwrap_used)]

mod fts;
mod header;
mod malformed;
mod pages;
mod salvage;
mod wal;
