//! Prepares a heatmap for the page, with the same layout and scale as its picture has.

use std::io;

use serde_json::{Value, json};

use super::packing;
use crate::heatmap::Heatmap;
use crate::heatmap::layout::{Axis, Dot, Layout};
use crate::heatmap::levels::Levels;
use crate::heatmap::scale::{OUTLINE, Scale, ScaleTop, UNTOUCHED, colour_at};

/// The most dots that the page holds for one map. A screen of 1920x1080 pixels then has dots of 2x2.
const MOST_DOTS: usize = 1 << 19;
/// With more dots than this, each keeps only the upper half of its float, which errs by under 0.4%.
const EXACT_DOTS: usize = 1 << 16;
const COLOURS: usize = 256;

/// The picture's layout, made coarser if it has too many dots.
fn layout(map: &Heatmap) -> Layout {
    let picture = Layout::new(map.width, map.height);
    let coarser = |factor: usize| {
        let axis = |axis: Axis| Axis {
            cells_per_dot: axis.cells_per_dot * factor,
            pixels_per_dot: axis.pixels_per_dot * factor,
            ..axis
        };
        Layout { x: axis(picture.x), y: axis(picture.y), ..picture }
    };
    (1..).map(coarser).find(|layout| layout.x.dots() * layout.y.dots() <= MOST_DOTS).unwrap_or(picture)
}

/// Gives what `script/types.d.ts` calls a `Heatmap`.
pub fn to_json(map: &Heatmap) -> io::Result<Value> {
    let layout @ Layout { x, y, wrapped } = layout(map);
    let rounded = x.dots() * y.dots() > EXACT_DOTS;
    let bits = |index: usize| {
        let ticks = match layout.dot(&map.ticks, index % x.dots(), index / x.dots()) {
            Dot::Touched(ticks) => ticks as f32,
            Dot::Untouched => 0.0,
            Dot::Absent => -1.0,
        };
        let bits = u64::from(ticks.to_bits());
        if rounded { (bits + 0x8000) & !0xffff } else { bits }
    };
    let scale = Levels::of(map).map(|levels| {
        json!({
            "top": Scale::new(&levels, ScaleTop::Automatic, map.ns_per_tick).top,
            "median": levels.median,
            "slowest": levels.slowest,
            "colours": (0..COLOURS).map(|index| colour_at(index as f64 / (COLOURS - 1) as f64)).collect::<Vec<_>>(),
        })
    });
    let summary = map.summary();
    let rectangles = summary.hottest.iter().flat_map(|area| layout.rectangles(area));
    let outlines: Vec<_> =
        rectangles.map(|[columns, rows]| [columns.start, rows.start, columns.len(), rows.len()]).collect();
    let axis = |axis: Axis| json!({ "cells": axis.cells, "cells_per_dot": axis.cells_per_dot, "dots": axis.dots(), "pixels": axis.pixels() });
    Ok(json!({
        "summary": summary,
        "x": axis(x),
        "y": axis(y),
        "wrapped": wrapped,
        "rounded": rounded,
        "scale": scale,
        "outlines": outlines,
        "outline_colour": OUTLINE,
        "untouched": UNTOUCHED,
        "dots": packing::planes(&(0..x.dots() * y.dots()).map(bits).collect::<Vec<_>>())?,
    }))
}
