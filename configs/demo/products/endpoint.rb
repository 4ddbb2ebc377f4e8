# frozen_string_literal: true

require 'json'
require_relative '../../kits/ruby/document_cache'

# A Rack application that executes GraphQL requests on a schema.
class Endpoint
  def initialize(schema, **cache_options)
    @documents = DocumentCache.new(schema, **cache_options)
  end

  def call(env)
    request = JSON.parse(env['rack.input'].read)
    return refuse unless request.is_a?(Hash)

    result = @documents.execute(request['query'], variables: request['variables'],
                                                  operation_name: request['operationName'])
    respond(200, result.to_h)
  rescue JSON::ParserError
    refuse
  end

  private

  def refuse
    respond(400, { errors: [{ message: 'POST a GraphQL request as JSON.' }] })
  end

  def respond(status, result)
    body = JSON.generate(result)
    [status, { 'content-type' => 'application/json', 'content-length' => body.bytesize.to_s }, [body]]
  end
end
