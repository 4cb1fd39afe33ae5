//! Tests of the parts of the benchmark suite that decide what gets published.

mod inputs {
    pub mod parcels;
}
mod report {
    pub mod estimate;
}

use inputs::parcels;
use report::estimate::Bound::{AtLeast, AtMost};
use report::estimate::Estimate;

#[test]
fn a_loss_cancels_an_equal_gain_and_margins_shrink() {
    let ratios = [2.0, 0.5, 4.0, 0.25];
    let ratios = ratios.map(|value| Estimate { value, low: value / 1.21, high: value * 1.21 });
    let Estimate { value, low, high } = Estimate::geometric_mean(&ratios);
    assert_eq!(format!("{value:.3} {low:.3} {high:.3}"), "1.000 0.909 1.100");
}

#[test]
fn a_verdict_admits_when_the_interval_holds_the_target() {
    let figure = Estimate { value: 1.1, low: 1.0, high: 1.2 };
    let limits = [0.9, 1.05, 1.15, 1.3];
    let mut verdicts = ["met", "met, within noise", "missed, within noise", "missed"];
    assert_eq!(limits.map(|limit| AtLeast(limit).verdict(figure)), verdicts);
    verdicts.reverse();
    assert_eq!(limits.map(|limit| AtMost(limit).verdict(figure)), verdicts);
    assert_eq!(AtMost(0.0).verdict(Estimate::exact(0.0)), "met");
}

#[test]
fn parcels_are_repeatable_geojson_of_the_size_asked() {
    let text = parcels::collection(50_000, 7);
    assert!((50_000..52_000).contains(&text.len()));
    assert_eq!(text, parcels::collection(50_000, 7));
    assert_ne!(text, parcels::collection(50_000, 8));
    let collection: serde_json::Value = serde_json::from_str(&text).unwrap();
    let features = collection["features"].as_array().unwrap();
    assert!(features.len() > 20);
    for feature in features {
        assert_eq!(feature["properties"].as_object().unwrap().len(), 20);
        let ring = feature["geometry"]["coordinates"][0].as_array().unwrap();
        assert_eq!(ring.first(), ring.last());
    }
}
