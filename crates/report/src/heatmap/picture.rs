//! Draws a heatmap's picture, which has a heading, the map with its axes, and a legend.

use shaderprof_base::Ticks;

use super::canvas::{Canvas, LETTER, LINE, fitted};
use super::layout::{Dot, Layout};
use super::levels::Levels;
use super::scale::{OUTLINE, Rgb, Scale, ScaleTop, UNTOUCHED, amount};
use super::summary::extent;
use super::{Heatmap, HotArea, is_touched};
use crate::format::counted;

const BACKGROUND: Rgb = [30, 33, 38];
const BRIGHT: Rgb = [245, 245, 245];
const DIM: Rgb = [176, 182, 190];
const MARGIN: usize = 20;
/// The length of a mark on an axis.
const MARK: usize = 6;
/// The width and height of the legend's bar of colours.
const BAR: [usize; 2] = [576, 16];
/// The thickness of the line around the hottest area.
const OUTLINE_PIXELS: usize = 2;
/// A picture is at least this wide, to fit the legend and every line of the heading but the name.
const LEAST_WIDTH: usize = 84 * LETTER;

/// The parts of a picture, and where they go.
pub(super) struct Picture {
    pub layout: Layout,
    /// The map's top left pixel.
    pub origin: [usize; 2],
    captions: Vec<String>,
    row_labels: Vec<(usize, String)>,
}

pub(super) fn draw(map: &Heatmap, scale_top: ScaleTop) -> Canvas {
    let picture = Picture::new(map);
    let [left, top] = picture.origin;
    let width = picture.layout.x.pixels().max(LEAST_WIDTH);
    let legend = [left, top + picture.layout.y.pixels() + MARGIN];
    let height = legend[1] + 3 * LINE + BAR[1] + 3 * MARK + MARGIN;
    let mut canvas = Canvas::new(left + width + 2 * MARGIN, height, BACKGROUND);

    let hash = map.hash.to_string();
    let name = fitted(&map.shader, width / LETTER - hash.chars().count() - 2);
    canvas.text([left, MARGIN], &name, BRIGHT);
    canvas.text([left + (name.chars().count() + 2) * LETTER, MARGIN], &hash, DIM);
    for (line, caption) in picture.captions.iter().enumerate() {
        canvas.text([left, MARGIN + (line + 1) * LINE], caption, DIM);
    }
    let levels = Levels::of(map);
    let scale = levels.map(|levels| Scale::new(&levels, scale_top, map.ns_per_tick));
    let hottest = map.summary().hottest;
    picture.draw_axes(&mut canvas);
    picture.draw_dots(&mut canvas, &map.ticks, scale);
    if let Some(area) = &hottest {
        picture.draw_outline(&mut canvas, area);
    }
    draw_legend(&mut canvas, legend, map, levels.zip(scale), hottest.is_some());
    canvas
}

impl Picture {
    pub fn new(map: &Heatmap) -> Self {
        let layout @ Layout { x, y, wrapped } = Layout::new(map.width, map.height);
        let mut captions = vec![extent(map.width, map.height, map.cell, map.executions)];
        if wrapped {
            let axis = if map.height == 1 { 'x' } else { 'y' };
            captions.push(format!("Wrapped into rows of {}: {axis} is the row's label plus the column's", x.cells));
        } else if x.cells_per_dot * y.pixels_per_dot != y.cells_per_dot * x.pixels_per_dot {
            captions.push("Stretched: x and y have different scales".into());
        }
        if x.cells_per_dot * y.cells_per_dot > 1 {
            captions.push(format!(
                "Each dot is the mean of {}x{} {}",
                x.cells_per_dot,
                y.cells_per_dot,
                map.cell.plural()
            ));
        }
        let label = |row| (y.middle(row), (if wrapped { row * x.cells } else { row }).to_string());
        let row_labels: Vec<_> = y.marks(3 * LINE).map(label).collect();
        let label_width = row_labels.last().map_or(0, |(_, label)| label.len() * LETTER);
        let origin = [MARGIN + label_width + 2 * MARK, MARGIN + (captions.len() + 2) * LINE + 3 * MARK];
        Self { layout, origin, captions, row_labels }
    }

    fn draw_axes(&self, canvas: &mut Canvas) {
        let ([left, top], Layout { x, y, wrapped }) = (self.origin, self.layout);
        canvas.fill([left - 1, top - 1], [x.pixels() + 2, y.pixels() + 2], DIM);
        for (pixel, label) in &self.row_labels {
            canvas.fill([left - MARK, top + pixel], [MARK, 1], DIM);
            canvas.text([left - 2 * MARK - label.len() * LETTER, top + pixel - LINE / 2], label, DIM);
        }
        for column in x.marks((x.cells.to_string().len() + 5) * LETTER) {
            let label = format!("{}{column}", if wrapped { "+" } else { "" });
            let middle = left + x.middle(column);
            canvas.fill([middle, top - MARK], [1, MARK], DIM);
            canvas.text([middle - label.len() * LETTER / 2, top - MARK - LINE], &label, DIM);
        }
    }

    fn draw_dots(&self, canvas: &mut Canvas, ticks: &[f32], scale: Option<Scale>) {
        let ([left, top], Layout { x, y, .. }) = (self.origin, self.layout);
        let size = [x.pixels_per_dot, y.pixels_per_dot];
        for row in 0..y.dots() {
            for column in 0..x.dots() {
                let colour = match (self.layout.dot(ticks, column, row), scale) {
                    (Dot::Touched(ticks), Some(scale)) => scale.colour(ticks),
                    (Dot::Absent, _) => BACKGROUND,
                    _ => UNTOUCHED,
                };
                canvas.fill([left + column * size[0], top + row * size[1]], size, colour);
            }
        }
    }

    fn draw_outline(&self, canvas: &mut Canvas, area: &HotArea) {
        let ([left, top], Layout { x, y, .. }) = (self.origin, self.layout);
        // A dark edge sets the line off against the brightest colours.
        for (thickness, colour) in [(OUTLINE_PIXELS + 1, BACKGROUND), (OUTLINE_PIXELS, OUTLINE)] {
            for [columns, rows] in self.layout.rectangles(area) {
                let corner = [left + columns.start * x.pixels_per_dot, top + rows.start * y.pixels_per_dot];
                let size = [columns.len() * x.pixels_per_dot, rows.len() * y.pixels_per_dot];
                canvas.frame(corner, size, thickness, colour);
            }
        }
    }
}

fn draw_legend(
    canvas: &mut Canvas,
    [left, top]: [usize; 2],
    map: &Heatmap,
    scale: Option<(Levels, Scale)>,
    has_outline: bool,
) {
    let bar_top = top + LINE + MARK;
    let swatch = if scale.is_some() { left + BAR[0] + 6 * LETTER } else { left };
    canvas.fill([swatch, bar_top], [BAR[1]; 2], UNTOUCHED);
    canvas.text([swatch + BAR[1] + LETTER, bar_top + BAR[1] / 2 - LINE / 2], "untouched", DIM);
    let labels_top = bar_top + BAR[1] + MARK;
    if has_outline {
        let corner = [swatch + OUTLINE_PIXELS, labels_top + (LINE - BAR[1]) / 2 + OUTLINE_PIXELS];
        canvas.frame(corner, [BAR[1] - 2 * OUTLINE_PIXELS; 2], OUTLINE_PIXELS, OUTLINE);
        canvas.text([swatch + BAR[1] + LETTER, labels_top], "hottest area", DIM);
    }
    let Some((levels, scale)) = scale else {
        return canvas.text([left, top], &format!("No {} was touched", map.cell.name()), BRIGHT);
    };
    let amount = |ticks| amount(Ticks(ticks), map.ns_per_tick);
    let (cell, shortest) = (map.cell.name(), amount(levels.shortest));
    let title = match [levels.median, levels.slowest].map(|level| levels.measured(level).map(amount)) {
        [Some(median), Some(slowest)] => format!("Time per {cell}: median {median}, slowest {slowest}"),
        [None, Some(slowest)] => format!("Most are too short to map (under {shortest}); slowest {slowest}"),
        [_, None] => format!("Too short to map: every {cell} takes under {shortest}"),
    };
    canvas.text([left, top], &title, BRIGHT);
    let last = BAR[0] - 1;
    for x in 0..=last {
        canvas.fill([left + x, bar_top], [1, BAR[1]], scale.colour(scale.top * x as f64 / last as f64));
    }
    for quarter in 0..=4 {
        let label = if quarter == 0 { "0".into() } else { amount(scale.top * quarter as f64 / 4.0) };
        let x = left + last * quarter / 4;
        canvas.fill([x, bar_top + BAR[1]], [1, MARK], DIM);
        canvas.text([x.saturating_sub(label.len() * LETTER / 2), labels_top], &label, DIM);
    }
    if let Some(sentence) = clipping_sentence(map, scale) {
        canvas.text([left, labels_top + LINE + MARK], &sentence, DIM);
    }
}

pub(super) fn clipping_sentence(map: &Heatmap, scale: Scale) -> Option<String> {
    let clipped = map.ticks.iter().filter(|&&ticks| is_touched(ticks) && f64::from(ticks) > scale.top).count();
    let cells = counted(clipped as u64, map.cell.name(), map.cell.plural());
    (clipped > 0).then(|| format!("Values above the top are clipped ({cells}); see --heatmap-top"))
}
