//! Draws a heatmap's picture, which has a heading, the map with its axes, and a legend.

use shaderprof_base::Ticks;

use super::Heatmap;
use super::canvas::{Canvas, LETTER, LINE, fitted};
use super::layout::{Dot, Layout};
use super::levels::Levels;
use super::scale::{Rgb, Scale, UNTOUCHED, amount};
use super::summary::extent;

const BACKGROUND: Rgb = [30, 33, 38];
const BRIGHT: Rgb = [245, 245, 245];
const DIM: Rgb = [176, 182, 190];
const MARGIN: usize = 20;
/// The length of a mark on an axis.
const MARK: usize = 6;
/// The width and height of the legend's bar of colours.
const BAR: [usize; 2] = [576, 16];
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

pub(super) fn draw(map: &Heatmap) -> Canvas {
    let picture = Picture::new(map);
    let [left, top] = picture.origin;
    let width = picture.layout.x.pixels().max(LEAST_WIDTH);
    let legend = [left, top + picture.layout.y.pixels() + MARGIN];
    let height = legend[1] + 2 * LINE + BAR[1] + 2 * MARK + MARGIN;
    let mut canvas = Canvas::new(left + width + 2 * MARGIN, height, BACKGROUND);

    let hash = map.hash.to_string();
    let name = fitted(&map.shader, width / LETTER - hash.chars().count() - 2);
    canvas.text([left, MARGIN], &name, BRIGHT);
    canvas.text([left + (name.chars().count() + 2) * LETTER, MARGIN], &hash, DIM);
    for (line, caption) in picture.captions.iter().enumerate() {
        canvas.text([left, MARGIN + (line + 1) * LINE], caption, DIM);
    }
    let levels = Levels::of(map);
    picture.draw_axes(&mut canvas);
    picture.draw_dots(&mut canvas, &map.ticks, levels.as_ref().map(Scale::new));
    draw_legend(&mut canvas, legend, map, levels);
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
}

fn draw_legend(canvas: &mut Canvas, [left, top]: [usize; 2], map: &Heatmap, levels: Option<Levels>) {
    let bar_top = top + LINE + MARK;
    let swatch = if levels.is_some() { left + BAR[0] + 6 * LETTER } else { left };
    canvas.fill([swatch, bar_top], [BAR[1]; 2], UNTOUCHED);
    canvas.text([swatch + BAR[1] + LETTER, bar_top + BAR[1] / 2 - LINE / 2], "untouched", DIM);
    let Some(levels) = levels else {
        return canvas.text([left, top], &format!("No {} was touched", map.cell.name()), BRIGHT);
    };
    let scale = Scale::new(&levels);
    let amount = |ticks| amount(Ticks(ticks), map.ns_per_tick);
    let clipped = if scale.clipped { " (above the scale)" } else { "" };
    let (cell, shortest) = (map.cell.name(), amount(levels.shortest));
    let title = match [levels.median, levels.slowest].map(|level| levels.measured(level).map(amount)) {
        [Some(median), Some(slowest)] => format!("Time per {cell}: median {median}, slowest {slowest}{clipped}"),
        [None, Some(slowest)] => format!("Most are too short to map (under {shortest}); slowest {slowest}{clipped}"),
        [_, None] => format!("Too short to map: every {cell} takes under {shortest}"),
    };
    canvas.text([left, top], &title, BRIGHT);
    let last = BAR[0] - 1;
    for x in 0..=last {
        canvas.fill([left + x, bar_top], [1, BAR[1]], scale.colour(scale.top * x as f64 / last as f64));
    }
    for quarter in 0..=4 {
        let label = if quarter == 0 { "0".into() } else { amount(scale.top * quarter as f64 / 4.0) };
        let more = if quarter == 4 && scale.clipped { " or more" } else { "" };
        let x = left + last * quarter / 4;
        canvas.fill([x, bar_top + BAR[1]], [1, MARK], DIM);
        canvas.text([x - label.len() * LETTER / 2, bar_top + BAR[1] + MARK], &format!("{label}{more}"), DIM);
    }
}
