//! Land parcels as GeoJSON: 20 properties and a polygon each.

use std::f64::consts::TAU;
use std::fmt::Write;

use fastrand::Rng;

const CITIES: &[&str] =
    &["ALDER CREEK", "BAYVIEW", "CEDAR FLAT", "EASTPORT", "FAIRMONT", "GLEN OAKS", "MILLBROOK"];
const STREETS: &[&str] =
    &["ACACIA", "BRIDGE", "CANYON", "DEPOT", "FOOTHILL", "HARBOR", "MISSION", "ORCHARD", "WILLOW"];
const STREET_KINDS: &[&str] = &["AVE", "BLVD", "CT", "DR", "LN", "ST", "WAY"];
const USES: &[&str] = &["Single family home", "Condominium", "Vacant land", "Retail", "Warehouse"];

/// A feature collection of at least `bytes`, the same for the same seed.
pub fn collection(bytes: usize, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let mut text = String::with_capacity(bytes + 4096);
    text.push_str("{\n\"type\": \"FeatureCollection\",\n\"features\": [\n");
    for id in 1.. {
        let (properties, ring) = (properties(id, &mut random), ring(&mut random));
        let _ = write!(
            text,
            r#"{{ "type": "Feature", "properties": {{ {properties} }}, "geometry": {{ "type": "Polygon", "coordinates": [ [ {ring} ] ] }} }}"#
        );
        if text.len() >= bytes {
            break;
        }
        text.push_str(",\n");
    }
    text + "\n]\n}\n"
}

fn properties(id: u32, random: &mut Rng) -> String {
    let (book, page, parcel) = (random.u32(1..1000), random.u32(1..2000), random.u32(1..100));
    let (land, improvements) = (random.u32(5_000..500_000), random.u32(0..900_000));
    let exemption = if random.bool() { 5_000 } else { 0 };
    let mut word = |words: &[&str]| format!("\"{}\"", words[random.usize(..words.len())]);
    let (street, kind, city, usage) = (word(STREETS), word(STREET_KINDS), word(CITIES), word(USES));
    let unit = random.u32(1..200);
    let fields = [
        ("ObjectId", id.to_string()),
        ("ParcelNumber", format!("\"{book}-{page}-{parcel}\"")),
        ("Book", format!("\"{book:03}\"")),
        ("Page", format!("\"{page:04}\"")),
        ("SitusStreetNumber", format!("\"{}\"", random.u32(1..40_000))),
        ("SitusStreetName", street),
        ("SitusStreetKind", kind),
        ("SitusUnit", if unit < 30 { format!("\"{unit}\"") } else { "null".into() }),
        ("SitusCity", city),
        ("SitusZip", format!("\"{}\"", random.u32(90_000..96_000))),
        ("UseCode", format!("\"{}\"", random.u32(1000..9999))),
        ("UseDescription", usage),
        ("Land", land.to_string()),
        ("Improvements", improvements.to_string()),
        ("Exemption", exemption.to_string()),
        ("TotalNetValue", (land + improvements - exemption).to_string()),
        ("YearBuilt", random.u32(1890..2024).to_string()),
        ("Updated", format!("\"20{}-{:02}-01T00:00:00Z\"", random.u32(10..25), random.u32(1..13))),
        ("ShapeArea", format!("{:.6}", 200.0 + 2000.0 * random.f64())),
        ("ShapeLength", format!("{:.6}", 50.0 + 200.0 * random.f64())),
    ];
    fields.map(|(name, value)| format!("\"{name}\": {value}")).join(", ")
}

/// A closed ring of 4 to 16 corners.
fn ring(random: &mut Rng) -> String {
    let (longitude, latitude) = (-122.3 + 0.7 * random.f64(), 37.4 + 0.5 * random.f64());
    let corners = random.u32(4..=16);
    let mut points: Vec<_> = (0..corners)
        .map(|corner| {
            let (sine, cosine) = (TAU * f64::from(corner) / f64::from(corners)).sin_cos();
            let radius = 1e-4 * (1.0 + random.f64());
            format!("[ {:.12}, {:.12} ]", longitude + radius * cosine, latitude + radius * sine)
        })
        .collect();
    points.push(points[0].clone());
    points.join(", ")
}
