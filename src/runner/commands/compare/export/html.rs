//! One HTML file that needs no script and no other file.

use super::{curves, plots};
use crate::runner::base::html::escape;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::tables::{self, Column, TimeUnit};
use crate::runner::measure::{conclusion, wording};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<title>mishim compare</title>\n<style>\n",
    include_str!("style.css"),
    "</style>\n<h1>mishim compare</h1>\n",
);

pub fn render(comparison: &Comparison, unit: Option<TimeUnit>) -> String {
    let conclusion = conclusion::conclusion(comparison);
    let mut document = HEAD.to_owned() + &commands(comparison);
    document += &format!("<p class=\"conclusion\">{}</p>\n", escape(&conclusion.text));
    document.extend(conclusion.command.as_deref().map(preformatted));
    document.extend(conclusion.other_findings.iter().map(|text| paragraph(text)));
    document += &heading("Results", &wording::method(comparison));
    for one in tables::tables(comparison, unit) {
        document.extend(one.title.map(|title| format!("<h3>{}</h3>\n", escape(&title))));
        document += &table(comparison, &one.columns);
    }
    for note in wording::notes(comparison) {
        document += &paragraph(&note.text);
        if !note.quoted.is_empty() {
            document += &preformatted(&note.quoted.join("\n"));
        }
    }
    if let Some(plot) = curves::memory_over_time(comparison) {
        document += &heading(
            "Memory over time",
            "The PSS of the server's whole tree. Each thin line is a run, and the thick line is their median.",
        );
        document += &scrolling(&plot);
    }
    if let Some(plot) = plots::distributions(comparison) {
        document += &heading(
            "Runs",
            "Each dot is a run. The box holds the middle half, and the bar is the median.",
        );
        document += &scrolling(&plot);
    }
    if let Some(plot) = plots::speed_against_memory(comparison) {
        document += &heading(
            "Speed against memory",
            "Higher and further left is better. Bars are 95% intervals.",
        );
        document += &scrolling(&plot);
    }
    document + "</html>\n"
}

fn commands(comparison: &Comparison) -> String {
    let mut lines = Vec::new();
    for task in comparison.candidates.iter().map(|candidate| &candidate.task) {
        let server =
            task.server.as_ref().map(|server| format!("server: {}\nload:   ", server.start.line));
        let line = server.unwrap_or_default() + &task.script.line;
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    preformatted(&lines.join("\n"))
}

fn table(comparison: &Comparison, columns: &[Column]) -> String {
    let cell = |tag: &str, column: &Column, text: &str| {
        let class = match tables::is_gain(text) {
            _ if !column.is_text => "",
            Some(true) => " class=\"text better\"",
            Some(false) => " class=\"text worse\"",
            None => " class=\"text\"",
        };
        format!("<{tag}{class}>{}</{tag}>", escape(text))
    };
    // On a narrow screen the last columns are out of sight.
    let mut columns = Vec::from_iter(columns);
    columns.sort_by_key(|column| column.heading != "Verdict");
    let row = |index: usize| {
        let cells: String =
            columns.iter().map(|column| cell("td", column, &column.cells[index])).collect();
        let (series, name) = (plots::series(index), escape(&comparison.candidates[index].name));
        let number = format!("<span class=\"number {series}\">{}</span>", index + 1);
        format!("<tr><th scope=\"row\">{number}{name}</th>{cells}</tr>\n")
    };
    let headings: String =
        columns.iter().map(|column| cell("th", column, &column.heading)).collect();
    let rows: String = comparison.indices().map(row).collect();
    scrolling(&format!(
        "<table><thead><tr><th>Candidate</th>{headings}</tr></thead>\n<tbody>{rows}</tbody></table>"
    ))
}

fn heading(title: &str, hint: &str) -> String {
    format!("<h2>{title}</h2>\n<p class=\"hint\">{}</p>\n", escape(hint))
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escape(text))
}

fn preformatted(text: &str) -> String {
    format!("<pre>{}</pre>\n", escape(text))
}

fn scrolling(markup: &str) -> String {
    format!("<div class=\"scrolls\">{markup}</div>\n")
}
