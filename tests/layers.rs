//! Guards the structure that `src/lib.rs` describes, by reading the source. It needs no lab.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Each source file's path below `src`, and its code without comments and unit tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut found) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".rs") && !name.ends_with("/tests.rs") {
                let text = std::fs::read_to_string(path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code: Vec<_> =
                    code.filter(|line| !line.trim_start().starts_with("//")).collect();
                found.push((name, code.join("\n")));
            }
        }
    }
    assert!(found.len() > 100, "the source was not found");
    found
}

/// The paths in the crate that a file names, such as `provider::openstack::Account`.
fn imports(file: &str, code: &str) -> Vec<String> {
    let module: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^;]*\})").unwrap());
    let mut found = Vec::new();
    for (_, [start, middle, last]) in PATH.captures_iter(code).map(|parts| parts.extract()) {
        let depth =
            if start == "crate::" { 0 } else { module.len() - start.matches("super").count() };
        let base: String = module[..depth].iter().map(|name| format!("{name}::")).collect();
        let names =
            last.trim_matches(['{', '}']).split(',').map(str::trim).filter(|name| !name.is_empty());
        found.extend(names.map(|name| format!("{base}{middle}{name}")));
    }
    found
}

/// Fails if any file names a path that `is_forbidden` to it.
fn assert_no_import(is_forbidden: impl Fn(&str, &str) -> bool) {
    let mut faults = Vec::new();
    for (file, code) in sources() {
        let forbidden = imports(&file, &code).into_iter().filter(|path| is_forbidden(&file, path));
        faults.extend(forbidden.map(|path| format!("src/{file} uses {path}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Fails if any file that is `chosen` has code that matches `pattern`.
fn assert_no_code(chosen: impl Fn(&str) -> bool, pattern: &str) {
    let pattern = Regex::new(pattern).unwrap();
    let files: Vec<_> = sources().into_iter().filter(|(file, _)| chosen(file)).collect();
    assert!(!files.is_empty());
    for (file, code) in files {
        assert_eq!(pattern.find(&code).map(|found| found.as_str()), None, "in src/{file}");
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::{a, b::C};\nuse super::super::d::{self, E};\nlet f = super::f::g();";
    assert_eq!(imports("x/y.rs", code), ["a", "b::C", "d::self", "d::E", "x::f::g"]);
}

#[test]
fn a_module_imports_only_the_layers_below_it() {
    let declared = include_str!("../src/lib.rs").lines();
    let layers: Vec<_> =
        declared.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let layer = |path: &str| {
        layers.iter().position(|name| path.split(['/', ':', '.']).next() == Some(name)).unwrap()
    };
    assert_no_import(|file, path| layer(path) < layer(file));
}

#[test]
fn nothing_but_its_own_folder_knows_a_provider() {
    // The commands also work with an operator's own OpenStack login, which is no part of a region.
    let is_open =
        |path: &str| ["provider::declare", "provider::driver", "provider"].contains(&path);
    assert_no_import(|file, path| {
        let folder = path.split("::").take(2).collect::<Vec<_>>().join("/");
        let is_allowed = is_open(path) || file.starts_with(&folder) || file.starts_with("cli/");
        path.starts_with("provider") && !is_allowed
    });
    assert_no_code(
        |file| file != "provider/mod.rs",
        r"ProviderKind::\w+\s*(=>|\|)|[!=]= ProviderKind::",
    );
}

#[test]
fn only_the_daemon_and_the_commands_choose_a_backend() {
    assert_no_import(|file, path| {
        let is_allowed =
            |folder| ["daemon/", "cli/", folder].iter().any(|start| file.starts_with(start));
        (path.starts_with("backend::kube") && !is_allowed("backend/kube/"))
            || (path.starts_with("backend::local") && !is_allowed("backend/local/"))
            || (path.starts_with("backend") && file.starts_with("server/"))
    });
}

#[test]
fn handlers_reach_regions_only_through_the_module_that_checks_the_caller() {
    let is_handler =
        |file: &str| file.starts_with("server/routes/") && !file.ends_with("/admin.rs");
    assert_no_code(is_handler, r"app\s*\.catalog|\.sees\(|\.behind\(");
}

#[test]
fn the_rules_have_no_async_clock_or_io() {
    assert_no_code(
        |file| file.starts_with("domain/"),
        r"\basync\b|::now\(|std::(fs|env|process)|tokio::|reqwest::",
    );
}
