require "json"
require "sinatra/base"

class Shop < Sinatra::Base
  AUDIT = []

  get "/orders" do
    body = JSON.generate(Array.new(200) { |id| { id: id, note: "order #{id} " * 10 } })
    AUDIT << body.upcase
    body
  end
end

run Shop
