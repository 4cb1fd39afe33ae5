<?php
// Groups GeoJSON parcels by city, and writes each city's most valuable ones as JSON.
$cities = [];
foreach (json_decode(file_get_contents($argv[1]), true)["features"] as $parcel) {
    $cities[$parcel["properties"]["SitusCity"]][] = $parcel;
}
ksort($cities);
foreach ($cities as $city => $members) {
    usort($members, fn($a, $b) => $b["properties"]["TotalNetValue"] <=> $a["properties"]["TotalNetValue"]);
    echo $city, " ", count($members), " ", json_encode(array_slice($members, 0, intdiv(count($members), 4))), "\n";
}
