//! How a [`Mark`] is written onto projects and users, and read back.
//!
//! A project carries it twice, in tags and in its description, because Keystone replaces the whole
//! list when someone edits tags. A user has only a description.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::identity::{Mark, Part, Tag};
use crate::domain::suspension::TtlChange;

const OURS: &str = "regiond";
const NOTICE: &str = "Managed by regiond.";
const NEVER: &str = "never";
const LONGEST_TAG: usize = 255;

/// A Keystone project or user.
#[derive(Debug, Deserialize)]
pub struct Resource {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub enabled: bool,
    pub domain_id: Option<String>,
    description: Option<String>,
    /// Users echo any JSON that was stored under this key.
    #[serde(default)]
    tags: Value,
}

impl Resource {
    fn tags(&self) -> impl Iterator<Item = &str> {
        self.tags.as_array().into_iter().flatten().filter_map(|tag| tag.as_str())
    }

    /// Its tags, with the copies of `new` in place of those of `old`.
    pub fn retagged(&self, mark: &Mark, old: &[Tag], new: &[Tag]) -> Vec<String> {
        let (old, mut tags) = (project_tags(mark, old), project_tags(mark, new));
        for tag in self.tags().filter(|tag| old.iter().all(|ours| ours != tag)) {
            if !repeats(&tags, tag) {
                tags.push(tag.to_owned());
            }
        }
        tags
    }

    /// The fields that give a project our mark, beside what it has.
    pub fn marked(&self, mark: &Mark, callers: &[Tag]) -> Value {
        let mut tags = project_tags(mark, callers);
        for tag in self.own_tags() {
            if !repeats(&tags, tag) {
                tags.push(tag.to_owned());
            }
        }
        let description = format!("{} {}", self.own_description(), description(mark));
        json!({"tags": tags, "description": description.trim_start()})
    }

    /// The fields that take any mark off again.
    pub fn unmarked(&self, part: Part) -> Value {
        match part {
            Part::Project => {
                json!({"tags": Vec::from_iter(self.own_tags()), "description": self.own_description()})
            }
            Part::User => json!({"description": self.own_description()}),
        }
    }

    fn own_tags(&self) -> impl Iterator<Item = &str> {
        self.tags().filter(|tag| *tag != OURS && !is_part_of_mark(tag))
    }

    fn own_description(&self) -> String {
        let description = self.description.as_deref().unwrap_or_default().replace(NOTICE, "");
        let words =
            description.split_inclusive(char::is_whitespace).filter(|it| !is_part_of_mark(it));
        String::from_iter(words).trim_end().to_owned()
    }

    pub fn ttl_change(&self) -> Option<TtlChange> {
        let words: Vec<&str> = self.description.as_deref()?.split_whitespace().collect();
        let expires = match field(&words, "expires")?.as_str() {
            NEVER => None,
            time => Some(time.parse().ok()?),
        };
        Some(TtlChange { time: field(&words, "ttl-changed")?.parse().ok()?, expires })
    }

    pub fn mark(&self) -> Option<Mark> {
        let description = self.description.as_deref().unwrap_or_default();
        parse(self.tags().collect()).or_else(|| parse(description.split_whitespace().collect()))
    }
}

fn is_part_of_mark(word: &str) -> bool {
    word.strip_prefix(OURS).is_some_and(|rest| rest.starts_with(':'))
}

fn field(words: &[&str], name: &str) -> Option<String> {
    let prefix = format!("{OURS}:{name}=");
    words.iter().find_map(|word| word.strip_prefix(&prefix)).map(str::to_owned)
}

fn parse(words: Vec<&str>) -> Option<Mark> {
    let field = |name| field(&words, name);
    Some(Mark {
        installation: field("installation")?,
        region: field("region")?,
        identity: field("identity")?,
    })
}

fn words(mark: &Mark) -> [String; 3] {
    [("installation", &mark.installation), ("region", &mark.region), ("identity", &mark.identity)]
        .map(|(name, value)| format!("{OURS}:{name}={value}"))
}

pub fn description(mark: &Mark) -> String {
    format!("{NOTICE} {}", words(mark).join(" "))
}

pub fn description_with(mark: &Mark, TtlChange { time, expires }: TtlChange) -> String {
    let expires = expires.map_or(NEVER.to_owned(), |time| time.to_string());
    format!("{} {OURS}:ttl-changed={time} {OURS}:expires={expires}", description(mark))
}

/// Our tags, then a copy of each of the caller's that Keystone can hold. The record has them all.
pub fn project_tags(mark: &Mark, callers: &[Tag]) -> Vec<String> {
    let mut tags = vec![OURS.to_owned()];
    tags.extend(words(mark));
    for Tag { name, value } in callers {
        let tag = escape(&format!("{name}={value}"));
        if tag.len() <= LONGEST_TAG && !repeats(&tags, &tag) && !is_part_of_mark(&tag) {
            tags.push(tag);
        }
    }
    tags
}

/// MariaDB refuses two tags that differ only in case or in trailing spaces.
fn repeats(tags: &[String], tag: &str) -> bool {
    tags.iter().any(|other| other.trim_end().eq_ignore_ascii_case(tag.trim_end()))
}

/// Percent-encodes what Keystone forbids, and what some of its databases cannot store.
fn escape(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b',' | b'/' | b'%' | ..b' ' | 0x7f.. => format!("%{byte:02X}"),
        plain => char::from(plain).to_string(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark() -> Mark {
        Mark { installation: "i".into(), region: "r".into(), identity: "x".into() }
    }

    #[test]
    fn a_mark_is_read_from_either_place() {
        let read = |tags: Vec<String>, description: String| {
            let resource = json!({"id": "", "name": "", "tags": tags, "description": description});
            serde_json::from_value::<Resource>(resource).unwrap().mark()
        };
        assert_eq!(read(project_tags(&mark(), &[]), String::new()), Some(mark()));
        assert_eq!(read(vec![], description(&mark())), Some(mark()));
        assert_eq!(read(vec![OURS.into()], "Managed by regiond.".into()), None);
    }

    #[test]
    fn a_project_that_is_marked_and_then_unmarked_is_as_it_was() {
        let with = |mut fields: Value| {
            (fields["id"], fields["name"]) = (json!(""), json!(""));
            serde_json::from_value::<Resource>(fields).unwrap()
        };
        let before = json!({"tags": ["old"], "description": "Two\nlines."});
        let marked = with(with(before.clone()).marked(&mark(), &[]));
        assert_eq!((marked.mark(), marked.unmarked(Part::Project)), (Some(mark()), before));
    }

    #[test]
    fn callers_tags_are_made_to_fit_and_cannot_forge_a_mark() {
        let long = "v".repeat(300);
        let callers = [
            ("a/b", "c,d 😀"),
            ("Team", "x"),
            ("team", "X "),
            ("long", &long),
            ("regiond:installation", "theirs"),
        ];
        let callers = callers.map(|(name, value)| Tag { name: name.into(), value: value.into() });
        assert_eq!(project_tags(&mark(), &callers)[4..], ["a%2Fb=c%2Cd %F0%9F%98%80", "Team=x"]);
    }
}
