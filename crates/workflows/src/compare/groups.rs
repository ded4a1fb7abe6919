//! The numbers of workgroups that `--groups` gives, which may depend on the values of a sweep.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const ADVICE: &str = "give one to three counts above 0, such as 64,32. Each may be multiplied or divided by a swept name, as \
                      in 128/ROWS, or by a constant's id, as in 128/#1";

/// Stands for the capture's own count on that axis.
const CAPTURED: &str = "OLD";

/// The factors of each axis. An axis without any has one workgroup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupCounts([Vec<Factor>; 3]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Factor {
    /// A number above 0, or a name.
    text: String,
    divides: bool,
}

/// A constant that has no name goes by its id, as in `#3`.
fn is_name(text: &str) -> bool {
    if let Some(id) = text.strip_prefix('#') {
        return id.parse::<u32>().is_ok();
    }
    text.chars().all(|character| character.is_alphanumeric() || character == '_') && !text.starts_with(char::is_numeric)
}

fn factors(text: &str) -> Option<Vec<Factor>> {
    let divides = [false].into_iter().chain(text.matches(['*', '/']).map(|operator| operator == "/"));
    let factor = |(text, divides): (&str, bool)| {
        let is_valid = text.parse().is_ok_and(|count: u32| count > 0) || (!text.is_empty() && is_name(text));
        is_valid.then(|| Factor { text: text.into(), divides })
    };
    text.split(['*', '/']).map(str::trim).zip(divides).map(factor).collect()
}

impl FromStr for GroupCounts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An x parts the axes too, as in 64x32, unless it may be in a name.
        let has_names =
            text.contains(|character: char| character.is_alphabetic() && character != 'x') || text.contains(['*', '/']);
        let mut axes = <[Vec<Factor>; 3]>::default();
        for (axis, text) in text.split(|character| character == ',' || (character == 'x' && !has_names)).enumerate() {
            *axes.get_mut(axis).ok_or(ADVICE)? = factors(text).ok_or(ADVICE)?;
        }
        Ok(Self(axes))
    }
}

impl GroupCounts {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(|factor| &*factor.text).filter(|&text| is_name(text) && text != CAPTURED)
    }

    pub(super) fn follows_capture(&self) -> bool {
        self.0.iter().flatten().any(|factor| factor.text == CAPTURED)
    }

    /// Each count is rounded up, so that the work is covered. `value` gives a name's value as text.
    pub(super) fn evaluate(
        &self,
        captured: [u32; 3],
        value: impl Fn(&str) -> Option<String>,
    ) -> Result<[u32; 3], String> {
        let mut counts = [1; 3];
        for ((count, factors), captured) in counts.iter_mut().zip(&self.0).zip(captured) {
            let mut fraction = [1_u128; 2];
            for Factor { text, divides } in factors {
                let given = match &**text {
                    CAPTURED => Some(captured.to_string()),
                    name if is_name(name) => value(name),
                    number => Some(number.into()),
                };
                let given = given.ok_or_else(|| format!("--groups uses {text}, which is no macro and no constant"))?;
                let number = given.trim_end_matches(['u', 'U']).parse::<u32>().ok().filter(|&number| number > 0);
                let number = number.ok_or_else(|| format!("--groups uses {text}, and {given} is no count above 0"))?;
                let part = &mut fraction[usize::from(*divides)];
                *part = part.saturating_mul(number.into());
            }
            *count = fraction[0].div_ceil(fraction[1]).try_into().map_err(|_| "--groups gives too many workgroups")?;
        }
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(text: &str) -> Option<[u32; 3]> {
        text.parse::<GroupCounts>().ok()?.evaluate([7, 9, 1], |name| (name == "max_rows").then(|| "3u".into())).ok()
    }

    #[test]
    fn a_count_is_a_product_of_numbers_and_names_that_is_rounded_up() {
        assert_eq!(counts("64x32"), Some([64, 32, 1]));
        assert_eq!(counts("128/max_rows, max_rows * 2,10/4*max_rows"), Some([43, 6, 8]));
        assert_eq!(counts("OLD/max_rows,OLD"), Some([3, 9, 1]));
        for wrong in ["", "0", "4/0", "1,2,3,4", "4/", "-1", "4/rows", "4000000000*2", "2.5"] {
            assert_eq!(counts(wrong), None, "{wrong}");
        }
    }
}
