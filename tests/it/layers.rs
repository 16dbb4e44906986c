//! The import rules of `docs/architecture.md`: a module imports only from lower ranks, and the files of a folder do
//! not import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const RANKS: [&[&str]; 10] = [
    &["time", "files", "json", "retry", "this_program", "allocator"],
    &["mail", "net", "secrets", "health"],
    &["config", "attachments", "extract", "state"],
    &["store", "provider", "agent"],
    &["queue", "e2a_format"],
    &["indexer"],
    &["sync", "forward", "outbox", "tools"],
    &["server", "notices"],
    &["daemon"],
    &["cli"],
];

/// The folders under `src/` that may hold no import circle, at any depth.
const WITHOUT_CIRCLES: &[&str] = &["agent", "cli", "forward", "outbox", "server", "state", "sync"];

/// A module's path from the crate's root, such as `["cli", "shared", "print"]`.
type Module = Vec<String>;

/// The source text of each module.
struct Sources(BTreeMap<Module, String>);

impl Sources {
    fn of_this_crate() -> Sources {
        let mut sources = Sources(BTreeMap::new());
        sources.read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        sources.0.retain(|module, _| !matches!(module[0].as_str(), "lib" | "main"));
        sources
    }

    fn read_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let mut module = parent.to_vec();
            module.extend(path.file_stem().unwrap().to_str().filter(|&name| name != "mod").map(str::to_owned));
            if path.is_dir() {
                self.read_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(module, fs::read_to_string(path).unwrap());
            }
        }
    }

    /// Every pair of a module and another module that it names. Inline unit tests are left out.
    fn imports(&self) -> BTreeSet<(&Module, &Module)> {
        let mut imports = BTreeSet::new();
        for (module, source) in &self.0 {
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let named = paths(code).into_iter().filter_map(|path| self.resolve(module, &path));
            imports.extend(named.filter(|&imported| imported != module).map(|imported| (module, imported)));
        }
        imports
    }

    /// The innermost module on `path`, as written in `from`. A path into another crate resolves to `from` itself.
    fn resolve(&self, from: &Module, path: &[&str]) -> Option<&Module> {
        let mut full = from.clone();
        for &segment in path {
            match segment {
                "crate" => full.clear(),
                "super" => drop(full.pop()),
                "self" => {}
                name => full.push(name.to_owned()),
            }
        }
        (1..=full.len()).rev().find_map(|length| Some(self.0.get_key_value(&full[..length])?.0))
    }

    /// Describes one import circle for each folder, at or under `root`, that has any.
    ///
    /// The members of a folder are its `mod.rs`, its other files, and each subfolder as a whole. Declaring a child
    /// with `mod` is not an import, so a child may use its parent as long as the parent does not use that child.
    fn circles(&self, root: &str) -> Vec<String> {
        let root: Module = root.split('/').map(str::to_owned).collect();
        assert!(self.0.contains_key(&root), "there is no module {root:?}");
        let mut folders: BTreeMap<String, Graph> = BTreeMap::new();
        for (from, to) in self.imports() {
            let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            if from[..depth].starts_with(&root) && !from.iter().any(|name| name == "tests") {
                let [from_member, to_member] = [from, to].map(|module| module.get(depth).map_or("mod", String::as_str));
                folders.entry(from[..depth].join("/")).or_default().entry(from_member).or_default().insert(to_member);
            }
        }
        let describe = |(folder, graph): (&String, &Graph)| {
            let circle = graph.keys().find_map(|&start| find_circle(graph, &[start]))?;
            Some(format!("{folder}: {}", circle.join(" -> ")))
        };
        folders.iter().filter_map(describe).collect()
    }
}

/// For each member of a folder, the members that it imports.
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Follows imports from the end of `trail` until one leads back into the trail, and returns that circle.
fn find_circle<'a>(graph: &Graph<'a>, trail: &[&'a str]) -> Option<Vec<&'a str>> {
    graph.get(trail.last()?)?.iter().find_map(|&next| match trail.iter().position(|&seen| seen == next) {
        Some(start) => Some([&trail[start..], &[next]].concat()),
        None => find_circle(graph, &[trail, &[next]].concat()),
    })
}

type Tokens<'a> = std::iter::Peekable<std::vec::IntoIter<&'a str>>;

/// Splits code into words, `::` and single characters, without white space and comment lines.
fn tokens(code: &str) -> Tokens<'_> {
    let mut tokens = Vec::new();
    for mut rest in code.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let length = if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens.into_iter().peekable()
}

/// Every path of two or more segments in `code`. `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths(code: &str) -> Vec<Vec<&str>> {
    let (mut tokens, mut found) = (tokens(code), Vec::new());
    while let Some(token) = tokens.next() {
        if tokens.next_if_eq(&"::").is_some() {
            read_path(&mut tokens, vec![token], &mut found);
        }
    }
    found
}

/// Reads what follows `path` and its `::`.
fn read_path<'a>(tokens: &mut Tokens<'a>, mut path: Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    if tokens.next_if_eq(&"{").is_some() {
        while tokens.next_if_eq(&"}").is_none() && tokens.peek().is_some() {
            read_path(tokens, path.clone(), found);
            // Skips `as name`.
            while tokens.next_if(|token| ![",", "}"].contains(token)).is_some() {}
            tokens.next_if_eq(&",");
        }
        return;
    }
    path.extend(tokens.next());
    match tokens.next_if_eq(&"::") {
        Some(_) => read_path(tokens, path, found),
        None => found.push(path),
    }
}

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

#[test]
fn no_import_points_upward_or_sideways() {
    let sources = Sources::of_this_crate();
    let imports = sources.imports();
    assert!(imports.len() > 100);
    for (module, imported) in imports {
        assert!(may_import(&module[0], &imported[0]), "{} imports {}", module.join("::"), imported.join("::"));
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sources = Sources::of_this_crate();
    let circles: Vec<_> = WITHOUT_CIRCLES.iter().flat_map(|folder| sources.circles(folder)).collect();
    assert!(circles.is_empty(), "import circles:\n{}", circles.join("\n"));
}

/// A small crate whose files are empty, except for those given.
fn example(files: &[(&str, &str)]) -> Sources {
    let empty = ["top", "top/a", "top/b", "top/c", "top/c/d", "store", "time", "cli", "sync"].map(|name| (name, ""));
    let module = |name: &str| name.split('/').map(str::to_owned).collect();
    Sources(empty.iter().chain(files).map(|&(name, code)| (module(name), code.to_owned())).collect())
}

#[test]
fn the_check_sees_every_form_of_import() {
    let code = "use crate::{\n store::{Db as D, Tx},\n time,\n};\n// crate::top::c\n\
                fn f() { crate::cli::main(); super::super::sync::x(); super::b::y(); std::fs::read() }";
    let sources = example(&[("top/a", code)]);
    let imported: Vec<_> = sources.imports().into_iter().map(|(_, imported)| imported.join("/")).collect();
    assert_eq!(imported, ["cli", "store", "sync", "time", "top/b"]);
    assert!(!may_import("store", "provider") && !may_import("mail", "cli") && !may_import("sync", "sandbox"));
}

#[test]
fn the_check_finds_every_kind_of_circle() {
    let circles = |files: &[(&str, &str)]| example(files).circles("top").join("; ");
    let a_uses_b = ("top/a", "use super::b::B;");
    assert_eq!(circles(&[a_uses_b, ("top/b", "use crate::top::{a::A};")]), "top: a -> b -> a");
    assert_eq!(
        circles(&[a_uses_b, ("top/b", "use super::c;"), ("top/c/d", "fn f() { super::super::a::g() }")]),
        "top: a -> b -> c -> a"
    );
    assert_eq!(circles(&[("top", "mod a; fn f() { a::g() }"), ("top/a", "use super::T;")]), "top: a -> mod -> a");
    assert_eq!(circles(&[("top/c", "pub use d::D;"), ("top/c/d", "use super::*;")]), "top/c: d -> mod -> d");

    assert_eq!(circles(&[("top", "mod a; mod b; pub struct T;"), a_uses_b, ("top/b", "use super::T;")]), "");
    assert_eq!(circles(&[a_uses_b, ("top/b", "#[cfg(test)]\nmod tests { use crate::top::a; }")]), "");
}
