//! Markdown tables, and the tally of targets.

use std::cell::Cell;
use std::fmt;

pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &str, header: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { title: title.to_owned(), rows: vec![header.into_iter().map(Into::into).collect()] }
    }

    /// A row may be shorter than the header.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
        self.rows.push(padded.take(self.rows[0].len()).collect());
    }

    pub fn print(mut self) {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        self.rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        println!("## {}\n", self.title);
        for row in &self.rows {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            println!("| {} |", cells.join(" | "));
        }
        println!();
    }
}

/// Judges figures, and returns the cell that shows each beside its target.
#[derive(Default)]
pub struct Targets {
    checked: Cell<u32>,
    missed: Cell<u32>,
}

impl Targets {
    pub fn at_most(&self, value: f64, limit: f64, show: fn(f64) -> String) -> String {
        self.judge(value <= limit, &show(value), &format!("≤ {}", show(limit)))
    }

    pub fn at_least(&self, value: f64, limit: f64, show: fn(f64) -> String) -> String {
        self.judge(value >= limit, &show(value), &format!("≥ {}", show(limit)))
    }

    fn judge(&self, met: bool, value: &str, target: &str) -> String {
        self.checked.update(|checked| checked + 1);
        self.missed.update(|missed| missed + u32::from(!met));
        format!("{value} ({}{target})", if met { "" } else { "MISSED " })
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} of {} targets met.", self.checked.get() - self.missed.get(), self.checked.get())
    }
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn ratio(value: f64) -> String {
    format!(
        "{value:.*}×",
        if value < 2.0 {
            3
        } else if value < 100.0 {
            2
        } else {
            0
        }
    )
}

pub fn milliseconds(seconds: f64) -> String {
    format!("{:.*} ms", usize::from(seconds < 0.1), seconds * 1e3)
}

pub fn bytes(count: f64) -> String {
    format!("{count:.0} B")
}

pub fn megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}
