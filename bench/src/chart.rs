//! Draws code size and run time as bars, in SVG.

const PANELS: [&str; 2] = ["Code size", "Run time on wasmtime"];
const LABEL_WIDTH: f64 = 110.0;
const PANEL_WIDTH: f64 = 320.0;
const LONGEST_BAR: f64 = 250.0;
const TOP: f64 = 40.0;
const ROW_HEIGHT: f64 = 28.0;
const BAR_HEIGHT: f64 = 18.0;

/// Each row is a label and a ratio to the input for each panel. The first row is Binaryen's.
pub fn draw(rows: &[(String, [f64; 2])]) -> String {
    let scale = LONGEST_BAR / rows.iter().flat_map(|(_, ratios)| *ratios).fold(1.0, f64::max);
    let bottom = TOP + ROW_HEIGHT * rows.len() as f64;
    let (width, height) = (LABEL_WIDTH + PANEL_WIDTH * PANELS.len() as f64, bottom + 28.0);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">"#
        ),
        "<title>Code size and run time over the input's, as geometric means</title>".to_owned(),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
    ];
    for (panel, title) in PANELS.iter().enumerate() {
        let left = LABEL_WIDTH + PANEL_WIDTH * panel as f64;
        lines.push(text(left, TOP - 14.0, r#"font-weight="bold""#, title));
        for (row, (label, ratios)) in rows.iter().enumerate() {
            let (top, length) = (TOP + ROW_HEIGHT * row as f64, ratios[panel] * scale);
            let colour = if row == 0 { "#9aa3ad" } else { "#2f6fb5" };
            lines.push(format!(
                r#"<rect x="{left}" y="{top}" width="{length:.1}" height="{BAR_HEIGHT}" fill="{colour}"/>"#
            ));
            lines.push(text(left + length.max(scale) + 6.0, top + 14.0, "", &format!("{:.2}×", ratios[panel])));
            if panel == 0 {
                lines.push(text(left - 10.0, top + 14.0, r#"text-anchor="end""#, label));
            }
        }
        let input = left + scale;
        lines.push(format!(r#"<path d="M{input:.1} {} V{bottom}" stroke="black" stroke-dasharray="3"/>"#, TOP - 6.0));
        lines.push(text(input, bottom + 14.0, r#"text-anchor="middle""#, "input"));
    }
    lines.join("\n") + "\n</svg>\n"
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{content}</text>"#)
}
