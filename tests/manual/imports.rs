//! Imports run one way, in the order of the table in docs/architecture.md.

use std::{collections::BTreeMap, fs};

use crate::pages::{Page, files, quoted, root};

/// The first name of each path that starts at `crate`.
fn imported(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_name = |path: &str| path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let mut names: Vec<String> = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.push(first_name(path));
        let mut depth = 0;
        for (at, mark) in path.char_indices() {
            depth += i32::from(mark == '{') - i32::from(mark == '}');
            match (depth, mark) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn paths_are_found_within_braces() {
    assert_eq!(imported("use crate::{a::{x, y},\n b};\n// crate::z\nfn f() { crate::c::g(1, w) }"), ["a", "b", "c"]);
}

#[test]
fn a_module_imports_only_from_the_lines_above_it() {
    let table = Page::read("docs/architecture.md").follow("#modules").tables().remove(0);
    let lines = table.iter().enumerate().skip(1);
    let levels: BTreeMap<_, _> =
        lines.flat_map(|(line, row)| quoted(&row[0]).map(move |module| (module, line))).collect();
    let mut wrong = Vec::new();
    for path in files("src", "rs") {
        let within = path.strip_prefix(root().join("src")).unwrap();
        let module = within.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main", "bin"].contains(&module) {
            continue;
        }
        let level = |module: &str| *levels.get(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        for name in imported(&fs::read_to_string(&path).unwrap()) {
            // Macros are exported at the crate's root.
            let name = match &*name {
                "require" => "engine",
                "with_samples" => "signal",
                name => name,
            };
            if level(name) >= level(module) && name != module {
                wrong.push(format!("{} imports `{name}`", within.display()));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
