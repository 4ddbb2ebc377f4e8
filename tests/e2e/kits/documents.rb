# frozen_string_literal: true

# Prints what each operation gave, and how often graphql-ruby parsed and validated for it.
require_relative '../../../configs/kits/ruby/document_cache'

class Secret < GraphQL::Schema::Field
  def visible?(context) = context[:admin]
end

class QueryType < GraphQL::Schema::Object
  field(:echo, Integer) { argument :n, Integer }
  add_field Secret.new(name: :secret, type: Integer, owner: self, null: true)

  def echo(**arguments) = arguments[:n]
  def secret = 42
end

class Schema < GraphQL::Schema
  query QueryType
end

steps = []
TracePoint.new(:call) do |call|
  steps << 'parsed' if call.defined_class == GraphQL::Language::Parser && call.method_id == :parse_document
  steps << 'validated' if call.defined_class == GraphQL::StaticValidation::FieldsAreDefinedOnType
end.enable

cache = DocumentCache.new(Schema, max_bytes: 60)
JSON.parse(ARGV.first).each do |text, variables, admin|
  result = cache.execute(text, variables:, scope: admin, context: { admin: })
  puts [result['errors'] ? 'refused' : result['data'].values, steps.uniq].join(' ').strip
  steps.clear
end
