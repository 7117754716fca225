//! The README and the pages under docs/, taken apart.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files of a folder of the project that have this extension, in name order.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).sort_by_file_name().into_iter();
    entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|end| end == extension))
        .collect()
}

/// A page, or a section of one.
pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        [root().join("README.md")].into_iter().chain(files("docs", "md")).map(Self::read).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        Self { text: fs::read_to_string(&path).unwrap_or_else(|_| panic!("there is no {}", path.display())), path }
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The language and the text of each fenced block.
    pub fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    pub fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    /// The cells of each table's rows, the titles first.
    pub fn tables(&self) -> Vec<Vec<Vec<String>>> {
        let cells = |line: &str| line.trim_matches('|').split('|').map(|cell| cell.trim().into()).collect();
        let rows = |table: &str| table.lines().filter(|line| !line.starts_with("|---")).map(cells).collect();
        self.prose().split("\n\n").filter(|paragraph| paragraph.starts_with('|')).map(rows).collect()
    }

    /// The prose that a link on this page leads to, up to the next heading.
    pub fn follow(&self, link: &str) -> Self {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let page = Self::read(if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) });
        let prose = page.prose();
        let is_meant = |section: &&str| {
            let title = section.lines().next().unwrap().trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            anchor.is_empty() || title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
        };
        let section =
            prose.split("\n#").find(is_meant).unwrap_or_else(|| panic!("{}: {link} leads nowhere", self.name()));
        Self { text: section.into(), ..page }
    }
}

/// What stands between backticks.
pub fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The label and the target of each link within the project.
pub fn links(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let link = |(at, _)| (text[..at].rsplit('[').next().unwrap(), text[at + 2..].split(')').next().unwrap());
    text.match_indices("](").map(link).filter(|(_, target): &(&str, &str)| !target.contains("://"))
}

#[test]
fn every_link_leads_somewhere() {
    for page in Page::all() {
        for (_, target) in links(&page.prose()) {
            if target.contains('#') {
                page.follow(target);
            } else {
                assert!(page.path.with_file_name(target).exists(), "{}: there is no {target}", page.name());
            }
        }
    }
}

#[test]
fn the_readme_leads_to_every_page() {
    let pages = Page::all();
    for page in &pages[1..] {
        assert!(pages[0].text.contains(&format!("(docs/{})", page.name())), "{}", page.name());
    }
}
