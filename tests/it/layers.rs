//! The house rule of `docs/architecture.md`: a module imports only from lower ranks.

use std::{
    fs,
    path::{Path, PathBuf},
};

const RANKS: [&[&str]; 9] = [
    &["time", "files", "json", "retry"],
    &["mail", "net", "secrets", "health"],
    &["config", "attachments"],
    &["store", "provider"],
    &["queue", "payload"],
    &["sync", "forward", "outbox", "tools"],
    &["server"],
    &["daemon"],
    &["cli"],
];

fn may_import(module: &str, imported: &str) -> bool {
    let rank =
        |name| RANKS.iter().position(|rank| rank.contains(&name)).unwrap_or_else(|| panic!("{name} has no rank"));
    match (module, imported) {
        _ if module == imported => true,
        ("sandbox", _) => imported == "mail",
        (_, "sandbox") => module == "cli",
        _ => rank(imported) < rank(module),
    }
}

/// The top-level modules that `source` names, from a file that is `depth` modules below the crate's root.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code: String =
        source.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(str::split_whitespace).collect();
    let code = code.split("#[cfg(test)]modtests{").next().unwrap().replace(&"super::".repeat(depth), "crate::");
    let name = |path: &str| path.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect::<String>();
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let mut nesting = 0;
        for (at, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            nesting += i32::from(c == '{') - i32::from(c == '}');
            match (c, nesting) {
                (_, 0) => break,
                ('{' | ',', 1) => found.push(name(&path[at + 1..])),
                _ => {}
            }
        }
        found.push(name(path));
    }
    found.retain(|name| !name.is_empty());
    found
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned())),
    }
}

#[test]
fn no_import_points_upward_or_sideways() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut checked = 0;
    for file in sources(&root) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let modules: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        if !matches!(modules[0], "lib" | "main") {
            for imported in imports(&fs::read_to_string(&file).unwrap(), modules.len()) {
                assert!(may_import(modules[0], &imported), "{} imports {imported}", file.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 100);
}

#[test]
fn the_check_sees_every_form_of_import() {
    let source = "use crate::{\n store::{Db, Tx},\n time,\n};\nfn f() { crate::cli::main(); super::super::sync::x(); super::y() }";
    assert_eq!(imports(source, 2), ["store", "time", "cli", "sync"]);
    assert!(!may_import("store", "provider") && !may_import("mail", "cli") && !may_import("sync", "sandbox"));
}
