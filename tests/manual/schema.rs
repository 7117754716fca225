//! The JSON Schema accepts and refuses what the program does.

use std::{fs, path::Path};

use serde_json::Value;
use strainwatch::{
    config::Config,
    stage::{Edge, Planner, Registry, Seconds, Series, Settings},
};

use crate::{
    pages::{Page, files, quoted},
    support::command::Site,
};

pub fn printed_schema() -> Value {
    serde_json::from_str(&Site::new("").run("schema").exits(0).stdout).unwrap()
}

/// Draft 7, as far as the schema uses it. Another keyword fails the test, and does not pass unchecked.
fn fits(value: &Value, schema: &Value) -> bool {
    let (keys, items) = (|| value.as_object().into_iter().flatten(), value.as_array());
    schema.as_object().unwrap().iter().all(|(keyword, rule)| {
        let list = || rule.as_array().unwrap().iter();
        match keyword.as_str() {
            "$schema" | "title" | "description" | "default" => true,
            "type" => match rule.as_str().unwrap() {
                "object" => value.is_object(),
                "array" => value.is_array(),
                "string" => value.is_string(),
                "boolean" => value.is_boolean(),
                "integer" => value.is_i64(),
                "number" => value.is_number(),
                other => panic!("TOML has no {other}"),
            },
            "const" => value == rule,
            "enum" => list().any(|choice| choice == value),
            "oneOf" => list().filter(|choice| fits(value, choice)).count() == 1,
            "anyOf" => list().any(|choice| fits(value, choice)),
            "required" => list().all(|key| value.get(key.as_str().unwrap()).is_some()),
            "properties" => keys().all(|(key, value)| rule.get(key).is_none_or(|rule| fits(value, rule))),
            "additionalProperties" if rule == false => keys().all(|(key, _)| schema["properties"].get(key).is_some()),
            "items" => items.is_none_or(|items| items.iter().all(|item| fits(item, rule))),
            "minItems" => items.is_none_or(|items| Some(items.len() as u64) >= rule.as_u64()),
            "maxItems" => items.is_none_or(|items| Some(items.len() as u64) <= rule.as_u64()),
            "minimum" => !value.is_number() || value.as_f64() >= rule.as_f64(),
            "maximum" => !value.is_number() || value.as_f64() <= rule.as_f64(),
            other => panic!("the keyword {other} is not checked"),
        }
    })
}

fn text_fits(text: &str, schema: &Value) -> bool {
    fits(&toml::from_str(text).unwrap(), schema)
}

#[test]
fn the_examples_and_what_init_writes_fit() {
    let (site, schema) = (Site::new(""), printed_schema());
    site.run("simulate fibre --duration-s 10 --channels 50").exits(0);
    let examples = files("configs", "toml").into_iter().map(|path| fs::read_to_string(path).unwrap());
    for text in examples.chain([site.run("init fibre").exits(0).stdout]) {
        assert!(text_fits(&text, &schema), "{text}");
    }
}

#[test]
fn every_toml_block_of_the_manual_is_a_valid_configuration() {
    let (site, schema, mut count) = (Site::new(""), printed_schema(), 0);
    site.write("survey.csv", Page::read("docs/catalogues.md").blocks().find(|block| block.0 == "csv").unwrap().1);
    for page in Page::all() {
        for (_, text) in page.blocks().filter(|(language, _)| *language == "toml") {
            let error = Config::parse(text, &site.path(page.name()), &Registry::default()).err();
            assert!(error.is_none() && text_fits(text, &schema), "{error:?}\n{text}");
            count += 1;
        }
    }
    assert!(count >= 10);
}

#[test]
fn it_refuses_what_the_program_refuses() {
    let (schema, reduce) = (printed_schema(), "[[stage]]\ntype = 'reduce'\nstatistic = 'rms'\n");
    for (text, is_valid) in [
        (&*format!("{reduce}channels = 'all'\nname = 'a'\ninput = 'source'"), true),
        (&format!("{reduce}channels = 4"), true),
        (&format!("{reduce}channels = 0"), false),
        (&format!("{reduce}channels = 'some'"), false),
        (&format!("{reduce}window_s = '1'"), false),
        (&format!("{reduce}window_s = 1\nlow_hz = 1"), false),
        ("[[stage]]\ntype = 'common_mode'", true),
        ("[[stage]]\ntype = 'common_mode'\nfactor = 1", false),
        ("[[stage]]\ntype = 'bandpass'\nlow_hz = 1", false),
        ("[[stage]]\ntype = 'mine'", false),
        ("[[stage]]\nrate_hz = 1", false),
        ("[stage]\ntype = 'select'", false),
        ("[source]\ntype = 'udp'\nallow = ['127.0.0.1']", true),
        ("[source]\ntype = 'udp'\nidle_timeout_s = 1", false),
        ("[source]\ntype = 'udp'\nname = 'a'", false),
        ("[[alert]]\ntype = 'mqtt'\nurl = 'mqtt://broker.example.org'", false),
        ("[array]\naxes = ['time']", false),
        ("outputdir = 'out'", false),
    ] {
        let parses = Config::parse(text, Path::new("site.toml"), &Registry::default()).is_ok();
        assert_eq!((parses, text_fits(text, &schema)), (is_valid, is_valid), "{text}");
    }
}

#[test]
fn it_has_the_top_level_keys_that_the_program_knows() {
    let refusal = Site::new("nonsense = 1").run("check site.toml").exits(1).stderr;
    let mut known: Vec<_> = quoted(&refusal).skip(1).collect();
    let schema = printed_schema();
    let mut listed: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    known.sort();
    listed.sort();
    assert_eq!(listed, known);
}

#[test]
fn it_has_custom_stages() {
    #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Mine {
        window_s: Seconds,
    }
    impl Settings for Mine {
        fn plan(&self, _: &mut Planner, input: &Series) -> anyhow::Result<Edge> {
            Ok(Edge::Series(input.clone()))
        }
    }
    let schema = strainwatch::config::schema(&Registry::default().with::<Mine>("mine")).into();
    assert!(text_fits("[[stage]]\ntype = 'mine'\nwindow_s = 2", &schema));
    assert!(!text_fits("[[stage]]\ntype = 'mine'", &schema));
}
