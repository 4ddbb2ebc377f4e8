# frozen_string_literal: true

require_relative 'endpoint'
require_relative 'schema'

run Endpoint.new(ProductsSchema)
