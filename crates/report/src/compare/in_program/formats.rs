//! What an attachment keeps of a number that a shader gives it. A difference that it cannot hold is no difference.

/// How one component of a format stores a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// As one of this many steps from 0 to 1, after sRGB's curve if that is set.
    Unorm {
        steps: f64,
        is_srgb: bool,
    },
    /// As one of this many steps on either side of 0, up to 1.
    Snorm {
        steps: f64,
    },
    /// As a float with five bits of exponent and this many of mantissa.
    SmallFloat {
        mantissa_bits: i32,
        is_signed: bool,
    },
    Exact,
    /// The format has no such component.
    Absent,
}

/// The finest depth buffer that is no float has 24 bits.
pub const DEPTH: Storage = Storage::unorm(24);
const ALPHA: u32 = 3;

impl Storage {
    const fn unorm(bits: u32) -> Self {
        Self::Unorm { steps: ((1_u64 << bits) - 1) as f64, is_srgb: false }
    }

    /// `format` is Vulkan's name without `VK_FORMAT_`. One that is not understood keeps every bit.
    pub fn of(format: &str, component: u32) -> Self {
        let mut words = format.split('_');
        let (Some(layout), Some(number), Some(letter)) =
            (words.next(), words.next(), "RGBA".chars().nth(component as usize))
        else {
            return Self::Exact;
        };
        let digits = layout.split_once(letter).and_then(|(_, rest)| rest.split(char::is_alphabetic).next());
        let Some(bits) = digits.and_then(|digits| digits.parse().ok()).filter(|bits| (1..=64).contains(bits)) else {
            // Blending can read an alpha that is not stored.
            return if component == ALPHA { Self::unorm(8) } else { Self::Absent };
        };
        match (number, bits) {
            // An alpha of one or two bits also blends colours of more.
            ("UNORM", ..=16) if component == ALPHA => Self::unorm(bits.max(8)),
            ("UNORM", ..=16) => Self::unorm(bits),
            ("SRGB", 8) => Self::Unorm { steps: 255.0, is_srgb: component != ALPHA },
            ("SNORM", 2..=16) => Self::Snorm { steps: f64::from((1 << (bits - 1)) - 1) },
            ("SFLOAT", 16) => Self::SmallFloat { mantissa_bits: 10, is_signed: true },
            ("UFLOAT", 10 | 11) => Self::SmallFloat { mantissa_bits: bits as i32 - 5, is_signed: false },
            _ => Self::Exact,
        }
    }

    /// The value on the attachment's own scale, before it is rounded.
    pub fn encode(self, value: f64) -> f64 {
        if let Self::Unorm { is_srgb: true, .. } = self { encode_srgb(value.clamp(0.0, 1.0)) } else { value }
    }

    /// The value as the attachment holds it. For sRGB that is the encoded one, as a picture's file would have it.
    pub fn keep(self, value: f64) -> f64 {
        let number = if value.is_nan() { 0.0 } else { value };
        match self {
            Self::Unorm { steps, .. } => (self.encode(number.clamp(0.0, 1.0)) * steps).round() / steps,
            Self::Snorm { steps } => (number.clamp(-1.0, 1.0) * steps).round() / steps,
            Self::SmallFloat { mantissa_bits, is_signed } if value.is_finite() => {
                const LEAST_EXPONENT: f64 = -14.0;
                let value = if is_signed { value } else { value.max(0.0) };
                let step = (value.abs().log2().floor().max(LEAST_EXPONENT) - f64::from(mantissa_bits)).exp2();
                (value / step).round_ties_even() * step
            }
            Self::SmallFloat { .. } | Self::Exact => value,
            Self::Absent => 0.0,
        }
    }
}

fn encode_srgb(linear: f64) -> f64 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_keeps_what_its_bits_can_hold() {
        let kept = |format, component, value| Storage::of(format, component).keep(value);
        assert_eq!(kept("B8G8R8A8_UNORM", 0, 0.5), 128.0 / 255.0);
        assert_eq!([7.0, f64::NAN].map(|value| kept("R8_UNORM", 0, value)), [1.0, 0.0]);
        assert_eq!([0, 3].map(|component| kept("R8G8B8A8_SRGB", component, 0.5) * 255.0), [188.0, 128.0]);
        assert_eq!(kept("A2B10G10R10_UNORM_PACK32", 2, 0.5), 512.0 / 1023.0);
        assert_eq!(kept("R16G16_SFLOAT", 1, 1.0 + 1.0 / 3000.0), 1.0);
        assert_eq!(kept("R16G16_SFLOAT", 1, 2049.5), 2050.0);
        assert_eq!([-1.0, 1.02].map(|value| kept("B10G11R11_UFLOAT_PACK32", 2, value)), [0.0, 1.03125]);
        assert_eq!(kept("R16G16_SFLOAT", 2, 5.0), 0.0);
        assert_eq!(["R32_SFLOAT", "UNDEFINED", "1000156000"].map(|format| kept(format, 0, 0.1)), [0.1; 3]);
    }
}
