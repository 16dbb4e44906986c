//! Colours, and whether one can be read on another.

use cssparser::color::{parse_hash_color, parse_named_color};

use super::css;

/// The least difference in any channel, out of 255, at which text can be made out.
const MIN_DIFFERENCE: f32 = 20.0;

#[derive(Clone, Copy)]
pub struct Colour {
    channels: [f32; 3],
    alpha: f32,
}

impl Colour {
    pub const BLACK: Self = Self { channels: [0.0; 3], alpha: 1.0 };
    pub const WHITE: Self = Self { channels: [255.0; 3], alpha: 1.0 };
    pub const LINK: Self = Self { channels: [0.0, 0.0, 238.0], alpha: 1.0 };
    pub const TRANSPARENT: Self = Self { channels: [0.0; 3], alpha: 0.0 };

    /// A CSS colour in lower case.
    pub fn parse(value: &str) -> Option<Self> {
        let (red, green, blue, alpha) = match (value, css::function(value)) {
            ("transparent", _) => return Some(Self::TRANSPARENT),
            ("window" | "canvas", _) => return Some(Self::WHITE),
            ("windowtext" | "canvastext" | "initial", _) => return Some(Self::BLACK),
            (_, Some((name, arguments))) => return Self::from_function(name, arguments),
            _ if let Some(hex) = value.strip_prefix('#') => parse_hash_color(hex.as_bytes()).ok()?,
            _ => parse_named_color(value).map(|(red, green, blue)| (red, green, blue, 1.0)).ok()?,
        };
        Some(Self { channels: [red, green, blue].map(f32::from), alpha })
    }

    /// A colour in an attribute such as `bgcolor`, where the `#` may be left out.
    pub fn from_attribute(value: &str) -> Option<Self> {
        let value = value.trim().to_ascii_lowercase();
        Self::parse(&value).or_else(|| Self::parse(&format!("#{value}")))
    }

    fn from_function(name: &str, arguments: &str) -> Option<Self> {
        let mut arguments = css::words(arguments);
        let [a, b, c] = [arguments.next()?, arguments.next()?, arguments.next()?];
        let alpha = arguments.next().map_or(Some(1.0), css::fraction)?.clamp(0.0, 1.0);
        let scaled = |value, whole| css::length(value, 0.0, whole).map(|number| number.clamp(0.0, whole));
        let channels = match name {
            "rgb" | "rgba" => [scaled(a, 255.0)?, scaled(b, 255.0)?, scaled(c, 255.0)?],
            "hsl" | "hsla" => {
                let hue: f32 = a.trim_end_matches("deg").parse().ok()?;
                let (saturation, lightness) = (scaled(b, 100.0)? / 100.0, scaled(c, 100.0)? / 100.0);
                [0.0, 8.0, 4.0].map(|channel| {
                    let sector = (channel + hue / 30.0).rem_euclid(12.0);
                    let swing = (sector - 3.0).min(9.0 - sector).clamp(-1.0, 1.0);
                    255.0 * (lightness - saturation * lightness.min(1.0 - lightness) * swing)
                })
            }
            _ => return None,
        };
        Some(Self { channels, alpha })
    }

    /// This colour painted over `backdrop`, which is `None` for a picture.
    pub fn over(self, backdrop: Option<Self>) -> Option<Self> {
        let backdrop = backdrop.or((self.alpha == 1.0).then_some(self))?;
        let channels = [0, 1, 2].map(|i| self.channels[i] * self.alpha + backdrop.channels[i] * (1.0 - self.alpha));
        Some(Self { channels, alpha: 1.0 })
    }

    pub fn shows_on(self, backdrop: Option<Self>) -> bool {
        let difference =
            |backdrop: Self| (0..3).map(|i| (self.channels[i] - backdrop.channels[i]).abs()).fold(0.0, f32::max);
        backdrop.map_or(255.0, difference) * self.alpha >= MIN_DIFFERENCE
    }
}
