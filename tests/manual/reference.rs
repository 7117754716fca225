//! The manual's tables of keys say what the schema says. The indexes in configuration.md and stages.md lead to them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{
    pages::{Page, links, quoted},
    schema::printed_schema,
};

/// Described once for all tables, under "Wiring".
const WIRING: [&str; 3] = ["type", "name", "input"];

/// A table's name, which is empty for the top level, and its `type` if it has one.
type Kind = (String, String);

fn keys_in_schema() -> BTreeMap<Kind, Map<String, Value>> {
    let (mut kinds, mut top) = (BTreeMap::new(), Map::new());
    for (name, schema) in printed_schema()["properties"].as_object().unwrap() {
        let schema = schema.get("items").unwrap_or(schema);
        for table in schema["oneOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice) {
            let kind = table["properties"]["type"]["const"].as_str().unwrap_or_default();
            match table["properties"].as_object() {
                Some(keys) => _ = kinds.insert((name.clone(), kind.into()), keys.clone()),
                None => _ = top.insert(name.clone(), table.clone()),
            }
        }
    }
    kinds.insert(Kind::default(), top);
    kinds
}

/// The links to the sections that describe each kind of table.
fn index() -> BTreeMap<Kind, Vec<String>> {
    let mut index = BTreeMap::new();
    for row in &Page::read("docs/configuration.md").follow("#tables").tables()[0][1..] {
        let name = quoted(&row[0]).next().unwrap_or_default().trim_matches(['[', ']']);
        for kind in quoted(&row[1]).chain(row[1].is_empty().then_some("")) {
            let targets = links(&row[3]).map(|(_, target)| on_page(target, "configuration.md"));
            index.insert((name.into(), kind.into()), targets.collect());
        }
    }
    for (label, target) in Page::read("docs/stages.md").tables()[0].iter().flat_map(|row| links(&row[0])) {
        index.insert(("stage".into(), label.trim_matches('`').into()), vec![on_page(target, "stages.md")]);
    }
    index
}

fn on_page(target: &str, page: &str) -> String {
    if target.starts_with('#') { format!("{page}{target}") } else { target.into() }
}

/// Each key in a section's tables, with its default if that is given as a value.
fn keys_in_tables(section: &Page) -> Vec<(String, Option<Value>)> {
    let mut found = Vec::new();
    for table in section.tables() {
        let Some(column) = table[0].iter().position(|title| title == "Key" || title.ends_with("` key")) else {
            continue;
        };
        let defaults = table[0].iter().position(|title| title == "Default");
        for row in &table[1..] {
            let default = defaults.and_then(|at| serde_json::from_str(row[at].trim_matches('`')).ok());
            found.extend(quoted(&row[column]).map(|key| (key.into(), default.clone())));
        }
    }
    found
}

#[test]
fn every_key_is_documented_and_every_documented_key_exists() {
    let (schema, index, manual) = (keys_in_schema(), index(), Page::read("docs/configuration.md"));
    assert_eq!(Vec::from_iter(index.keys()), Vec::from_iter(schema.keys()));
    let mut faults = Vec::new();
    for (kind, targets) in &index {
        let mut documented =
            BTreeSet::from_iter(WIRING.iter().filter(|_| !kind.1.is_empty()).map(|&key| key.to_owned()));
        for target in targets {
            let section = manual.follow(target);
            let listed = keys_in_tables(&section);
            // A table of one or two keys is described in a sentence.
            if listed.is_empty() {
                documented.extend(quoted(&section.text).map(String::from));
            }
            for (key, default) in listed {
                let mut sharing = index.iter().filter(|(_, others)| others.contains(target));
                if !sharing.any(|(other, _)| schema[other].contains_key(&key)) {
                    faults.push(format!("{target}: there is no key `{key}`"));
                }
                let real = schema[kind].get(&key).and_then(|key| key.get("default"));
                let single = |value: &Value| value.as_f64().map_or(value.clone(), |number| (number as f32).into());
                if let Some((default, real)) =
                    default.zip(real).filter(|(default, real)| single(default) != single(real))
                {
                    faults.push(format!("{target}: the default of `{key}` is {real}, not {default}"));
                }
                documented.insert(key);
            }
        }
        let missing = schema[kind].keys().filter(|key| !documented.contains(*key));
        faults.extend(missing.map(|key| format!("{targets:?} lack `{key}` of {kind:?}")));
    }
    assert_eq!(faults, [""; 0]);
}
