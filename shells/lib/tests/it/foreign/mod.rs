//! Files of other programs: a healthy one is left as it is, and a damaged one loses nothing in silence.

mod plugins;
mod program;
mod quiet_losses;
mod samples;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use statekeep::{Depth, Health, Progress, Root, Salvaged, Tolerance, Verdict, check};
use tempfile::TempDir;

/// All that a file holds, as its own program reads it.
#[derive(Debug, PartialEq)]
struct Contents {
    schema: BTreeSet<String>,
    /// Each row with its rowid, so that none is there twice.
    tables: BTreeMap<String, BTreeSet<String>>,
    settings: Vec<String>,
}

fn texts(path: &Path, query: &str) -> Vec<String> {
    let db = program::open(path);
    let mut query = db.prepare(query).unwrap();
    let width = query.column_count();
    let row = |row: &statekeep::rusqlite::Row<'_>| {
        let text = |at| {
            row.get::<_, String>(at).unwrap_or_else(|_| format!("{:?}", row.get_ref_unwrap(at)))
        };
        Ok(Vec::from_iter((0..width).map(text)).join("|"))
    };
    query.query_map([], row).unwrap().map(Result::unwrap).collect()
}

impl Contents {
    fn of(path: &Path) -> Self {
        let names = "SELECT wr || name FROM pragma_table_list WHERE schema = 'main' AND name IN
                     (SELECT name FROM sqlite_master WHERE rootpage > 0)";
        let rows = |listed: String| {
            let (name, id) = (&listed[1..], if listed.starts_with('0') { "oid, " } else { "" });
            let id = if name == "sqlite_sequence" { "" } else { id };
            let query = format!("SELECT {id}* FROM \"{}\" NOT INDEXED", name.replace('"', "\"\""));
            (name.to_owned(), texts(path, &query).into_iter().collect())
        };
        let settings = [
            "encoding",
            "page_size",
            "auto_vacuum",
            "journal_mode",
            "user_version",
            "application_id",
        ];
        Self {
            schema: texts(path, "SELECT name, type, tbl_name, sql FROM sqlite_master")
                .into_iter()
                .collect(),
            tables: texts(path, names).into_iter().map(rows).collect(),
            settings: settings
                .iter()
                .flat_map(|name| texts(path, &format!("PRAGMA {name}")))
                .collect(),
        }
    }
}

/// What the file's own program finds wrong with it. An FTS4 index may leave rows out on purpose.
fn complaints(path: &Path) -> Vec<String> {
    let tables = texts(
        path,
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('some', 'vectors')",
    );
    let check = |table: String| {
        texts(path, &format!("PRAGMA integrity_check(\"{}\")", table.replace('"', "\"\"")))
    };
    let all = tables.into_iter().chain(["sqlite_master".into()]).flat_map(check);
    all.filter(|line| line != "ok").collect()
}

/// A file in a folder that is no home, beside a Hermes store that could lend it a schema.
struct Scene {
    root: Root,
    file: PathBuf,
    output: PathBuf,
    _dir: TempDir,
}

impl Scene {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (home, folder) = (dir.path().join("home"), dir.path().join("program"));
        [&home, &folder].iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let spec = statekeep_sample::Spec::new(statekeep_sample::Layout::External);
        statekeep_sample::Spec { messages: 1, ..spec }.write(&home.join("state.db")).unwrap();
        let root = Root::open(home).unwrap();
        Self { root, file: folder.join("state.db"), output: folder.join("out.db"), _dir: dir }
    }

    fn with(sql: &str) -> Self {
        let scene = Self::new();
        program::open(&scene.file).execute_batch(sql).unwrap();
        scene
    }

    fn check(&self) -> Health {
        check(&self.file, Depth::Deep, &Progress::default()).unwrap()
    }

    fn salvage(&self) -> Salvaged {
        self.root.salvage(&self.file, &self.output).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(&self.file).unwrap();
        change(&mut bytes);
        fs::write(&self.file, bytes).unwrap();
    }

    fn number(&self, query: &str) -> usize {
        program::open(&self.file).query_row(query, [], |row| row.get::<_, i64>(0)).unwrap() as usize
    }

    fn page(&self, number: usize) -> Vec<u8> {
        fs::read(&self.file).unwrap()[(number - 1) * 4096..][..4096].into()
    }

    fn put_page(&self, number: usize, page: &[u8]) {
        self.edit(|bytes| bytes[(number - 1) * 4096..][..4096].copy_from_slice(page));
    }

    /// The number of a table's or an index's `nth` leaf.
    fn leaf(&self, name: &str, nth: usize) -> usize {
        let leaves =
            format!("SELECT pageno FROM dbstat WHERE name = '{name}' AND pagetype = 'leaf'");
        self.number(&format!("{leaves} LIMIT 1 OFFSET {nth}"))
    }

    fn zero_root_of(&self, name: &str) {
        let page =
            self.number(&format!("SELECT rootpage FROM sqlite_master WHERE name = '{name}'"));
        self.edit(|bytes| bytes[(page - 1) * 4096..][..4096].fill(0));
    }
}

const ROWS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
    INSERT INTO t SELECT i, printf('row %d %60s', i, 'x') FROM n";

fn scene(table: &str, then: &str) -> Scene {
    Scene::with(&format!("{table}; {ROWS}; {then}"))
}

fn plain(then: &str) -> Scene {
    scene("CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT)", then)
}

/// Runs `test` on random files. `STATEKEEP_SEEDS` says how many, from `STATEKEEP_FIRST_SEED` on.
fn for_random_files(usual: u64, test: impl Fn(&Scene, &mut Rng)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let first = number("STATEKEEP_FIRST_SEED").unwrap_or(0);
    for seed in first..first + number("STATEKEEP_SEEDS").unwrap_or(usual) {
        let (scene, mut rng) = (Scene::new(), Rng::with_seed(seed));
        println!("seed {seed}");
        program::write(&scene.file, &mut rng);
        test(&scene, &mut rng);
    }
}

#[test]
fn a_healthy_file_is_ok_unchanged_by_repair_and_salvaged_whole() {
    for_random_files(40, |scene, _| {
        let (contents, bytes) = (Contents::of(&scene.file), fs::read(&scene.file).unwrap());
        assert_eq!(complaints(&scene.file), [""; 0]);
        let health = scene.check();
        assert_eq!(health.verdict, Verdict::Ok, "{health:?}");
        assert_eq!(scene.root.repair(&scene.file, Tolerance::BestEffort).unwrap().steps, []);
        let salvaged = scene.salvage();
        assert!(fs::read(&scene.file).unwrap() == bytes);
        assert!(salvaged.lossless() && salvaged.rebuilt_indexes.is_empty(), "{salvaged:?}");
        let copy = Contents::of(&scene.output);
        assert_eq!((&copy.schema, &copy.settings), (&contents.schema, &contents.settings));
        assert_eq!(changed_tables(&contents, &copy, &salvaged), [""; 0]);
        assert!(copy == contents);
        assert_eq!(complaints(&scene.output), [""; 0]);
    });
}

/// The tables that differ, but for those that SQLite computes.
fn changed_tables(before: &Contents, after: &Contents, salvaged: &Salvaged) -> Vec<String> {
    let is_computed = |name: &str| {
        let is_part = |index: &String| {
            name.starts_with(&format!("{index}_")) && salvaged.table(name).is_none()
        };
        name.starts_with("sqlite_") || salvaged.rebuilt_indexes.iter().any(is_part)
    };
    let differs =
        |(name, rows): &(&String, _)| !is_computed(name) && after.tables.get(*name) != Some(*rows);
    before.tables.iter().filter(differs).map(|(name, _)| name.clone()).collect()
}

/// Destroys whole pages or the header. SQLite keeps no checksums, so nothing can see other damage.
fn damage(scene: &Scene, rng: &mut Rng) {
    let (size, count) = (scene.number("PRAGMA page_size"), scene.number("PRAGMA page_count"));
    let trees =
        texts(&scene.file, "SELECT CAST(pageno AS TEXT) FROM dbstat WHERE pagetype <> 'overflow'");
    let tops = texts(&scene.file, "SELECT CAST(pageno AS TEXT) FROM dbstat WHERE path = '/'");
    scene.edit(|bytes| {
        let mut spoil = |pages: &[String]| {
            let page: usize = pages[rng.usize(..pages.len())].parse().unwrap();
            bytes[(page - 1) * size..][..size].fill(0);
        };
        match count * 31 % 7 {
            0 => spoil(&trees),
            1 => (0..3).for_each(|_| spoil(&trees)),
            2 => (0..2).for_each(|_| spoil(&tops)),
            3 => bytes[..size].fill(0),
            4 => bytes[..100].fill(0),
            5 => bytes.truncate(rng.usize(1..count) * size),
            _ => rng.fill(&mut bytes[count / 2 * size..][..size]),
        }
    });
}

#[test]
fn a_damaged_file_loses_no_row_in_silence_and_gains_none() {
    for_random_files(80, |scene, rng| {
        let before = Contents::of(&scene.file);
        damage(scene, rng);
        let salvaged = scene.salvage();
        if salvaged.holds_nothing {
            return assert!(!salvaged.lossless());
        }
        let after = Contents::of(&scene.output);
        let changed = changed_tables(&before, &after, &salvaged);
        for name in &changed {
            let is_told = salvaged.table(name).map_or(!salvaged.lossless(), |it| !it.lossless());
            assert!(is_told, "{name}: {salvaged:?}");
        }
        for table in salvaged.tables.iter().filter(|table| changed.contains(&table.name)) {
            let invented = after.tables[&table.name].difference(&before.tables[&table.name]);
            assert!(invented.count() as u64 <= table.partial, "{table:?}");
        }
        let mut new = after.tables.keys().filter(|name| !before.tables.contains_key(*name));
        assert!(
            new.all(|name| salvaged.lost_and_found.contains(name) || name == "statekeep_set_aside")
        );
        if salvaged.lossless() {
            let own = |it: &Contents| {
                Vec::from_iter(
                    it.schema.iter().filter(|it| !it.starts_with("sqlite_stat")).cloned(),
                )
            };
            assert_eq!(own(&after), own(&before));
            assert!(after.settings == before.settings || !salvaged.lost_settings.is_empty());
            assert_eq!(complaints(&scene.output), [""; 0]);
        }

        let bytes = fs::read(&scene.file).unwrap();
        let repaired = scene.root.repair(&scene.file, Tolerance::BestEffort).unwrap();
        if let Some(kept) = &repaired.set_aside {
            assert!(fs::read(kept).unwrap() == bytes);
        }
        if !repaired.rows_lost && !repaired.after.is_trouble() {
            let is_search = |name: &&String| {
                ["_data", "_idx", "_docsize", "_config"].iter().any(|end| name.ends_with(end))
            };
            let changed = changed_tables(&before, &Contents::of(&scene.file), &salvaged);
            assert_eq!(changed.iter().find(|name| !is_search(name)), None, "{repaired:?}");
        }
    });
}
