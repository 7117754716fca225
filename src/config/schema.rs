//! The JSON Schema of the configuration file, from the types that it is read into.

use std::path::PathBuf;

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::{CATCH_UP, MonitorSettings, OUTPUT_DIR};
use crate::{
    alerts::AlertSettings,
    formats::ArraySettings,
    signal::Seconds,
    sinks::{Cutouts, Quota, SinkSettings},
    sources::SourceSettings,
    stages::Registry,
    store::StorageSettings,
};

/// The tables, keys and types that a configuration may have. Whether the values suit each other is not in it.
pub fn schema(registry: &Registry) -> Schema {
    // Editors of TOML know no later draft.
    let generator = &mut SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let name = ("name", json!({"type": "string", "description": "What it is called. By default, its type."}));
    let input = |description: &str| ("input", json!({"type": "string", "description": description}));
    let stages = registry.names().filter_map(|kind| Some((kind.into(), registry.schema(kind, generator)?.into())));
    let stage =
        by_type(stages, &[name.clone(), input("A stage above, or \"source\". By default, the one just above.")]);
    let sink = by_type(
        variants::<SinkSettings>(generator),
        &[name.clone(), input("A stage, or \"source\". By default, the last stage.")],
    );
    let alert = by_type(variants::<AlertSettings>(generator), &[name]);
    let mut schema = json_schema!({
        "$schema": generator.settings().meta_schema,
        "title": "strainwatch configuration",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "output_dir": key::<PathBuf>(generator, "Where results go. --out overrides it.", json!(OUTPUT_DIR)),
            "coordinates": key::<PathBuf>(generator, "A CSV file of surveyed points along the fibre.", Value::Null),
            "catch_up_s": key::<Seconds>(generator, "When catching up would take longer, the daemon jumps to the newest data.", json!(CATCH_UP)),
            "source": by_type(variants::<SourceSettings>(generator), &[]),
            "array": ArraySettings::json_schema(generator),
            "monitor": MonitorSettings::json_schema(generator),
            "storage": StorageSettings::json_schema(generator),
            "stage": {"type": "array", "items": stage},
            "sink": {"type": "array", "items": sink},
            "alert": {"type": "array", "items": alert},
            "cutouts": Cutouts::json_schema(generator),
            "quota": Quota::json_schema(generator),
        },
    });
    RecursiveTransform(suit_toml).transform(&mut schema);
    schema
}

fn key<T: JsonSchema>(generator: &mut SchemaGenerator, description: &str, default: Value) -> Schema {
    let mut schema = T::json_schema(generator);
    schema.insert("description".into(), description.into());
    schema.insert("default".into(), default);
    schema
}

/// The name and the table of each variant of an enum.
fn variants<T: JsonSchema>(generator: &mut SchemaGenerator) -> impl Iterator<Item = (String, Value)> + use<T> {
    let listed = T::json_schema(generator).get("oneOf").and_then(Value::as_array).cloned().unwrap_or_default();
    listed.into_iter().filter_map(|variant| variant["properties"].as_object()?.clone().into_iter().next())
}

/// One of several tables, told apart by `type`. Each may also have the `shared` keys.
fn by_type(tables: impl Iterator<Item = (String, Value)>, shared: &[(&str, Value)]) -> Value {
    let with_type = |(kind, mut table): (String, Value)| {
        table["properties"]["type"] =
            json!({"const": kind, "description": table["description"].as_str().unwrap_or(&kind)});
        shared.iter().for_each(|(key, schema)| table["properties"][key] = schema.clone());
        let required = table["required"].as_array().into_iter().flatten().cloned();
        table["required"] = std::iter::once("type".into()).chain(required).collect();
        table["title"] = kind.into();
        table
    };
    json!({"oneOf": tables.map(with_type).collect::<Value>()})
}

/// TOML has no null, and validators do not know the names of Rust's number types.
fn suit_toml(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| keyword != "format" && !value.is_null());
    for keyword in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = keywords.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    if let Some([only]) = keywords.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        keywords.insert("type".into(), only.clone());
    }
}
