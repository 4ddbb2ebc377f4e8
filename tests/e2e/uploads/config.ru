# frozen_string_literal: true

require 'digest'
require 'graphql'
require 'json'
require 'rack'

module Resolver
  def self.call(_type, _field, _object, arguments, _context)
    arguments[:album][:photos].map do |file|
      "#{file.original_filename} #{file.content_type} #{Digest::SHA256.file(file.path)}"
    end
  end

  def self.coerce_input(_type, value, _context) = value
  def self.coerce_result(_type, value, _context) = value
end

Upload = Struct.new(:original_filename, :content_type, :path)
SCHEMA = GraphQL::Schema.from_definition(File.join(__dir__, 'schema.graphql'), default_resolve: Resolver)

run(lambda do |env|
  parts = Rack::Request.new(env).POST
  operations = JSON.parse(parts['operations'])
  JSON.parse(parts['map']).each do |name, paths|
    file = parts.fetch(name)
    upload = Upload.new(file[:filename].force_encoding('UTF-8'), file[:type], file[:tempfile].path)
    paths.each do |path|
      *keys, last = path.split('.').map { |key| Integer(key, exception: false) || key }
      operations.dig(*keys)[last] = upload
    end
  end
  result = SCHEMA.execute(operations['query'], variables: operations['variables'])
  [200, { 'content-type' => 'application/json' }, [JSON.generate(result.to_h)]]
end)
