# Groups GeoJSON parcels by city, and writes each city's most valuable ones as JSON.
require "json"

parcels = JSON.parse(File.read(ARGV[0]))["features"]
parcels.group_by { |parcel| parcel["properties"]["SitusCity"] }.sort.each do |city, members|
  members.sort_by! { |parcel| -parcel["properties"]["TotalNetValue"] }
  puts "#{city} #{members.size} #{JSON.generate(members.first(members.size / 4))}"
end
