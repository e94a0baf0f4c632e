//! A bar chart of the rates. It has no background, and its colours suit light and dark pages alike.

use idlease_bench::display::{count, plural};

use super::report::Row;

const WIDTH: usize = 720;
const LINE: usize = 22;
const LEFT: f64 = 170.0;
const LONGEST_BAR: f64 = 480.0;

const INK: &str = "#767f8a";
const PRODUCT: &str = "#2f81f7";
const BASELINE: &str = "#959da5";

/// One panel for each thread count, fastest first, all on one linear scale.
pub fn svg(rows: &[Row]) -> String {
    let fastest = rows.iter().map(|row| row.ids_per_second).fold(1.0, f64::max);
    let (mut marks, mut y) = (Vec::new(), 0);
    for panel in rows.chunk_by(|a, b| a.threads == b.threads) {
        y += LINE;
        let title = format!("IDs a second, {}", plural(panel[0].threads, "thread"));
        marks.push(format!(r#"<text x="{LEFT}" y="{y}" font-weight="700">{title}</text>"#));
        let mut panel: Vec<_> = panel.iter().collect();
        panel.sort_by(|a, b| b.ids_per_second.total_cmp(&a.ids_per_second));
        for row in panel {
            y += LINE;
            marks.push(bar(row, y, (LONGEST_BAR * row.ids_per_second / fastest).max(1.0)));
        }
        y += LINE / 2;
    }
    let marks = marks.join("\n");
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img" font-family="system-ui, sans-serif" font-size="13" font-weight="500" fill="{INK}">
<title>IDs a second: idlease in blue, baselines in grey</title>
{marks}
</svg>
"#
    )
}

fn bar(row: &Row, y: usize, length: f64) -> String {
    let colour = if row.mode.is_baseline() { BASELINE } else { PRODUCT };
    let (label, rate) = (row.mode.label(), count(row.ids_per_second));
    let (before, after, top) = (LEFT - 8.0, LEFT + length + 6.0, y - 12);
    format!(
        r#"<text x="{before}" y="{y}" text-anchor="end">{label}</text>
<rect x="{LEFT}" y="{top}" width="{length:.1}" height="15" rx="2" fill="{colour}"/>
<text x="{after:.1}" y="{y}">{rate}</text>"#
    )
}
