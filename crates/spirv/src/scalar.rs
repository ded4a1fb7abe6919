//! The types of single numbers, and what their bits mean.

use std::collections::HashMap;
use std::fmt;

use half::f16;
use spirv::Op;

use crate::{Id, Module};

/// The type of one number. Each variant holds its width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Int(u8),
    Uint(u8),
    Float(u8),
    /// Only in formats: an integer that stands for 0 to 1.
    Unorm(u8),
    /// Only in formats: an integer that stands for -1 to 1.
    Snorm(u8),
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 4,
            Self::Int(bits) | Self::Uint(bits) | Self::Float(bits) | Self::Unorm(bits) | Self::Snorm(bits) => {
                usize::from(bits / 8)
            }
        }
    }

    /// The value that these bits stand for, if the type is an integer or a boolean.
    pub fn integer(self, bits: u64) -> Option<i128> {
        let unused = 64 - 8 * self.bytes();
        match self {
            Self::Bool => Some((bits != 0).into()),
            Self::Int(_) => Some(((bits << unused).cast_signed() >> unused).into()),
            Self::Uint(_) => Some((bits << unused >> unused).into()),
            _ => None,
        }
    }

    pub fn number(self, bits: u64) -> f64 {
        match self {
            Self::Float(16) => f16::from_bits(bits as u16).to_f64(),
            Self::Float(32) => f32::from_bits(bits as u32).into(),
            Self::Float(_) => f64::from_bits(bits),
            Self::Unorm(width) => Self::Uint(width).number(bits) / (2f64.powi(width.into()) - 1.0),
            Self::Snorm(width) => (Self::Int(width).number(bits) / (2f64.powi(i32::from(width) - 1) - 1.0)).max(-1.0),
            _ => self.integer(bits).unwrap_or(0) as f64,
        }
    }

    /// The shortest text that tells the value from its neighbours.
    pub fn text(self, bits: u64) -> String {
        match (self, self.integer(bits)) {
            (Self::Bool, _) => (bits != 0).to_string(),
            (_, Some(integer)) => integer.to_string(),
            (Self::Float(64), _) => format!("{:?}", self.number(bits)),
            _ => format!("{:?}", self.number(bits) as f32),
        }
    }

    /// The bits of a value as a user writes it. `None` if it is not of this type, or out of its range.
    pub fn parse(self, text: &str) -> Option<u64> {
        let real = || text.parse::<f64>().ok();
        let bits = match self {
            Self::Bool => {
                return ["false", "true", "0", "1"].iter().position(|&word| word == text).map(|at| at as u64 % 2);
            }
            Self::Float(16) => f16::from_f64(real().filter(|value| value.abs() <= f16::MAX.to_f64())?).to_bits().into(),
            Self::Float(32) => text.parse::<f32>().ok()?.to_bits().into(),
            Self::Float(_) => real()?.to_bits(),
            _ => {
                let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
                let integer = i128::from_str_radix(digits, radix).ok()?;
                return Some(integer as u64).filter(|&bits| self.integer(bits) == Some(integer));
            }
        };
        self.number(bits).is_finite().then_some(bits)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self {
            Self::Bool => return formatter.write_str("bool"),
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Float(_) => "float",
            Self::Unorm(_) => "unorm",
            Self::Snorm(_) => "snorm",
        };
        write!(formatter, "{kind}{}", self.bytes() * 8)
    }
}

impl Module {
    /// The scalar types, by id. A float in an encoding other than IEEE 754's is treated as plain bits.
    pub(crate) fn scalars(&self) -> HashMap<Id, Scalar> {
        let scalars = self.globals.iter().filter_map(|declared| {
            let scalar = match (declared.op()?, declared.words_from(1)) {
                (Op::TypeBool, _) => Scalar::Bool,
                (Op::TypeFloat, &[bits @ (16 | 32 | 64)]) => Scalar::Float(bits as u8),
                (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), 1]) => Scalar::Int(bits as u8),
                (Op::TypeInt | Op::TypeFloat, &[bits @ (8 | 16 | 32 | 64), _]) => Scalar::Uint(bits as u8),
                _ => return None,
            };
            Some((declared.word(0), scalar))
        });
        scalars.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Scalar::*;

    #[test]
    fn values_are_read_by_their_type_and_within_its_range() {
        for (scalar, text, bits) in [
            (Int(8), "-128", Some(-128i64 as u64)),
            (Int(8), "128", None),
            (Uint(32), "-1", None),
            (Uint(32), "0x10", Some(16)),
            (Uint(32), "1.5", None),
            (Uint(64), "18446744073709551615", Some(u64::MAX)),
            (Bool, "true", Some(1)),
            (Bool, "0", Some(0)),
            (Bool, "2", None),
            (Float(16), "-1.5", Some(0xbe00)),
            (Float(16), "6e-8", Some(1)),
            (Float(16), "65504", Some(0x7bff)),
            (Float(16), "70000", None),
            (Float(32), "2", Some(0x4000_0000)),
            (Float(32), "1e39", None),
        ] {
            assert_eq!(scalar.parse(text), bits, "{text} as {scalar}");
        }
        assert_eq!([Float(16).text(0x7c00), Snorm(8).text(0x80), Int(16).text(0xffff)], ["inf", "-1.0", "-1"]);
    }
}
