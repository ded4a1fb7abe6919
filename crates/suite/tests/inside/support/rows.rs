//! Reading a replay's JSON.

use std::collections::BTreeMap;

use serde_json::Value;

/// Planted shares leave out the least cost that any part is given, and the readings of lanes that leave a zone early.
pub const COUNTED_TOLERANCE: f64 = 0.001;
/// Planted shares leave out the code around the loops, which estimates include.
pub const ESTIMATED_TOLERANCE: f64 = 0.01;

#[track_caller]
pub fn number(value: &Value) -> f64 {
    let Some(number) = value.as_f64() else { panic!("{value} is not a number") };
    number
}

#[track_caller]
pub fn rows(value: &Value) -> &[Value] {
    let Some(rows) = value.as_array() else { panic!("{value} is not a list") };
    rows
}

/// The first row whose `field` is `wanted`.
#[track_caller]
pub fn row_with<'a>(list: &'a Value, field: &str, wanted: impl Into<Value>) -> &'a Value {
    let wanted = wanted.into();
    let found = rows(list).iter().find(|row| row[field] == wanted);
    found.unwrap_or_else(|| panic!("no row has the {field} {wanted}: {list}"))
}

#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    row_with(list, "name", name)
}

/// A region and all those inside it, parents first.
#[track_caller]
pub fn descendants(region: &Value) -> Vec<&Value> {
    [region].into_iter().chain(rows(&region["children"]).iter().flat_map(descendants)).collect()
}

#[track_caller]
pub fn assert_near(row: &Value, field: &str, planted: f64, tolerance: f64) {
    assert!((number(&row[field]) - planted).abs() < tolerance, "{field} should be {planted}: {row}");
}

/// Checks that these are all the zones, with one row each.
#[track_caller]
pub fn assert_counts(zones: &Value, expected: &[(&str, u64)]) {
    let count = |zone: &Value| zone["count"].as_u64();
    let actual: BTreeMap<_, _> = rows(zones).iter().map(|zone| (zone["name"].as_str().unwrap(), count(zone))).collect();
    assert_eq!(actual, expected.iter().map(|&(name, count)| (name, Some(count))).collect());
    assert_eq!(rows(zones).len(), expected.len(), "{zones}");
}
