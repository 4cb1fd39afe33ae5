"""Groups GeoJSON parcels by city, and writes each city's most valuable ones as JSON."""
import collections
import json
import sys

with open(sys.argv[1], encoding="utf-8") as file:
    parcels = json.load(file)["features"]

cities = collections.defaultdict(list)
for parcel in parcels:
    cities[parcel["properties"]["SitusCity"]].append(parcel)

for city, members in sorted(cities.items()):
    members.sort(key=lambda parcel: -parcel["properties"]["TotalNetValue"])
    print(city, len(members), json.dumps(members[: len(members) // 4]))
