//! Imports point one way in every shell, and the generic crate knows no application.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// For each top module of a crate, the names after its `crate::`s.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn shells() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The first name of each path that follows `start`, also inside braces.
fn names_after(start: &str, code: &str) -> Vec<String> {
    let name = |text: &str| {
        String::from_iter(
            text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_'),
        )
    };
    let mut names = Vec::new();
    for rest in code.split(start).skip(1) {
        let Some(group) = rest.strip_prefix('{') else {
            names.push(name(rest));
            continue;
        };
        let mut depth = 0;
        let items = group.split(';').next().unwrap().split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        });
        names.extend(items.map(name).filter(|name| !name.is_empty()));
    }
    names
}

fn imports(src: &Path) -> Imports {
    let mut imports = Imports::new();
    for file in files_in(src).iter().filter(|file| file.extension().is_some_and(|end| end == "rs"))
    {
        let inner = file.strip_prefix(src).unwrap().with_extension("");
        let top = inner.iter().next().unwrap().to_str().unwrap().to_owned();
        // A test may build its subject through the facade.
        if ["lib", "main"].contains(&top.as_str()) || inner.to_str().unwrap().ends_with("_tests") {
            continue;
        }
        let text = fs::read_to_string(file).unwrap();
        let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
        let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n");
        let depth = inner.iter().count() - usize::from(inner.ends_with("mod"));
        let climbs = names_after(&format!("\nuse {}", "super::".repeat(depth)), &code);
        let names = names_after("crate::", &code).into_iter().chain(climbs);
        imports.entry(top.clone()).or_default().extend(names.filter(|name| *name != top));
    }
    imports
}

/// The modules that are in a cycle, or that import from one or from the crate's root.
fn tangled(mut imports: Imports) -> Imports {
    while let Some(lowest) = imports.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone())
    {
        imports.remove(&lowest);
        imports.values_mut().for_each(|used| _ = used.remove(&lowest));
    }
    imports
}

#[test]
fn no_shell_has_a_cycle_or_imports_through_its_own_root() {
    for shell in fs::read_dir(shells()).unwrap() {
        let imports = imports(&shell.unwrap().path().join("src"));
        assert!(imports.values().any(|used| !used.is_empty()));
        assert_eq!(tangled(imports), Imports::new());
    }
}

#[test]
fn a_cycle_and_an_import_through_the_root_are_found() {
    let dir = tempfile::tempdir().unwrap();
    for (file, code) in [
        ("a.rs", "use crate::{c::{X, Y}, b};"),
        ("b.rs", "\nuse super::a::Z;"),
        ("c.rs", "// crate::a"),
        ("d.rs", "fn f() -> crate::Error {}"),
    ] {
        fs::write(dir.path().join(file), code).unwrap();
    }
    assert_eq!(Vec::from_iter(tangled(imports(dir.path())).into_keys()), ["a", "b", "d"]);
}

#[test]
fn the_generic_crate_has_no_word_of_hermes() {
    let generic = shells().join("sqlite");
    for file in files_in(&generic.join("src")).into_iter().chain([generic.join("Cargo.toml")]) {
        let text = fs::read_to_string(&file).unwrap().to_lowercase();
        for word in ["hermes", "messages", "session_id", "state_meta", "state.db", "gateway"] {
            assert!(!text.contains(word), "{} has {word}", file.display());
        }
    }
}
