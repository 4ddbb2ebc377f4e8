# frozen_string_literal: true

# The application that docs/ruby.md starts from. It logs its SQL. The test writes the guide's code to guide.rb.
require 'action_controller'
require 'active_record'
require 'graphql'
require ENV.fetch('FEDERATION')
require './app/graphql/document_cache'

ActiveRecord::Base.establish_connection(adapter: 'sqlite3', database: 'shop.db')
ActiveRecord::Base.connection.execute('CREATE TABLE products (id INTEGER PRIMARY KEY, upc TEXT, name TEXT)')
ActiveRecord::Base.connection.execute("INSERT INTO products VALUES (1, '1', 'Mill'), (2, '2', 'Cup'), (3, '3', 'Pot')")
ActiveSupport::Notifications.subscribe('sql.active_record') { |*, event| warn "SQL: #{event[:sql]}" }

class Product < ActiveRecord::Base; end

class QueryType < GraphQL::Schema::Object
  field :products, ['ProductType'], null: false

  def products = Product.order(:id)
end

require './guide'

run GraphqlController.action(:execute)
