# frozen_string_literal: true

require 'graphql'

# Executes operations on a graphql-ruby schema, and parses and validates each text only once: the router sends few
# distinct ones. Variables, and limits on depth and complexity, are still checked each time. Threads may share it.
class DocumentCache
  # max_bytes bounds the texts that are kept. The oldest go first.
  def initialize(schema, max_bytes: 256 * 1024)
    @schema = schema
    @max_bytes = max_bytes
    @bytes = 0
    @documents = {}
    @lock = Mutex.new
  end

  # Takes what Schema.execute does. If `visible?` depends on the caller, `scope` must too, as a role would.
  def execute(text, scope: nil, **options)
    key = [text.dup.freeze, scope]
    kept = @lock.synchronize { @documents[key] }
    return @schema.execute(document: kept, **options, validate: false) if kept

    @schema.execute(text, **options).tap { |result| keep(key, result.query.document) if result.query.valid? }
  end

  private

  def keep(key, document)
    size = key.first&.bytesize
    return if size.nil? || size > @max_bytes

    @lock.synchronize do
      @bytes += size unless @documents.key?(key)
      @documents[key] = document
      @bytes -= @documents.shift.dig(0, 0).bytesize while @bytes > @max_bytes
    end
  end
end
