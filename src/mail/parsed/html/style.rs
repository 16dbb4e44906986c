//! The CSS properties that decide whether an element's text can be seen, or that change what the text means.

use std::borrow::Cow;

use super::colour::Colour;
use super::css::{self, DEFAULT_FONT_SIZE, VIEWPORT};
use super::dom::Element;
use super::length;

/// The smallest font that can be read. All sizes here are in pixels.
const MIN_FONT_SIZE: f32 = 4.0;
/// A box no larger than this shows nothing of what it clips.
const MAX_COLLAPSED_SIZE: f32 = 2.0;
/// Further to the left or top than this is off the page.
const OFF_PAGE: f32 = -500.0;
const MIN_OPACITY: f32 = 0.08;

/// The properties that an element's children inherit, and may override.
#[derive(Clone, Copy)]
pub struct Style {
    /// The element and all its descendants are hidden. A child cannot override this.
    pub is_removed: bool,
    pub keeps_spaces: bool,
    pub keeps_lines: bool,
    pub is_struck: bool,
    pub is_raised: bool,
    is_visible: bool,
    is_indented_off_page: bool,
    is_clipped: bool,
    has_zero_line_height: bool,
    font_size: f32,
    opacity: f32,
    colour: Colour,
    /// The colour behind the text; `None` for a picture.
    backdrop: Option<Colour>,
}

/// The properties that are not inherited.
#[derive(Default)]
pub struct OwnStyle {
    /// `display` makes the element a block, whatever its tag.
    pub is_block: bool,
    pub hides_in_outlook: bool,
    has_display_none: bool,
    is_positioned: bool,
    is_offset_off_page: bool,
    /// A transform, clip, filter or margin leaves nothing of the element on the page.
    is_erased: bool,
    clips: bool,
    has_zero_width: bool,
    has_zero_height: bool,
    has_zero_max_width: bool,
    has_zero_max_height: bool,
    opacity: Option<f32>,
    background: Option<Colour>,
    has_picture: bool,
    /// The background is the text's own colour, or one that we cannot compute.
    may_match_text: bool,
    /// The glyphs are filled with the background, as in a gradient heading.
    paints_text: bool,
}

impl Style {
    pub const PAGE: Self = Self {
        is_removed: false,
        keeps_spaces: false,
        keeps_lines: false,
        is_struck: false,
        is_raised: false,
        is_visible: true,
        is_indented_off_page: false,
        is_clipped: false,
        has_zero_line_height: false,
        font_size: DEFAULT_FONT_SIZE,
        opacity: 1.0,
        colour: Colour::BLACK,
        backdrop: Some(Colour::WHITE),
    };

    /// Whether the element is laid out. One with `visibility: hidden` is, since it may have visible children.
    pub fn is_drawn(&self, element: &Element) -> bool {
        !self.is_removed && (self.is_visible || element.name() != "img")
    }

    pub fn shows_text(&self) -> bool {
        let is_away = self.is_removed || self.is_indented_off_page || (self.is_clipped && self.has_zero_line_height);
        !is_away && self.is_visible && self.font_size >= MIN_FONT_SIZE && self.colour.shows_on(self.backdrop)
    }

    /// The style of a child `element`, given its properties and their values, weakest first.
    pub fn child<'a>(
        &self,
        element: &Element,
        declared: impl Iterator<Item = (&'a str, Cow<'a, str>)>,
    ) -> (Self, OwnStyle) {
        let (mut style, mut own) = (*self, OwnStyle::default());
        style.apply_markup(element, &mut own);
        for (property, value) in declared {
            style.apply(property, &value, self);
            own.apply(property, &value, style.font_size);
        }
        style.is_clipped |= own.clips;
        style.opacity *= own.opacity.unwrap_or(1.0);
        style.is_removed |= own.hides(element) || style.opacity < MIN_OPACITY;
        if own.has_picture {
            style.backdrop = None;
        } else if own.may_match_text {
            style.backdrop = Some(style.colour);
        } else if let Some(background) = own.background {
            style.backdrop = background.over(self.backdrop);
        }
        if own.paints_text && own.has_picture {
            style.colour = Colour::BLACK;
        }
        (style, own)
    }

    fn apply_markup(&mut self, element: &Element, own: &mut OwnStyle) {
        let name = element.name();
        match name {
            "pre" | "xmp" | "plaintext" | "listing" | "textarea" => {
                (self.keeps_spaces, self.keeps_lines) = (true, true)
            }
            "s" | "del" | "strike" => self.is_struck = true,
            "sup" => self.is_raised = true,
            "dialog" => own.has_display_none = element.attribute("open").is_none(),
            _ => {}
        }
        let has_background = matches!(name, "body" | "table" | "thead" | "tbody" | "tfoot" | "tr" | "td" | "th");
        for (attribute, value) in element.attributes() {
            match (name, attribute) {
                (_, "hidden") => own.has_display_none = true,
                ("a", "href") => self.colour = Colour::LINK,
                ("font", "color") | ("body", "text") => {
                    self.colour = Colour::from_attribute(value).unwrap_or(self.colour)
                }
                ("font", "size") => self.font_size = DEFAULT_FONT_SIZE,
                (_, "bgcolor") if has_background => own.background = Colour::from_attribute(value),
                (_, "background") if has_background => own.has_picture = !value.is_empty(),
                ("img" | "svg", "width" | "height") | ("svg" | "g" | "text", "display" | "opacity") => {
                    own.apply(attribute, value, self.font_size);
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
            // A negative size is invalid, unless it was calculated, and then it is 0.
            _ => length::pixels(value, parent.font_size, parent.font_size)
                .filter(|_| !value.starts_with('-') || value.ends_with(')')),
        };
        match (property, value) {
            ("color", "inherit" | "unset" | "currentcolor") => self.colour = parent.colour,
            ("color" | "-webkit-text-fill-color", _) if Colour::is_unknown(value) => self.colour = Colour::TRANSPARENT,
            ("color" | "-webkit-text-fill-color", _) => self.colour = Colour::parse(value).unwrap_or(self.colour),
            ("font-size", _) => self.font_size = font_size(value).unwrap_or(self.font_size),
            ("font-size-adjust", _) if length::fraction(value) == Some(0.0) => self.font_size = 0.0,
            ("font", _) => {
                // A bare number other than 0 is the weight.
                let mut sizes = css::words(value).filter(|word| !word.parse().is_ok_and(|weight: u32| weight > 0));
                self.font_size = sizes.find_map(font_size).unwrap_or(self.font_size);
            }
            ("visibility", "hidden" | "collapse") => self.is_visible = false,
            ("visibility", _) if value.contains('(') => self.is_visible = false,
            ("visibility", "visible" | "initial") => self.is_visible = true,
            ("text-indent", _) => self.is_indented_off_page = is_off_page(value, self.font_size),
            ("line-height", _) => self.has_zero_line_height = length::pixels(value, 1.0, 1.0) == Some(0.0),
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

impl OwnStyle {
    fn apply(&mut self, property: &str, value: &str, font_size: f32) {
        let is_collapsed = || length::pixels(value, font_size, VIEWPORT).is_some_and(|size| size <= MAX_COLLAPSED_SIZE);
        match property {
            "display" => self.set_display(value),
            "mso-hide" => self.hides_in_outlook = value == "all",
            "opacity" => self.opacity = length::fraction(value).map(|opacity| opacity.min(1.0)).or(self.opacity),
            "overflow" | "overflow-x" | "overflow-y" => self.clips = value != "visible",
            "width" | "inline-size" => self.has_zero_width = is_collapsed(),
            "height" | "block-size" => self.has_zero_height = is_collapsed(),
            "max-width" | "max-inline-size" => self.has_zero_max_width = is_collapsed(),
            "max-height" | "max-block-size" => self.has_zero_max_height = is_collapsed(),
            "position" => self.is_positioned = value != "static",
            "left" | "top" | "right" | "bottom" | "inset" | "inset-inline-start" | "inset-block-start" => {
                self.is_offset_off_page |= css::words(value).any(|offset| is_off_page(offset, font_size));
            }
            "margin" | "margin-left" | "margin-top" | "margin-inline-start" | "margin-block-start" | "translate" => {
                self.is_erased |= css::words(value).any(|offset| is_off_page(offset, font_size));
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
            "background-color" => self.set_background(value),
            "background" => {
                self.has_picture = is_picture(value);
                self.set_background(value);
            }
            _ => {}
        }
    }

    fn set_background(&mut self, value: &str) {
        self.background = css::words(value).filter(|word| *word != "initial").find_map(Colour::parse);
        self.may_match_text =
            !is_picture(value) && css::words(value).any(|word| word == "currentcolor" || Colour::is_unknown(word));
    }

    /// Ignores a value that browsers do not know.
    fn set_display(&mut self, value: &str) {
        self.is_block = match value {
            "none" | "table-column" | "table-column-group" => return self.has_display_none = true,
            _ if value.contains('(') => return self.has_display_none = true,
            "block" | "flex" | "grid" | "list-item" | "table" | "table-row" | "flow-root" => true,
            "inline" | "inline-block" | "inline-flex" | "inline-table" | "table-cell" | "contents" | "initial"
            | "inherit" | "unset" | "revert" => false,
            _ => return,
        };
        self.has_display_none = false;
    }

    fn hides(&self, element: &Element) -> bool {
        let clips = self.clips || matches!(element.name(), "img" | "svg");
        // `max-width: 0` on a cell is how tables are made to shorten long text.
        let is_capped = self.has_zero_max_height || (self.has_zero_max_width && !matches!(element.name(), "td" | "th"));
        self.has_display_none
            || self.is_erased
            || is_capped
            || (self.is_positioned && self.is_offset_off_page)
            || (self.has_zero_width && self.has_zero_height && !matches!(element.name(), "td" | "th" | "table"))
            || (clips && (self.has_zero_width || self.has_zero_height))
    }
}

/// Whether a background is an image or a gradient.
fn is_picture(background: &str) -> bool {
    ["url(", "gradient(", "image-set("].iter().any(|function| background.contains(function))
}

fn is_off_page(offset: &str, font_size: f32) -> bool {
    // Percentages are of a box of unknown size, and -50% is how things are centred.
    match length::exact_pixels(offset, font_size, -OFF_PAGE) {
        Some(offset) => offset <= OFF_PAGE || offset >= 2.0 * VIEWPORT,
        // `env()` gives the few pixels of a phone's notch. Any other unknown function may give any offset.
        None => css::function(offset).is_some() && !offset.contains("env("),
    }
}

/// Whether a transform, filter or clip leaves nothing to see.
fn erases(function: &str, arguments: &str, font_size: f32) -> bool {
    let mut arguments = css::words(arguments);
    let pixels = |argument| length::pixels(argument, font_size, VIEWPORT);
    match function {
        "scale" | "scalex" | "scaley" | "scale3d" | "opacity" => {
            arguments.take(2).filter_map(length::fraction).any(|factor| factor.abs() < MIN_OPACITY)
        }
        "matrix" => {
            arguments.take(4).filter_map(length::fraction).filter(|factor| factor.abs() >= MIN_OPACITY).count() < 2
        }
        "translate" | "translatex" | "translatey" | "translate3d" => {
            arguments.any(|offset| !offset.ends_with('%') && is_off_page(offset, font_size))
        }
        "rect" => match arguments.map(pixels).take(4).collect::<Option<Vec<_>>>().as_deref() {
            Some([top, right, bottom, left]) => {
                bottom - top <= MAX_COLLAPSED_SIZE || right - left <= MAX_COLLAPSED_SIZE
            }
            _ => false,
        },
        "inset" => arguments.next().and_then(pixels).is_some_and(|inset| inset >= VIEWPORT / 2.0),
        "circle" | "ellipse" => arguments.next().and_then(pixels).is_some_and(|radius| radius <= MAX_COLLAPSED_SIZE),
        "polygon" => arguments.all(|coordinate| pixels(coordinate) == Some(0.0)),
        _ => false,
    }
}
