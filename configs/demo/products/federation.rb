# frozen_string_literal: true

require 'graphql'

# Makes a graphql-ruby schema a Federation subgraph, where the apollo-federation gem is not at hand.
#
# An entity type has `directive Federation::Key, fields: '...'` and a class method:
# `resolve_references(representations, context)`, or `resolve_reference` for one at a time.
# The query type calls `Federation.add_fields`.
module Federation
  LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.3", import: ["@key"])'

  class Key < GraphQL::Schema::Directive
    graphql_name 'key'
    locations OBJECT, INTERFACE
    repeatable true
    argument :fields, String
  end

  class Any < GraphQL::Schema::Scalar
    graphql_name '_Any'
  end

  class Service < GraphQL::Schema::Object
    graphql_name '_Service'
    field :sdl, String
  end

  class Entity < GraphQL::Schema::Union
    graphql_name '_Entity'

    def self.resolve_type(object, context)
      context[:entity_types].fetch(object)
    end
  end

  module Resolvers
    def _service
      { sdl: "#{LINK}\n\n#{context.schema.to_definition}" }
    end

    # An error in the list nulls one entity; one that is raised would null them all.
    def _entities(representations:)
      found = representations.group_by { |representation| representation['__typename'] }
                             .to_h { |name, group| [name, find_entities(context.schema.get_type(name), group)] }
      representations.map { |representation| found[representation['__typename']].shift }
    end

    private

    def find_entities(type, group)
      entities = or_error { resolve_references(type, group) }
      return group.map { entities.dup } if entities.is_a?(GraphQL::ExecutionError)

      types = (context[:entity_types] ||= {}.compare_by_identity)
      entities.each { |entity| types[entity] = type }.dup
    end

    def resolve_references(type, group)
      return type.resolve_references(group, context) if type.respond_to?(:resolve_references)

      group.map { |representation| or_error { type.resolve_reference(representation, context) } }
    end

    def or_error
      yield
    rescue GraphQL::ExecutionError => e
      e
    rescue StandardError => e
      warn e.full_message
      GraphQL::ExecutionError.new('Internal server error')
    end
  end

  def self.add_fields(query_type, entities:)
    entity = Class.new(Entity) { possible_types(*entities) }
    query_type.include(Resolvers)
    query_type.field :_service, Service, null: false
    query_type.field(:_entities, [entity, { null: true }], null: false) { argument :representations, [Any] }
  end
end
