//! Tests the account on made-up traces, whose right answers are exact.
