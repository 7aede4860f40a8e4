//! SQLite file formats.
