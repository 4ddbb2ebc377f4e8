# frozen_string_literal: true

require_relative 'cable'
require_relative 'endpoint'
require_relative 'schema'

map('/cable') { run ActionCable.server }
run Endpoint.new(ProductsSchema)
