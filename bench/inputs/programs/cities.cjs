// Groups GeoJSON parcels by city, and writes each city's most valuable ones as JSON.
const cities = {};
for (const parcel of JSON.parse(require("fs").readFileSync(process.argv[2], "utf8")).features) {
  (cities[parcel.properties.SitusCity] ??= []).push(parcel);
}
for (const city of Object.keys(cities).sort()) {
  const members = cities[city].sort((a, b) => b.properties.TotalNetValue - a.properties.TotalNetValue);
  console.log(city, members.length, JSON.stringify(members.slice(0, members.length / 4)));
}
