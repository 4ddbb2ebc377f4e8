# frozen_string_literal: true

require 'graphql'
require_relative '../../../configs/demo/products/endpoint'

ITEMS = [{ type: 'Book', id: 'b', title: 'Emma' }, { type: 'Film', id: 'f', minutes: 90 }].freeze

module Resolver
  def self.call(_type, field, object, arguments, _context)
    return JSON.generate(arguments.transform_values { |value| plain(value) }) if field.name == 'echo'

    object ? object[field.name.to_sym] : ITEMS
  end

  def self.plain(value)
    return value.map { |item| plain(item) } if value.is_a?(Array)

    value.is_a?(GraphQL::Schema::InputObject) ? value.to_h : value
  end

  def self.resolve_type(_abstract_type, object, context)
    context.schema.get_type(object[:type])
  end
end

run Endpoint.new(GraphQL::Schema.from_definition(File.join(__dir__, 'schema.graphql'), default_resolve: Resolver))
