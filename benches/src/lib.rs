//! The generated stores that the benchmarks and `scripts/figures` run on.

use std::error::Error;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use statekeep::Root;
use statekeep::rusqlite::Connection;
use statekeep_sample::{Layout, Spec};

/// The profile whose rows a rekey rewrites.
pub const RENAMED: &str = "mybot";

/// Without such a row to go by, a rebuild would leave the index marked stale.
const INDEX_ONE_NUL: &str = "INSERT INTO messages_fts_trigram(rowid, content, tool_name)
    SELECT * FROM messages_fts_trigram_src WHERE instr(CAST(content AS BLOB), x'00') LIMIT 1";

/// What a store is like.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its schema.
    pub layout: Layout,
    /// Roughly what its messages and their search indexes take.
    pub megabytes: usize,
    /// How many sessions it has. A quarter of them have a route and other gateway rows.
    pub sessions: usize,
    /// How many sessions in a hundred are those of [`RENAMED`].
    pub percent: usize,
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layout, megabytes, sessions, percent } = self;
        write!(out, "{layout:?}-{megabytes}MB-{sessions}-sessions-{percent}-percent")
    }
}

impl Shape {
    /// The store of this shape in `folder`, which is made unless an earlier run left it there.
    pub fn kept_in(self, folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
        let kept = folder.join(format!("{self}.db"));
        if kept.exists() {
            return Ok(kept);
        }
        // The others are near misses, which a rekey must tell apart.
        let others = ["default", "mybot2", "my_bot"].into_iter().cycle();
        let names = std::iter::repeat_n(RENAMED, self.percent).chain(others).take(100);
        let spec = Spec {
            sessions: self.sessions,
            routes: self.sessions / 4,
            profiles: names.map(String::from).collect(),
            ..Spec::megabytes(self.layout, self.megabytes)
        };
        fs::create_dir_all(folder)?;
        let home = tempfile::tempdir_in(folder)?;
        let store = home.path().join("state.db");
        spec.write_unindexed(&store)?;
        if self.layout == Layout::External {
            Connection::open(&store)?.execute_batch(INDEX_ONE_NUL)?;
        }
        Root::open(home.path())?.with_user_home(home.path()).reindex(&store)?;
        fs::rename(store, &kept)?;
        Ok(kept)
    }
}

#[cfg(test)]
mod tests {
    use statekeep::{Depth, Progress, Verdict};

    use super::*;

    #[test]
    fn a_generated_store_is_sound_has_its_share_and_is_made_once() {
        let folder = tempfile::tempdir().unwrap();
        for layout in Layout::ALL {
            let shape = Shape { layout, megabytes: 2, sessions: 800, percent: 90 };
            let store = shape.kept_in(folder.path()).unwrap();
            let health = statekeep::check(&store, Depth::Deep, &Progress::default()).unwrap();
            assert_eq!((health.verdict, health.warnings.len()), (Verdict::Ok, 0));
            let db = Connection::open(&store).unwrap();
            let count = |sql| db.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
            assert_eq!(count("SELECT count(*) FROM sessions WHERE profile_name = 'mybot'"), 720);
            assert!(count("SELECT count(*) FROM messages_fts_trigram('zeppelin')") > 0);
            assert_eq!(count("SELECT count(*) FROM state_meta WHERE key = 'fts_stale'"), 0);
            drop(db);

            fs::write(&store, "kept").unwrap();
            assert_eq!(fs::read(shape.kept_in(folder.path()).unwrap()).unwrap(), b"kept");
        }
    }
}
