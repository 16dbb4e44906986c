//! How an element looks, as far as that decides whether its text can be seen, and what it means.

use super::colour::Colour;
use super::css::{self, DEFAULT_FONT_SIZE, VIEWPORT};
use super::dom::Element;

/// In pixels, like the limits below.
const MIN_FONT_SIZE: f32 = 4.0;
/// A box no larger than this shows nothing of what it clips.
const SLIT: f32 = 2.0;
/// Further to the left or top than this is off the page.
const OFF_PAGE: f32 = -500.0;
const MIN_OPACITY: f32 = 0.08;

/// What an element hands down to its children, which may change it.
#[derive(Clone, Copy)]
pub struct Style {
    /// It is out of sight with all that it holds, whatever the children say.
    pub is_gone: bool,
    pub keeps_spaces: bool,
    pub keeps_lines: bool,
    pub is_struck: bool,
    pub is_raised: bool,
    is_visible: bool,
    is_indented_away: bool,
    is_clipped: bool,
    no_line_height: bool,
    font_size: f32,
    opacity: f32,
    colour: Colour,
    /// `None` for a picture, or a colour that we cannot read.
    backdrop: Option<Colour>,
}

/// What concerns the element alone.
#[derive(Default)]
pub struct Frame {
    /// A block, even if its name does not say so.
    pub is_block: bool,
    pub hides_in_outlook: bool,
    is_undisplayed: bool,
    is_positioned: bool,
    is_offset_away: bool,
    is_erased: bool,
    clips: bool,
    no_width: bool,
    no_height: bool,
    no_max_width: bool,
    no_max_height: bool,
    opacity: Option<f32>,
    background: Option<Colour>,
    has_picture: bool,
    /// The glyphs are filled with the background, as in a gradient heading.
    paints_text: bool,
}

impl Style {
    pub const PAGE: Self = Self {
        is_gone: false,
        keeps_spaces: false,
        keeps_lines: false,
        is_struck: false,
        is_raised: false,
        is_visible: true,
        is_indented_away: false,
        is_clipped: false,
        no_line_height: false,
        font_size: DEFAULT_FONT_SIZE,
        opacity: 1.0,
        colour: Colour::BLACK,
        backdrop: Some(Colour::WHITE),
    };

    /// An invisible element still has a place, and may have visible children. An invisible image has neither.
    pub fn is_drawn(&self, element: &Element) -> bool {
        !self.is_gone && (self.is_visible || element.name() != "img")
    }

    pub fn shows_text(&self) -> bool {
        let is_away = self.is_gone || self.is_indented_away || (self.is_clipped && self.no_line_height);
        !is_away && self.is_visible && self.font_size >= MIN_FONT_SIZE && self.colour.shows_on(self.backdrop)
    }

    /// The style of a child `element`, given its properties and their values, weakest first.
    pub fn child<'a>(&self, element: &Element, declared: impl Iterator<Item = (&'a str, &'a str)>) -> (Self, Frame) {
        let (mut style, mut frame) = (*self, Frame::default());
        style.apply_markup(element, &mut frame);
        for (property, value) in declared {
            style.apply(property, value, self);
            frame.apply(property, value, style.font_size);
        }
        style.is_clipped |= frame.clips;
        style.opacity *= frame.opacity.unwrap_or(1.0);
        style.is_gone |= frame.hides(element) || style.opacity < MIN_OPACITY;
        if frame.has_picture {
            style.backdrop = None;
        } else if let Some(background) = frame.background {
            style.backdrop = background.over(self.backdrop);
        }
        if frame.paints_text && frame.has_picture {
            style.colour = Colour::BLACK;
        }
        (style, frame)
    }

    fn apply_markup(&mut self, element: &Element, frame: &mut Frame) {
        let name = element.name();
        match name {
            "pre" | "xmp" | "plaintext" | "listing" | "textarea" => {
                (self.keeps_spaces, self.keeps_lines) = (true, true)
            }
            "s" | "del" | "strike" => self.is_struck = true,
            "sup" => self.is_raised = true,
            "dialog" => frame.is_undisplayed = element.attribute("open").is_none(),
            _ => {}
        }
        let has_background = matches!(name, "body" | "table" | "thead" | "tbody" | "tfoot" | "tr" | "td" | "th");
        for (attribute, value) in element.attributes() {
            match (name, attribute) {
                (_, "hidden") => frame.is_undisplayed = true,
                ("a", "href") => self.colour = Colour::LINK,
                ("font", "color") | ("body", "text") => {
                    self.colour = Colour::from_attribute(value).unwrap_or(self.colour)
                }
                ("font", "size") => self.font_size = DEFAULT_FONT_SIZE,
                (_, "bgcolor") if has_background => frame.background = Colour::from_attribute(value),
                (_, "background") if has_background => frame.has_picture = !value.is_empty(),
                ("img" | "svg", "width" | "height") | ("svg" | "g" | "text", "display" | "opacity") => {
                    frame.apply(attribute, value, self.font_size);
                }
                _ => {}
            }
        }
    }

    fn apply(&mut self, property: &str, value: &str, parent: &Self) {
        let font_size = |value| match value {
            "inherit" | "unset" | "smaller" | "larger" => Some(parent.font_size),
            "initial" | "medium" => Some(DEFAULT_FONT_SIZE),
            _ if value.ends_with("small") || value.ends_with("large") => Some(DEFAULT_FONT_SIZE),
            _ => css::length(value, parent.font_size, parent.font_size).filter(|size| *size >= 0.0),
        };
        match (property, value) {
            ("color", "inherit" | "unset" | "currentcolor") => self.colour = parent.colour,
            ("color" | "-webkit-text-fill-color", _) => self.colour = Colour::parse(value).unwrap_or(self.colour),
            ("font-size", _) => self.font_size = font_size(value).unwrap_or(self.font_size),
            ("font", _) => {
                // A bare number other than 0 is the weight.
                let mut sizes = css::words(value).filter(|word| !word.parse().is_ok_and(|weight: u32| weight > 0));
                self.font_size = sizes.find_map(font_size).unwrap_or(self.font_size);
            }
            ("visibility", "hidden" | "collapse") => self.is_visible = false,
            ("visibility", "visible" | "initial") => self.is_visible = true,
            ("text-indent", _) => self.is_indented_away = is_far(value, self.font_size),
            ("line-height", _) => self.no_line_height = css::length(value, 1.0, 1.0) == Some(0.0),
            ("text-decoration" | "text-decoration-line", _) => {
                self.is_struck = parent.is_struck || value.contains("line-through")
            }
            ("vertical-align", "super") => self.is_raised = true,
            ("white-space", _) => {
                self.keeps_lines = value.starts_with("pre") || value == "break-spaces";
                self.keeps_spaces = self.keeps_lines && value != "pre-line";
            }
            _ => {}
        }
    }
}

impl Frame {
    fn apply(&mut self, property: &str, value: &str, font_size: f32) {
        let is_slit = || css::length(value, font_size, VIEWPORT).is_some_and(|size| size <= SLIT);
        match property {
            "display" => self.set_display(value),
            "mso-hide" => self.hides_in_outlook = value == "all",
            "opacity" => self.opacity = css::fraction(value).map(|opacity| opacity.min(1.0)).or(self.opacity),
            "overflow" | "overflow-x" | "overflow-y" => self.clips = value != "visible",
            "width" => self.no_width = is_slit(),
            "height" => self.no_height = is_slit(),
            "max-width" => self.no_max_width = is_slit(),
            "max-height" => self.no_max_height = is_slit(),
            "position" => self.is_positioned = value != "static",
            "left" | "top" | "right" | "bottom" | "inset" => {
                self.is_offset_away |= css::words(value).any(|offset| is_far(offset, font_size));
            }
            "margin" | "margin-left" | "margin-top" | "translate" => {
                self.is_erased |= css::words(value).any(|offset| is_far(offset, font_size));
            }
            "content-visibility" => self.is_erased |= value == "hidden",
            "scale" | "zoom" => {
                self.is_erased |= erases("scale", value, font_size) && (property, value) != ("zoom", "0")
            }
            "transform" | "-webkit-transform" | "filter" | "clip" | "clip-path" => {
                let mut effects = css::words(value).filter_map(css::function);
                self.is_erased |= effects.any(|(name, arguments)| erases(name, arguments, font_size));
            }
            "background-clip" | "-webkit-background-clip" => self.paints_text = value == "text",
            "background-image" => self.has_picture = is_picture(value),
            "background-color" if is_picture(value) => self.has_picture = true,
            "background-color" => self.background = Colour::parse(value).filter(|_| value != "initial"),
            "background" => {
                self.has_picture = is_picture(value);
                self.background = css::words(value).filter(|word| *word != "initial").find_map(Colour::parse);
            }
            _ => {}
        }
    }

    /// A value that browsers do not know changes nothing.
    fn set_display(&mut self, value: &str) {
        self.is_block = match value {
            "none" | "table-column" | "table-column-group" => return self.is_undisplayed = true,
            "block" | "flex" | "grid" | "list-item" | "table" | "table-row" | "flow-root" => true,
            "inline" | "inline-block" | "inline-flex" | "inline-table" | "table-cell" | "contents" | "initial"
            | "inherit" | "unset" | "revert" => false,
            _ => return,
        };
        self.is_undisplayed = false;
    }

    fn hides(&self, element: &Element) -> bool {
        let clips = self.clips || matches!(element.name(), "img" | "svg");
        // `max-width: 0` on a cell is how tables are made to shorten long text.
        let is_capped = self.no_max_height || (self.no_max_width && !matches!(element.name(), "td" | "th"));
        self.is_undisplayed
            || self.is_erased
            || is_capped
            || (self.is_positioned && self.is_offset_away)
            || (self.no_width && self.no_height && !matches!(element.name(), "td" | "th" | "table"))
            || (clips && (self.no_width || self.no_height))
    }
}

/// Whether a background is an image, a gradient or a colour in a notation that we cannot read.
fn is_picture(background: &str) -> bool {
    ["url(", "gradient(", "lch(", "lab(", "hwb(", "color(", "color-mix("].iter().any(|start| background.contains(start))
}

fn is_far(offset: &str, font_size: f32) -> bool {
    // Percentages are of a box of unknown size, and -50% is how things are centred.
    css::length(offset, font_size, -OFF_PAGE).is_some_and(|offset| offset <= OFF_PAGE || offset >= 2.0 * VIEWPORT)
}

/// Whether a transform, filter or clip leaves nothing to see.
fn erases(function: &str, arguments: &str, font_size: f32) -> bool {
    let mut arguments = css::words(arguments);
    let pixels = |argument| css::length(argument, font_size, VIEWPORT);
    match function {
        "scale" | "scalex" | "scaley" | "scale3d" | "opacity" => {
            arguments.take(2).filter_map(css::fraction).any(|factor| factor.abs() < MIN_OPACITY)
        }
        "translate" | "translatex" | "translatey" | "translate3d" => {
            arguments.any(|offset| !offset.ends_with('%') && is_far(offset, font_size))
        }
        "rect" => match arguments.map(pixels).take(4).collect::<Option<Vec<_>>>().as_deref() {
            Some([top, right, bottom, left]) => bottom - top <= SLIT || right - left <= SLIT,
            _ => false,
        },
        "inset" => arguments.next().and_then(pixels).is_some_and(|inset| inset >= VIEWPORT / 2.0),
        "circle" | "ellipse" => arguments.next().and_then(pixels).is_some_and(|radius| radius <= SLIT),
        "polygon" => arguments.all(|coordinate| pixels(coordinate) == Some(0.0)),
        _ => false,
    }
}
