# frozen_string_literal: true

require 'action_cable'
require 'active_support/json'
require 'active_support/tagged_logging'
require 'logger'

# What Rails would set up. The async adapter serves one process; for several, use Redis or PostgreSQL.
ActionCable.server.config.cable = { 'adapter' => 'async' }
ActionCable.server.config.logger = Logger.new($stderr, level: :warn)

# The channel through which the router subscribes, in the shape that graphql-ruby's clients expect.
class GraphqlChannel < ActionCable::Channel::Base
  def subscribed
    @subscription_ids = []
  end

  def execute(data)
    result = ProductsSchema.execute(data['query'], variables: data['variables'], context: { channel: self },
                                                   operation_name: data['operationName'])
    @subscription_ids |= [*result.context[:subscription_id]]
    transmit({ result: result.to_h, more: result.subscription? })
  end

  def unsubscribed
    @subscription_ids.each { |id| ProductsSchema.subscriptions.delete_subscription(id) }
  end
end
