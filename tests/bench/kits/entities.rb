# frozen_string_literal: true

# entities.rb BODY ROUNDS REQUESTS: for each round, a request's microseconds of CPU time without and with the cache.
require 'stringio'
require_relative '../../../configs/demo/products/endpoint'
require_relative '../../../configs/demo/products/federation'

class ProductType < GraphQL::Schema::Object
  directive Federation::Key, fields: 'upc'
  field :upc, ID, null: false
  field :name, String
  field :price, Integer

  def self.resolve_references(references, _context)
    references.map { |reference| { upc: reference['upc'], name: 'Mill', price: 49 } }
  end
end

class QueryType < GraphQL::Schema::Object
  Federation.add_fields(self, entities: [ProductType])
end

class Schema < GraphQL::Schema
  query QueryType
end

body = ARGV[0]
rounds, requests = ARGV.drop(1).map(&:to_i)
[Endpoint.new(Schema, max_bytes: 0), Endpoint.new(Schema)].cycle(rounds) do |app|
  start = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond)
  requests.times do
    answer = app.call('rack.input' => StringIO.new(body)).last.first
    abort answer unless answer.include?('Mill')
  end
  puts (Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond) - start) / requests
end
