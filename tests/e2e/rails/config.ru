# frozen_string_literal: true

# A Rails application with its production guards on. Its controllers and its connection are those of docs/ruby.md.
require 'rails'
require 'action_controller/railtie'
require 'action_cable/engine'
require 'digest'
require_relative '../../../configs/demo/products/federation'

class Shop < Rails::Application
  config.load_defaults 6.1
  config.root = __dir__
  config.eager_load = false
  config.cache_classes = true
  config.autoloader = :classic
  config.logger = Logger.new($stderr, level: :warn)
  config.secret_key_base = SecureRandom.hex(64)
  config.session_store :cookie_store, key: '_shop_session'
  config.action_controller.allow_forgery_protection = true
  config.force_ssl = true
  config.hosts << 'shop.example.com'
end

Shop.initialize!
ActionCable.server.config.cable = { 'adapter' => 'async' }

Shop.routes.draw do
  get '/whoami', to: 'graphql#whoami'
  post '/graphql', to: 'graphql#execute'
end

# Stand-ins for two models.
USERS = %w[ada bob].index_with { |id| Struct.new(:id, :email, :avatar).new(id, "#{id}@example.com") }
Login = Struct.new(:token, :user, keyword_init: true) do
  def self.all = (@all ||= {})
  def self.find_by(token:) = all[token]
  def self.create!(**attributes) = all[attributes[:token]] = new(**attributes)
  def destroy! = Login.all.delete(token)
end

class UploadType < GraphQL::Schema::Scalar
end

class UserType < GraphQL::Schema::Object
  directive Federation::Key, fields: 'id'
  field :id, ID, null: false
  field :email, String
  field :avatar, String

  def self.resolve_reference(representation, context)
    context[:login].user if context[:login]&.user&.id == representation['id']
  end
end

class QueryType < GraphQL::Schema::Object
  Federation.add_fields(self, entities: [UserType])
  field :me, UserType

  def me = context[:login]&.user
end

class MutationType < GraphQL::Schema::Object
  field(:log_in, Boolean) { argument :name, String }
  field :log_out, Boolean
  field(:set_avatar, UserType) { argument :file, UploadType }

  def log_in(name:)
    context[:controller].log_in(USERS.fetch(name))
    true
  end

  def log_out
    context[:controller].log_out
    true
  end

  def set_avatar(file:)
    user = context[:login].user
    user.avatar = "#{file.original_filename} #{Digest::SHA256.file(file.path)}"
    ShopSchema.subscriptions.trigger(:avatar_changed, {}, user.id, scope: user.id)
    user
  end
end

class SubscriptionType < GraphQL::Schema::Object
  field :avatar_changed, UserType, subscription_scope: :user_id

  def avatar_changed = USERS[object]
end

class ShopSchema < GraphQL::Schema
  query QueryType
  mutation MutationType
  subscription SubscriptionType
  use GraphQL::Subscriptions::ActionCableSubscriptions
end

class GraphqlChannel < ActionCable::Channel::Base
  def execute(data)
    context = { channel: self, user_id: login.user.id }
    result = ShopSchema.execute(data['query'], variables: data['variables'], context:)
    transmit({ result: result.to_h, more: result.subscription? })
  end
end

eval(ENV.fetch('RECIPE'), TOPLEVEL_BINDING, 'docs/ruby.md') # rubocop:disable Security/Eval

run Shop
