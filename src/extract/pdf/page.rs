//! Runs a page's drawing instructions, and keeps the glyphs that a person would see.

use std::collections::HashSet;

use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, Paint, RectExt, SoftMask, TransformExt,
    font::{self, GlyphRun, PositionedGlyph},
    hayro_cmap::{BfString, WritingMode},
    hayro_syntax::{object, page::Page as Source},
    interpret_page,
    kurbo::{Affine, BezPath, Point, Rect, Shape, Vec2},
};

use super::layout::Glyph;
use crate::extract::Problem;

/// Glyph outlines and widths are given in thousandths of the font size.
const UNITS_PER_EM: f64 = 1000.0;
/// Nobody can read text under this many points.
const MIN_SIZE: f64 = 1.5;
/// The flags `Hidden` and `NoView` of an annotation.
const NOT_SHOWN: u32 = 0b10_0010;
const UNKNOWN: &str = "\u{fffd}";

pub struct Page {
    /// In the order in which they are drawn.
    pub glyphs: Vec<Glyph>,
    pub has_hidden_text: bool,
    has_drawing: bool,
    is_damaged: bool,
}

impl Page {
    /// Why the page gives no text although it is not blank.
    pub fn problem(&self) -> Option<Problem> {
        let letters = || self.glyphs.iter().filter(|glyph| !glyph.is_space());
        match letters().count() {
            0 if self.is_damaged => Some(Problem::Damaged),
            0 => self.has_drawing.then_some(Problem::NoTextLayer),
            all => {
                (letters().filter(|glyph| glyph.text == UNKNOWN).count() * 2 > all).then_some(Problem::UnknownLetters)
            }
        }
    }
}

pub fn read<'a>(source: &Source<'a>, cache: &InterpreterCache<'a>) -> Page {
    let (width, height) = source.render_dimensions();
    let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
    let to_page = source.initial_transform(true).to_kurbo();
    let mut context = Context::new(to_page, bounds, cache, source.xref(), InterpreterSettings::default());
    let mut canvas = Canvas { clips: vec![bounds], ..Canvas::default() };
    interpret_page(source, &mut context, &mut canvas);

    // A scan carries its recognised text invisibly, on top of the picture or below it.
    let is_scan = canvas.glyphs.iter().filter(|(_, ink)| *ink == Ink::None).count() * 2 > canvas.glyphs.len();
    let lies_on = |areas: &[Rect], glyph: &Glyph| areas.iter().any(|area| area.overlaps(glyph.bounds()));
    let (seen, hidden): (Vec<_>, Vec<_>) = canvas.glyphs.into_iter().partition(|(glyph, ink)| match ink {
        Ink::Visible => true,
        Ink::White => lies_on(&canvas.images, glyph) || lies_on(&canvas.coloured, glyph),
        Ink::None => is_scan && lies_on(&canvas.images, glyph),
        Ink::OutOfSight => false,
    });
    let mut glyphs: Vec<_> = seen.into_iter().map(|(glyph, _)| glyph).collect();
    glyphs.extend(undrawn_field_values(source, to_page, &glyphs));
    Page {
        glyphs,
        has_hidden_text: hidden.iter().any(|(glyph, _)| !glyph.is_space()),
        has_drawing: !canvas.images.is_empty() || !canvas.coloured.is_empty(),
        is_damaged: source.raw().contains_key(b"Contents") && source.page_stream().is_none(),
    }
}

/// The values of form fields in which nothing is drawn. Viewers draw those values themselves.
fn undrawn_field_values(source: &Source, to_page: Affine, drawn: &[Glyph]) -> Vec<Glyph> {
    let value = |field: object::Dict| {
        let value = field.get::<object::String>(b"V").or_else(|| field.get::<object::Dict>(b"Parent")?.get(b"V"))?;
        let area = to_page.transform_rect_bbox(field.get::<object::Rect>(b"Rect")?.to_kurbo());
        let is_drawn = drawn.iter().any(|glyph| !glyph.is_space() && area.contains(glyph.bounds().center()));
        if is_drawn || field.get::<u32>(b"F").unwrap_or(0) & NOT_SHOWN != 0 {
            return None;
        }
        let size = area.height().min(10.0);
        (size >= MIN_SIZE && area.width() >= MIN_SIZE).then(|| Glyph {
            text: encoding_rs::WINDOWS_1252.decode(value.as_bytes()).0.into_owned(),
            origin: Point::new(area.x0, area.center().y + size / 3.0),
            advance: Vec2::new(area.width(), 0.0),
            size,
        })
    };
    let annotations = source.raw().get::<object::Array>(b"Annots").unwrap_or_default();
    annotations.filter_iter().filter_map(value).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ink {
    Visible,
    /// Seen only against a picture or a colour.
    White,
    /// Not painted, or fully transparent.
    None,
    /// Off the page, clipped away or too small.
    OutOfSight,
}

#[derive(Default)]
struct Canvas {
    glyphs: Vec<(Glyph, Ink)>,
    images: Vec<Rect>,
    /// The bounds of shapes that are not white.
    coloured: Vec<Rect>,
    /// The area that can be painted, for each open clip.
    clips: Vec<Rect>,
    /// The opacity of each open group.
    opacities: Vec<f32>,
    /// The text of each visible run, with its position in twentieths of its size.
    runs: HashSet<(String, i32, i32)>,
}

impl Canvas {
    fn clip(&self) -> Rect {
        self.clips.last().copied().unwrap_or_default()
    }

    fn ink(&self, paint: &Paint, mode: &DrawMode) -> Ink {
        let [red, green, blue, alpha] = match paint {
            Paint::Color(colour) => colour.to_rgba().components(),
            Paint::Pattern(_) => [0.0, 0.0, 0.0, 1.0],
        };
        if matches!(mode, DrawMode::Invisible) || alpha * self.opacities.iter().product::<f32>() < 0.02 {
            Ink::None
        } else if red.min(green).min(blue) > 0.98 {
            Ink::White
        } else {
            Ink::Visible
        }
    }

    /// Records a run, and returns false if it was already drawn there, as is done for bold type and outlines.
    fn record_run(&mut self, run: &[Glyph]) -> bool {
        let Some(first) = run.first() else { return false };
        let cell = |coordinate: f64| (coordinate / first.size * 20.0) as i32;
        let (x, y) = (cell(first.origin.x), cell(first.origin.y));
        let mut key = (run.iter().map(|glyph| glyph.text.as_str()).collect(), x, y);
        for (right, down) in (-1..=1).flat_map(|right| (-1..=1).map(move |down| (right, down))) {
            (key.1, key.2) = (x.saturating_add(right), y.saturating_add(down));
            if self.runs.contains(&key) {
                return false;
            }
        }
        self.runs.insert((key.0, x, y))
    }
}

impl<'a> Device<'a> for Canvas {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let mut glyphs: Vec<_> =
            run.glyphs().iter().map(|glyph| place(glyph, props.transform, run.writing_mode())).collect();
        // A Type 3 font may have any scale, so its widths say more about its size than the stated size does.
        if run.glyphs().first().is_some_and(|glyph| matches!(**glyph, font::Glyph::Type3(_))) {
            let widest = glyphs.iter().map(|glyph| glyph.advance.length()).fold(0.0, f64::max);
            glyphs.iter_mut().filter(|glyph| glyph.size * 2.0 < widest).for_each(|glyph| glyph.size = widest * 1.5);
        }
        let is_in_sight = |glyph: &Glyph| glyph.size >= MIN_SIZE && self.clip().overlaps(glyph.bounds());
        let ink = if glyphs.iter().any(is_in_sight) { self.ink(&props.paint, mode) } else { Ink::OutOfSight };
        if ink != Ink::Visible || self.record_run(&glyphs) {
            self.glyphs.extend(glyphs.into_iter().map(|glyph| (glyph, ink)));
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        if self.ink(&props.paint, mode) == Ink::Visible {
            let reach = if let DrawMode::Stroke(stroke) = mode { f64::from(stroke.line_width) / 2.0 } else { 0.0 };
            let area = props.transform.transform_rect_bbox(path.bounding_box().inflate(reach, reach));
            self.coloured.push(area.intersect(self.clip()));
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        self.images.push(props.transform.transform_rect_bbox(pixels));
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        self.clips.push(self.clip().intersect(clip.path.bounding_box()));
    }

    fn pop_clip(&mut self) {
        // The first entry is the page itself.
        self.clips.truncate((self.clips.len() - 1).max(1));
    }

    fn push_transparency_group(&mut self, opacity: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {
        self.opacities.push(opacity);
    }

    fn pop_transparency_group(&mut self) {
        self.opacities.pop();
    }
}

fn place(glyph: &PositionedGlyph, to_page: Affine, writing: WritingMode) -> Glyph {
    let transform = to_page * glyph.transform();
    let origin = transform * Point::ZERO;
    let width = match &**glyph {
        font::Glyph::Outline(outline) => outline.advance_width(),
        font::Glyph::Type3(drawn) => drawn.advance_width(),
    };
    let end = match writing {
        // A mark without a width still needs a direction.
        WritingMode::Horizontal => Point::new(width.map_or(UNITS_PER_EM / 2.0, f64::from).max(1.0), 0.0),
        WritingMode::Vertical => Point::new(0.0, -UNITS_PER_EM),
    };
    let text = match glyph.as_unicode() {
        Some(BfString::Char(letter)) => letter.into(),
        Some(BfString::String(letters)) => letters,
        None => UNKNOWN.into(),
    };
    Glyph {
        text,
        origin,
        advance: transform * end - origin,
        size: (transform * Point::new(0.0, UNITS_PER_EM)).distance(origin),
    }
}
