//! The constants and macros that a sweep varies, and the combinations of their values.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::SpecConstant;
use shaderprof_capture::Shader;
use shaderprof_report::compare::Values;
use shaderprof_spirv::{Module, Scalar, Specializable};

const MAX_COMBINATIONS: usize = 1024;

/// A specialization constant by its id or its name, or a macro by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    pub is_macro: bool,
}

/// The values to try for one key. They are text, because only the module knows a constant's type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axis {
    key: Key,
    values: Vec<String>,
}

impl Axis {
    fn parse(text: &str, is_macro: bool) -> Option<Self> {
        let (name, values) = text.split_once('=')?;
        let (name, values) = (name.trim(), Vec::from_iter(values.split(',').map(|value| value.trim().to_owned())));
        (!name.is_empty() && !values.contains(&String::new()))
            .then(|| Self { key: Key { name: name.into(), is_macro }, values })
    }

    pub fn of_constant(text: &str) -> Result<Self, &'static str> {
        Self::parse(text, false).ok_or("give a constant's id or name and its values, such as 0=32,64,128")
    }

    pub fn of_macro(text: &str) -> Result<Self, &'static str> {
        Self::parse(text, true).ok_or("give a macro's name and its values, such as TILE=8,16,32")
    }
}

/// One value for each key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Combination(Vec<(Key, String)>);

/// A number or a boolean if that reads back as the same text, and otherwise the text.
fn as_json(text: &str) -> serde_json::Value {
    let is_same =
        |value: &serde_json::Value| (value.is_number() || value.is_boolean()) && value.to_string().as_str() == text;
    serde_json::from_str(text).ok().filter(is_same).unwrap_or_else(|| text.into())
}

fn typed_json(scalar: Scalar, bits: u64) -> serde_json::Value {
    let text = scalar.text(bits);
    serde_json::from_str(&text).unwrap_or_else(|_| text.into())
}

/// A module's constants, with the values that a shader has for them.
pub struct Constants<'a> {
    all: BTreeMap<u32, Specializable>,
    shader: &'a Shader,
}

impl<'a> Constants<'a> {
    pub fn of(shader: &'a Shader) -> Result<Self> {
        Ok(Self { all: Module::parse(&shader.module)?.specializable(), shader })
    }

    fn find(&self, name: &str) -> Option<(u32, &Specializable)> {
        let is_wanted = |&(&id, constant): &(&u32, &Specializable)| {
            name.parse() == Ok(id) || constant.name.as_deref() == Some(name)
        };
        self.all.iter().find(is_wanted).map(|(&id, constant)| (id, constant))
    }

    fn bits(&self, (id, constant): (u32, &Specializable)) -> u64 {
        self.shader.constant(id).unwrap_or(constant.default)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.find(name).map(|found| found.1.scalar.text(self.bits(found)))
    }

    /// The shader's own values for those of the axes that are among its constants.
    pub fn values_for(&self, axes: &[Axis]) -> Values {
        let value = |Axis { key, .. }: &Axis| {
            let found = self.find(&key.name).filter(|_| !key.is_macro)?;
            Some((key.name.clone(), typed_json(found.1.scalar, self.bits(found))))
        };
        axes.iter().filter_map(value).collect()
    }

    /// The advice for a constant that the shader lacks: those that it has.
    fn listed(&self) -> String {
        let describe = |(&id, constant): (&u32, &Specializable)| {
            let (name, scalar) =
                (constant.name.as_ref().map_or(String::new(), |name| format!(" {name}")), constant.scalar);
            format!("{id} ({scalar}{name} = {})", scalar.text(self.bits((id, constant))))
        };
        match self.all.iter().map(describe).collect::<Vec<_>>().join(", ") {
            all if all.is_empty() => "it has none, so edit it and use --with, or --sweep-define for a macro".into(),
            all => format!("choose from {all}"),
        }
    }
}

impl Combination {
    pub fn all(axes: &[Axis]) -> Result<Vec<Self>> {
        let mut choices = BTreeMap::<&Key, Vec<&String>>::new();
        for (key, value) in axes.iter().flat_map(|axis| axis.values.iter().map(move |value| (&axis.key, value))) {
            let known = choices.entry(key).or_default();
            if known.len() <= MAX_COMBINATIONS && !known.contains(&value) {
                known.push(value);
            }
        }
        if let Some(key) =
            choices.keys().find(|key| key.is_macro && choices.contains_key(&Key { is_macro: false, ..(**key).clone() }))
        {
            bail!("{} is swept both as a constant and as a macro; give it only one flag", key.name);
        }
        let mut all = vec![Self::default()];
        for (key, values) in choices {
            if all.len() * values.len() > MAX_COMBINATIONS {
                bail!("the sweep has more than the limit of {MAX_COMBINATIONS} combinations; give fewer values");
            }
            let extended =
                |partial: &Self, value: &String| Self([&partial.0[..], &[(key.clone(), value.clone())]].concat());
            all = all.iter().flat_map(|partial| values.iter().map(|value| extended(partial, value))).collect();
        }
        Ok(all)
    }

    /// The combination of these axes that a result's `values` stand for.
    pub fn from_values(values: &Values, axes: &[Axis]) -> Self {
        let setting = |(name, value): (&String, &serde_json::Value)| {
            let key = axes.iter().map(|axis| &axis.key).find(|key| key.name == *name)?;
            Some((key.clone(), value.as_str().map_or(value.to_string(), String::from)))
        };
        Self(values.iter().filter_map(setting).collect())
    }

    /// Axes that have only this combination.
    pub fn as_axes(&self) -> Vec<Axis> {
        self.0.iter().map(|(key, value)| Axis { key: key.clone(), values: vec![value.clone()] }).collect()
    }

    /// Its macros, each as `NAME=VALUE`.
    pub fn defines(&self) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key.is_macro).map(|(key, value)| format!("{}={value}", key.name)).collect()
    }

    /// Its values as they were typed, for a combination that has no module to give them types.
    pub fn untyped_values(&self) -> Values {
        self.0.iter().map(|(key, value)| (key.name.clone(), as_json(value))).collect()
    }

    /// Gives the shader with its constants set, and all its values.
    pub fn specialize(&self, constants: &Constants) -> Result<(Shader, Values)> {
        let (mut shader, mut values, mut ids) = (constants.shader.clone(), self.untyped_values(), Vec::new());
        for (Key { name, .. }, text) in self.0.iter().filter(|(key, _)| !key.is_macro) {
            let Some((id, &Specializable { scalar, .. })) = constants.find(name) else {
                bail!("its shader has no specialization constant {name}; {}", constants.listed());
            };
            if ids.contains(&id) {
                bail!("specialization constant {id} is swept both by its id and by its name; give only one");
            }
            ids.push(id);
            let bits = scalar.parse(text).ok_or_else(|| {
                anyhow!("specialization constant {name} is a {scalar}, and {text:?} is not; correct --sweep")
            })?;
            shader.specialization.retain(|constant| constant.id != id);
            shader.specialization.push(SpecConstant { id, value: bits.to_le_bytes()[..scalar.bytes()].to_vec() });
            values.insert(name.clone(), typed_json(scalar, bits));
        }
        Ok((shader, values))
    }
}
