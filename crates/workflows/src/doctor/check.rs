//! The result of one check of a verification.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum CheckResult {
    #[serde(rename = "pass")]
    Passed,
    #[serde(rename = "fail")]
    Failed,
    /// The device lacks what the check needs.
    #[serde(rename = "limit")]
    Limit,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub outcome: CheckResult,
    pub detail: String,
    pub attempts: u32,
    /// What was measured. Each check has fields of its own.
    pub figures: Value,
    /// The figures of the first attempt, if there were several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_figures: Option<Value>,
}

impl Check {
    /// The result of a first attempt, which the verification then gives its name.
    pub(super) fn judged(passes: bool, detail: String, figures: Value) -> Self {
        let outcome = if passes { CheckResult::Passed } else { CheckResult::Failed };
        Self { name: "", outcome, detail, attempts: 1, figures, first_figures: None }
    }

    pub(super) fn limit(detail: String) -> Self {
        Self { outcome: CheckResult::Limit, ..Self::judged(true, detail, Value::Null) }
    }
}
