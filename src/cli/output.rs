//! Results on standard output, and progress on standard error.
//!
//! Names come from whoever can upload an image, so nothing reaches the terminal unescaped.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::ProgressBar;
use serde::Serialize;

use super::Outcome;
use crate::domain::text::printable;
use crate::support::yaml;

/// How results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
    Yaml,
}

impl Output {
    /// Prints `value` for programs, or what `for_people` gives.
    pub fn show(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> anyhow::Result<Outcome> {
        print(&self.render(value, for_people)?)
    }

    pub fn render(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> anyhow::Result<String> {
        match self {
            Self::Table => Ok(for_people()),
            Self::Json => yaml::write_json(value),
            Self::Yaml => yaml::write(value),
        }
    }
}

/// A reader that stops early, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<Outcome> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Outcome::Fine),
    }
}

/// Columns with no borders, so that `grep` and `awk` work on them.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// A cell for what may be unknown.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// Says something to the person at the terminal, apart from the result.
pub fn say(message: impl AsRef<str>) {
    eprintln!("{}", printable(message.as_ref()));
}

/// Shows a spinner during `work`, if standard error is a terminal.
pub async fn with_progress<T>(message: impl AsRef<str>, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner().with_message(printable(message.as_ref()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let outcome = work.await;
    spinner.finish_and_clear();
    outcome
}
