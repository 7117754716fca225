//! The cells of a sensor table as numbers, with a point or a comma for the decimals.

/// What loggers and spreadsheets write for a missing value, beside an empty cell and NaN.
const MISSING: [&str; 9] = ["na", "n/a", "null", "none", "nil", "missing", "-", "--", "?"];

/// The mark before the decimals. The other one may group thousands.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

/// A cell's value; NaN if it is missing, and `None` if it is no number.
pub fn parse(cell: &[u8], mark: Mark) -> Option<f32> {
    parse_as(cell, mark)
}

/// Whether [`parse`] gives a value. Plain digits need not be parsed to tell.
pub fn is_readable(cell: &[u8], mark: Mark) -> bool {
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    let digits = unsigned.iter().filter(|byte| byte.is_ascii_digit()).count();
    let has_mark = || unsigned.contains(if mark == Mark::Point { &b'.' } else { &b',' });
    (digits > 0 && (digits == unsigned.len() || digits + 1 == unsigned.len() && has_mark()))
        || parse(cell, mark).is_some()
}

/// [`parse`], in any precision.
pub fn parse_as<T: std::str::FromStr + From<f32>>(cell: &[u8], mark: Mark) -> Option<T> {
    let text = str::from_utf8(cell).ok()?.trim();
    if let (Mark::Point, Ok(value)) = (mark, text.parse()) {
        return Some(value);
    }
    // Spreadsheets' errors are #N/A, #DIV/0! and the like.
    if text.is_empty() || text.starts_with('#') || MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return Some(f32::NAN.into());
    }
    let (decimal, grouping) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let mut groups = whole.split([grouping, ' ', '\'', '\u{a0}', '\u{202f}']);
    let mut plain = groups.next()?.replace('−', "-");
    for group in groups {
        plain.push_str((group.len() == 3).then_some(group)?);
    }
    if whole.len() < text.len() {
        plain.extend([".", fraction]);
    }
    plain.parse().ok()
}

/// Whether a cell is meant as a number, even if it cannot be read as one.
pub fn is_numeric(cell: &[u8]) -> bool {
    String::from_utf8_lossy(cell)
        .trim_start_matches([' ', '+', '-', '−', '.', ',', '('])
        .starts_with(|c: char| c.is_ascii_digit())
}

/// What a cell shows of the decimal mark.
pub enum Evidence {
    Nothing,
    Is(Mark),
    /// 1,234 is a thousand and more, or one and a bit.
    Doubtful(Mark),
}

pub fn evidence(cell: &[u8]) -> Evidence {
    let is_mark = |byte: &u8| matches!(byte, b'.' | b',');
    let cell = cell.trim_ascii();
    let Some(last) = cell.iter().rposition(is_mark) else { return Evidence::Nothing };
    let (mark, other) = if cell[last] == b'.' { (Mark::Point, Mark::Comma) } else { (Mark::Comma, Mark::Point) };
    let (before, after) = (&cell[..last], &cell[last + 1..]);
    let leading = before.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let could_group = after.len() == 3 && after.iter().all(u8::is_ascii_digit) && (1..=3).contains(&leading);
    match before.iter().find(|byte| is_mark(byte)) {
        Some(&earlier) if earlier == cell[last] => Evidence::Is(other),
        None if could_group && before[before.len() - leading] != b'0' => Evidence::Doubtful(mark),
        _ => Evidence::Is(mark),
    }
}
