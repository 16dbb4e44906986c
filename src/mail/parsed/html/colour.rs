//! Colours, and whether text in one colour can be read on another.

use cssparser::Parser;
use cssparser_color::{Color, hsl_to_rgb, hwb_to_rgb};

use super::css;

/// The least difference in any channel at which text can be made out.
const MIN_DIFFERENCE: f32 = 20.0 / 255.0;

/// Red, green, blue and alpha, each from 0 to 1.
#[derive(Clone, Copy)]
pub struct Colour {
    channels: [f32; 3],
    alpha: f32,
    /// The channels hold a grey of the colour's lightness, because we do not convert its colour space.
    is_approximate: bool,
}

impl Colour {
    pub const BLACK: Self = Self::rgb((0.0, 0.0, 0.0), 1.0);
    pub const WHITE: Self = Self::rgb((1.0, 1.0, 1.0), 1.0);
    pub const LINK: Self = Self::rgb((0.0, 0.0, 0.93), 1.0);
    pub const TRANSPARENT: Self = Self::rgb((0.0, 0.0, 0.0), 0.0);

    const fn rgb((red, green, blue): (f32, f32, f32), alpha: f32) -> Self {
        Self { channels: [red, green, blue], alpha, is_approximate: false }
    }

    /// Parses a CSS colour in lower case.
    pub fn parse(value: &str) -> Option<Self> {
        match (value, css::function(value)) {
            ("window" | "canvas" | "field", _) => Some(Self::WHITE),
            ("windowtext" | "canvastext" | "fieldtext" | "initial", _) => Some(Self::BLACK),
            (_, Some(("light-dark", colours))) => Self::parse_standard(css::words(colours).next()?),
            _ => Self::parse_standard(value),
        }
    }

    fn parse_standard(value: &str) -> Option<Self> {
        let number = |component: Option<f32>| component.unwrap_or(0.0);
        let grey = |level: f32, alpha| Self { channels: [level; 3], alpha: number(alpha), is_approximate: true };
        Some(match Parser::new(value).parse_entirely(Color::parse).ok()? {
            Color::CurrentColor => return None,
            Color::Rgba(c) => Self::rgb([c.red, c.green, c.blue].map(|byte| f32::from(byte) / 255.0).into(), c.alpha),
            Color::Hsl(c) => {
                Self::rgb(hsl_to_rgb(number(c.hue) / 360.0, number(c.saturation), number(c.lightness)), number(c.alpha))
            }
            Color::Hwb(c) => {
                Self::rgb(hwb_to_rgb(number(c.hue) / 360.0, number(c.whiteness), number(c.blackness)), number(c.alpha))
            }
            Color::ColorFunction(c) => Self::rgb([c.c1, c.c2, c.c3].map(number).into(), number(c.alpha)),
            Color::Lab(c) => grey(number(c.lightness) / 100.0, c.alpha),
            Color::Lch(c) => grey(number(c.lightness) / 100.0, c.alpha),
            Color::Oklab(c) => grey(number(c.lightness).powf(3.0 / 2.2), c.alpha),
            Color::Oklch(c) => grey(number(c.lightness).powf(3.0 / 2.2), c.alpha),
        })
    }

    /// Whether a browser may compute a colour from `value` where we cannot, as from `color-mix()`.
    pub fn is_unknown(value: &str) -> bool {
        let is_computed = |(name, arguments): (&str, &str)| {
            matches!(name, "color-mix" | "contrast-color") || arguments.contains('(') || arguments.contains("from ")
        };
        css::function(value).is_some_and(is_computed) && Self::parse(value).is_none()
    }

    /// Parses the colour in an attribute such as `bgcolor`, where the `#` may be left out.
    pub fn from_attribute(value: &str) -> Option<Self> {
        let value = value.trim().to_ascii_lowercase();
        Self::parse(&value).or_else(|| Self::parse(&format!("#{value}")))
    }

    /// This colour painted over `backdrop`. `None` stands for a picture, in the argument and in the result.
    pub fn over(self, backdrop: Option<Self>) -> Option<Self> {
        let Some(backdrop) = backdrop.filter(|_| self.alpha < 1.0) else { return (self.alpha >= 1.0).then_some(self) };
        let blend = |at: usize| self.channels[at] * self.alpha + backdrop.channels[at] * (1.0 - self.alpha);
        let is_approximate = self.is_approximate || backdrop.is_approximate;
        Some(Self { channels: [0, 1, 2].map(blend), alpha: 1.0, is_approximate })
    }

    /// Whether text in this colour can be read on `backdrop`. On a picture, any colour that is not transparent can.
    pub fn shows_on(self, backdrop: Option<Self>) -> bool {
        let Some((text, backdrop)) = self.over(backdrop).zip(backdrop) else { return self.alpha >= MIN_DIFFERENCE };
        if text.is_approximate || backdrop.is_approximate {
            return (text.lightness() - backdrop.lightness()).abs() >= MIN_DIFFERENCE;
        }
        (0..3).any(|at| (text.channels[at] - backdrop.channels[at]).abs() >= MIN_DIFFERENCE)
    }

    fn lightness(self) -> f32 {
        let [red, green, blue] = self.channels.map(|channel| channel.clamp(0.0, 1.0).powf(2.2));
        (0.21 * red + 0.72 * green + 0.07 * blue).powf(1.0 / 2.2)
    }
}
