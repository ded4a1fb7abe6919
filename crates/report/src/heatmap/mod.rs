//! A map of where the time goes, as a picture, raw values and a summary.
