//! Evaluates CSS lengths and numbers, including `calc()`, `min()`, `max()` and `clamp()`.

use cssparser::{ParseError, Parser, Token};

use super::css::{self, DEFAULT_FONT_SIZE, VIEWPORT};

/// A length in pixels, where `whole` is what 100% stands for. `None` if `value` is not a length.
///
/// A function that we cannot evaluate counts as 0, so that text whose size or opacity we cannot tell is left out.
pub fn pixels(value: &str, font_size: f32, whole: f32) -> Option<f32> {
    exact_pixels(value, font_size, whole).or_else(|| css::function(value).map(|_| 0.0))
}

/// A number or a percentage, where 100% is 1.
pub fn fraction(value: &str) -> Option<f32> {
    pixels(value, DEFAULT_FONT_SIZE, 1.0)
}

/// Like [`pixels`], but `None` for a function that we cannot evaluate.
pub fn exact_pixels(value: &str, font_size: f32, whole: f32) -> Option<f32> {
    let pixels = Parser::new(value).parse_entirely(|input| Units { font_size, whole }.operand(input)).ok()?;
    Some(if pixels.is_nan() { 0.0 } else { pixels })
}

/// The sizes that relative units refer to.
struct Units {
    font_size: f32,
    whole: f32,
}

type Evaluated = Result<f32, ParseError<()>>;

impl Units {
    fn sum(&self, input: &mut Parser) -> Evaluated {
        let (mut sum, mut product) = (0.0, self.operand(input)?);
        while let Ok(operator) = input.next().cloned() {
            let operand = self.operand(input)?;
            (sum, product) = match operator {
                Token::Delim('+') => (sum + product, operand),
                Token::Delim('-') => (sum + product, -operand),
                Token::Delim('*') => (sum, product * operand),
                Token::Delim('/') => (sum, product / operand),
                _ => return Err(ParseError::unexpected_token()),
            };
        }
        Ok(sum + product)
    }

    fn operand(&self, input: &mut Parser) -> Evaluated {
        let value = match input.next()?.clone() {
            Token::Number { value, .. } => Some(value),
            Token::Percentage { unit_value, .. } => Some(unit_value * self.whole),
            Token::Dimension { value, unit, .. } => self.unit(&unit).map(|unit| value * unit),
            Token::ParenthesisBlock => Some(input.parse_nested_block(|input| self.sum(input))?),
            Token::Function(name) => {
                let arguments =
                    input.parse_nested_block(|input| input.parse_comma_separated(|input| self.sum(input)))?;
                match (&*name, &arguments[..]) {
                    ("calc" | "-webkit-calc" | "-moz-calc", &[value]) => Some(value),
                    ("min", _) => arguments.into_iter().reduce(f32::min),
                    ("max", _) => arguments.into_iter().reduce(f32::max),
                    ("clamp", &[least, value, most]) => Some(value.min(most).max(least)),
                    _ => None,
                }
            }
            _ => None,
        };
        value.ok_or_else(ParseError::unexpected_token)
    }

    fn unit(&self, name: &str) -> Option<f32> {
        Some(match name {
            "px" => 1.0,
            "pt" => 4.0 / 3.0,
            "em" | "lh" | "ic" | "cap" => self.font_size,
            "ex" | "ch" => self.font_size / 2.0,
            "rem" | "pc" | "rlh" | "ric" | "rcap" => DEFAULT_FONT_SIZE,
            "rex" | "rch" => DEFAULT_FONT_SIZE / 2.0,
            "in" => 96.0,
            "cm" => 37.8,
            "mm" => 3.78,
            "q" => 0.945,
            _ if ["v", "sv", "lv", "dv", "cq"].iter().any(|viewport| name.starts_with(viewport)) => VIEWPORT / 100.0,
            _ => return None,
        })
    }
}
