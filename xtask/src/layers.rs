//! Fails on an import that runs upward, and on an `impl` of an owner outside its folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A crate's modules, lowest layer first. Those in one layer may not use each other, unless `+` joins them.
type Layers = &'static [&'static str];

const CORE: Layers = &[
    "error+cursor+limits",
    "sys",
    "format",
    "shared appended group_protocol",
    "store claim",
    "index record batch",
    "base query",
    "read",
    "commit follow",
    "maintain",
    "admin",
    "host",
    "handle",
    "listing",
    "watch",
    "state topics groups schedule",
    "archive internal parsers replica transfer",
];

const OWNERS: [(&str, &str); 13] = [
    ("Control", "shared"),
    ("Store", "store"),
    ("FrameWriter", "store"),
    ("SegmentSource", "store"),
    ("Indexes", "index"),
    ("Chains", "base"),
    ("ReadView", "read"),
    ("Committer", "commit"),
    ("Judge", "commit"),
    ("TailWatcher", "follow"),
    ("Maintainer", "maintain"),
    ("Journal", "host"),
    ("Engine", "handle"),
];

/// What is wrong with the engine's source in this directory, a line each.
pub fn check(source: &Path) -> io::Result<Vec<String>> {
    let exports = exports(&fs::read_to_string(source.join("lib.rs"))?);
    let mut faults = Vec::new();
    for path in files(source)? {
        let name = path.strip_prefix(source).unwrap_or(&path);
        if name != "lib.rs" {
            let found = faults_of(name, &fs::read_to_string(&path)?, &exports);
            faults.extend(found.into_iter().map(|fault| format!("{}: {fault}", name.display())));
        }
    }
    Ok(faults)
}

fn files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}

fn faults_of(file: &Path, text: &str, exports: &HashMap<String, String>) -> Vec<String> {
    let module = file.iter().next().and_then(|first| Path::new(first).file_stem()?.to_str()).unwrap_or_default();
    let Some((own_layer, own_group)) = place_of(module) else {
        return vec![format!("`{module}` has no layer in xtask/src/layers.rs")];
    };
    let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
    let (code, mut faults) = (without_comments(text), Vec::new());
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| code.match_indices(root).map(|(at, _)| &code[at + root.len()..]));
    for name in paths.flat_map(first_names) {
        let used = exports.get(name).map_or(name, String::as_str);
        if place_of(used).is_some_and(|(layer, group)| layer >= own_layer && group != own_group) {
            faults.push(format!("`{module}` may not use `{name}`, which is in `{used}`"));
        }
    }
    faults.extend(code.contains("crate::*").then(|| "`crate::*` hides what is used".to_owned()));
    let impls = code.lines().filter(|line| line.trim_start().starts_with("impl"));
    let implemented: Vec<_> = impls.filter_map(|line| line.split(" {").next()?.rsplit([' ', ':']).next()).collect();
    let strays = OWNERS.iter().filter(|(owner, home)| *home != module && implemented.contains(owner));
    faults.extend(strays.map(|(owner, home)| format!("the methods of `{owner}` belong in `{home}`")));
    faults
}

fn place_of(module: &str) -> Option<(usize, &'static str)> {
    let groups = CORE.iter().enumerate().flat_map(|(layer, groups)| groups.split(' ').map(move |group| (layer, group)));
    groups.into_iter().find(|(_, group)| group.split('+').any(|name| name == module))
}

/// Unit tests, which come last in their file, may use anything.
fn without_comments(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap_or_default();
    code.lines().map(|line| line.split("//").next().unwrap_or_default()).collect::<Vec<_>>().join("\n")
}

/// The module that each name at the crate's root comes from.
fn exports(root: &str) -> HashMap<String, String> {
    let (code, mut exports) = (without_comments(root), HashMap::new());
    for (module, rest) in code.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next()?.split_once("::")) {
        let names = rest.trim_end_matches('}').split(',').filter_map(|path| path.rsplit([':', '{', ' ', '\n']).next());
        exports.extend(names.filter(|name| !name.is_empty()).map(|name| (name.to_owned(), module.to_owned())));
    }
    exports
}

/// The first name of the path that `code` begins with, or of each path in its braces.
fn first_names(code: &str) -> Vec<&str> {
    fn name(code: &str) -> &str {
        code.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or_default()
    }
    if !code.starts_with('{') {
        return vec![name(code)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, character) in code.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (character, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => names.push(name(&code[at + 1..])),
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_reach_upward_is_a_fault() {
        let exports = exports("pub use handle::{\n    Info, Log,\n};\npub use error::Result;");
        let count = |file: &str, text| faults_of(file.as_ref(), text, &exports).len();
        for upward in [
            "use crate::maintain::Tasks;",
            "use crate::{Result, Log};",
            "use crate::{format::{Mark, Tail}, follow::TailWatcher};",
            "fn f() { super::super::handle::open(); }",
            "impl Maintainer {}",
            "impl Drop for crate::store::Store {}",
            "use crate::*;",
        ] {
            assert_eq!(count("commit/judge.rs", upward), 1, "{upward}");
        }
        assert_eq!(count("commit/judge.rs", "use crate::{Result, read::Walk}; // crate::Log\nimpl Judge {}"), 0);
        assert_eq!(count("unheard_of.rs", ""), 1);
    }
}
