//! Descriptor expressions, which keep the meaning that Go's `regexp` gives them.
//!
//! Existing Regions were written for Go. Most of its syntax is shared with the `regex` crate, but
//! some of it does not compile there and some silently means something else. Those parts are
//! rewritten before compiling, so that a migrated Region counts the same GPUs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};

const LONGEST: usize = 1024;
const COMPILED_SIZE_LIMIT: usize = 1 << 20;
/// Folding the case of a wide class takes about 10 ms, which the size limit does not count.
const MOST_FOLDED_CLASSES: usize = 20;

/// Those in use, by their source. Regions mostly have the same, and each takes several kB.
static COMPILED: Mutex<BTreeMap<String, Weak<Regex>>> = Mutex::new(BTreeMap::new());

/// A regular expression with exactly one capture group.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Regex>);

/// Why an expression is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is too long.
    #[error("is longer than {LONGEST} bytes; split it over several descriptors")]
    TooLong,
    /// It would take too long to compile.
    #[error(
        "ignores case and has over {MOST_FOLDED_CLASSES} character classes; split it over \
         several descriptors"
    )]
    TooManyClasses,
    /// It does not compile.
    #[error("is not a valid regular expression: {0}")]
    Syntax(String),
    /// It has no capture group, or several.
    #[error(
        "has {0} capture groups and needs exactly one, around the count, as in ^a100:(\\d+)$; \
         write other groups as (?:...)"
    )]
    Groups(usize),
}

impl Expression {
    /// Compiles an expression in Go's syntax.
    pub fn parse(source: &str) -> Result<Self, Error> {
        if let Some(shared) = COMPILED.lock().get(source).and_then(Weak::upgrade) {
            return Ok(Self(shared));
        }
        let expression = Self::compile(source)?;
        let mut compiled = COMPILED.lock();
        compiled.retain(|_, regex| regex.strong_count() > 0);
        compiled.insert(source.to_owned(), Arc::downgrade(&expression.0));
        Ok(expression)
    }

    fn compile(source: &str) -> Result<Self, Error> {
        if source.len() > LONGEST {
            return Err(Error::TooLong);
        }
        let pattern = translate(source);
        let classes = ["[", r"\p", r"\P"].into_iter().flat_map(|start| source.matches(start));
        if may_ignore_case(&pattern) && classes.count() > MOST_FOLDED_CLASSES {
            return Err(Error::TooManyClasses);
        }
        let regex = RegexBuilder::new(&pattern)
            .octal(true)
            .size_limit(COMPILED_SIZE_LIMIT)
            .build()
            .map_err(|error| {
                // Earlier lines draw the rewritten pattern, which the user never wrote.
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default();
                Error::Syntax(cause.trim_start_matches("error: ").to_owned())
            })?;
        match regex.captures_len() - 1 {
            1 => Ok(Self(Arc::new(regex))),
            groups => Err(Error::Groups(groups)),
        }
    }

    /// The captured text, if `value` matches. A group that took no part captures nothing.
    pub fn capture<'a>(&self, value: &'a str) -> Option<&'a str> {
        Some(self.0.captures(value)?.get(1).map_or("", |group| group.as_str()))
    }
}

fn may_ignore_case(pattern: &str) -> bool {
    let mut flags = pattern.split('?').skip(1);
    flags.any(|flags| flags.trim_start_matches(['m', 's', 'u', 'x', 'R', 'U']).starts_with('i'))
}

fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(next) = take_char(&mut rest) {
        match next {
            '\\' if take_prefix(&mut rest, "Q") => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out += &regex::escape(quoted);
                rest = after;
            }
            '\\' => out += take_escape(&mut rest).as_str(),
            '[' => translate_class(&mut rest, &mut out),
            '{' if !starts_repetition(rest) => out += r"\{",
            other => out.push(other),
        }
    }
    out
}

/// Go has no nested classes or set operators, so every literal is written out escaped.
fn translate_class(rest: &mut &str, out: &mut String) {
    *out += if take_prefix(rest, "^") { "[^" } else { "[" };
    while let Some(atom) = take_class_atom(rest) {
        *out += atom.as_str();
        let starts_range = matches!(atom, Atom::Char(_)) && !rest.starts_with("-]");
        if starts_range && take_prefix(rest, "-") {
            out.push('-');
            *out += take_class_atom(rest).as_ref().map_or("", Atom::as_str);
        }
        if take_prefix(rest, "]") {
            out.push(']');
            return;
        }
    }
}

/// A rewritten piece of an expression. Only a single character can begin a range.
enum Atom {
    Char(String),
    Set(String),
}

impl Atom {
    fn literal(character: char) -> Self {
        Self::Char(regex::escape(&character.to_string()))
    }

    fn as_str(&self) -> &str {
        let (Self::Char(text) | Self::Set(text)) = self;
        text
    }
}

fn take_class_atom(rest: &mut &str) -> Option<Atom> {
    if let Some((name, after)) = rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"))
        && name.chars().all(|c| c == '^' || c.is_ascii_lowercase())
    {
        *rest = after;
        return Some(Atom::Set(format!("[:{name}:]")));
    }
    Some(match take_char(rest)? {
        '\\' => take_escape(rest),
        other => Atom::literal(other),
    })
}

/// Reads what follows a backslash. Go's shorthand classes and word boundaries are ASCII only.
fn take_escape(rest: &mut &str) -> Atom {
    let set = |text: &str| Atom::Set(text.to_owned());
    match take_char(rest) {
        None => set(r"\"),
        Some('d') => set("[0-9]"),
        Some('D') => set("[^0-9]"),
        Some('w') => set("[0-9A-Za-z_]"),
        Some('W') => set("[^0-9A-Za-z_]"),
        Some('s') => set(r"[\t\n\f\r ]"),
        Some('S') => set(r"[^\t\n\f\r ]"),
        Some('b') => set(r"(?-u:\b)"),
        Some('B') => set(r"(?-u:\B)"),
        Some(kind @ ('p' | 'P')) => Atom::Set(format!(r"\{kind}{}", take_argument(rest, 1))),
        Some('x') => Atom::Char(format!(r"\x{}", take_argument(rest, 2))),
        Some(other) if other.is_ascii_punctuation() => Atom::literal(other),
        Some(other) => Atom::Char(format!(r"\{other}")),
    }
}

/// Takes an escape's argument: `{...}`, or else `length` characters.
fn take_argument<'a>(rest: &mut &'a str, length: usize) -> &'a str {
    let end = if rest.starts_with('{') {
        rest.find('}').map(|brace| brace + 1)
    } else {
        rest.char_indices().nth(length).map(|(index, _)| index)
    };
    let (argument, after) = rest.split_at(end.unwrap_or(rest.len()));
    *rest = after;
    argument
}

/// Whether the text after `{` is `n}`, `n,}` or `n,m}`. Anything else is literal in Go.
fn starts_repetition(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_once('}').is_some_and(|(bounds, _)| {
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        !least.is_empty() && digits(least) && digits(most)
    })
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next()?;
    *rest = characters.as_str();
    Some(first)
}

fn take_prefix(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_expressions_are_compiled_once_and_kept_only_while_in_use() {
        let [first, second, other] =
            ["shared:(.)", "shared:(.)", "shared:(..)"].map(|it| Expression::parse(it).unwrap());
        assert!(Arc::ptr_eq(&first.0, &second.0));
        assert_eq!(other.capture("shared:ab"), Some("ab"));
        drop((first, second));
        Expression::parse("sweeps:(.)").unwrap();
        assert!(!COMPILED.lock().contains_key("shared:(.)"));
    }

    #[test]
    fn expressions_keep_the_meaning_that_go_gives_them() {
        for (source, value, captured) in [
            (r"^[\w-.]+:(\d+)$", "a100-sxm.4:2", Some("2")),
            (r"^[\w-.]+:(\d+)$", "a/b:2", None),
            (r"^\Qa.b+\E:(\d+)$", "a.b+:3", Some("3")),
            (r"^\Qa.b\E:(\d+)$", "axb:3", None),
            (r"^(\d)\Q.$", "3.$", Some("3")),
            (r"^gpu{(\d+)}$", "gpu{4}", Some("4")),
            (r"^a{,2}(\d)$", "a{,2}1", Some("1")),
            (r"^a{2}b{1,}c{1,2}(\d)$", "aabbc1", Some("1")),
            (r"^\<(\d+)\>$", "<8>", Some("8")),
            (r"^[a&&b](\d)$", "&1", Some("1")),
            (r"^[a~~b](\d)$", "~1", Some("1")),
            (r"^[+--](\d)$", ",1", Some("1")),
            (r"^[[a](\d)$", "[1", Some("1")),
            (r"^[]a-](\d)$", "]1", Some("1")),
            (r"^[^]](\d)$", "]1", None),
            (r"^[[:alpha:]-]+(\d)$", "a-b1", Some("1")),
            (r"^[\x41-\x{43}]\pL\p{Greek}(\d)$", "Béα1", Some("1")),
            (r"^(\d+)$", "٣", None),
            (r"^\w(\d)$", "é1", None),
            (r"\b(\d)", "é1", Some("1")),
            (r"^\s(\d)$", "\u{b}1", None),
            (r"^.(\d)$", "é1", Some("1")),
            (r"(?i)^A100:(?P<count>\d+)$", "a100:2", Some("2")),
            (r"^gpu(?::(\d+))?$", "gpu", Some("")),
        ] {
            let expression = Expression::parse(source).unwrap();
            assert_eq!(expression.capture(value), captured, "{source} on {value}");
        }
    }

    #[test]
    fn an_expression_needs_exactly_one_group() {
        assert_eq!(Expression::parse(r"^\d+$").unwrap_err(), Error::Groups(0));
        assert_eq!(Expression::parse(r"^(a|b):(\d+)$").unwrap_err(), Error::Groups(2));
    }

    #[test]
    fn broken_and_enormous_expressions_are_refused() {
        for source in [r"(\d", r"([a-", r"(a)\", r"(a)\x{", r"(?:(a{1000}){1000}){1000}"] {
            assert!(matches!(Expression::parse(source), Err(Error::Syntax(_))), "{source}");
        }
        assert_eq!(Expression::parse(&"a".repeat(2000)).unwrap_err(), Error::TooLong);
    }

    #[test]
    fn expressions_that_take_seconds_to_fold_are_refused() {
        for (flags, class, times) in
            [("(?i)", r"\p{Any}", 145), ("(?i)", r"[a\D]", 200), ("(?si)", "[ -\u{10ffff}]", 100)]
        {
            let classes = class.repeat(times);
            let refusal = Expression::parse(&format!("(a){flags}{classes}")).unwrap_err();
            assert_eq!(refusal, Error::TooManyClasses, "{class}");
            assert!(Expression::parse(&format!("(a){classes}")).is_ok(), "{class}");
        }
    }

    #[test]
    fn slow_set_operators_cannot_hide_in_a_class_name() {
        let source = format!("(a)(?i)[[:{}a:]]", r"a\S&&".repeat(190));
        assert!(!translate(&source).contains("&&"));
    }
}
