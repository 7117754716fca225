//! The manual, the help, the schema and the package, each held against the program.

mod commands;
mod help;
mod imports;
mod package;
mod pages;
mod reference;
mod schema;
#[path = "../support/mod.rs"]
mod support;
