# A Sinatra service that builds, renders and caches pages of orders.
require "erb"
require "json"
require "sinatra/base"

class Shop < Sinatra::Base
  set :environment, :production
  PAGE = ERB.new("<% rows.each do |row| %><tr><td><%= row['id'] %><td><%= row['note'] %><% end %>")
  CACHE = {}
  LOCK = Mutex.new
  CHANCE = Random.new(1)

  get("/health") { "" }

  get "/orders" do
    # Most pages are short, and a few are very long.
    count = (20 / (CHANCE.rand + 0.005)).to_i
    rows = JSON.parse(JSON.generate(Array.new(count) { |id| { id: id, note: "fragile " * (id % 90) } }))
    page = PAGE.result_with_hash(rows: rows)
    LOCK.synchronize do
      CACHE[CHANCE.rand(400)] = page.byteslice(0, 40_000).b << "\n"
    end
    page
  end
end

run Shop
