# frozen_string_literal: true

# The products, on graphql-ruby and SQLite, with the header that Rails gives every answer.
require 'sqlite3'
require_relative '../../../configs/demo/products/endpoint'
require_relative '../../../configs/demo/products/federation'

# One connection for each of Puma's threads.
module Database
  def self.rows(sql, *values)
    (Thread.current[:database] ||= connect).execute(sql, values)
  end

  def self.connect
    SQLite3::Database.new(ENV.fetch('DATABASE'), results_as_hash: true).tap do |database|
      database.busy_handler { sleep 0.001 }
      database.execute('PRAGMA synchronous = OFF')
    end
  end
end

Database.rows('PRAGMA journal_mode = WAL')
Database.rows('CREATE TABLE products (id INTEGER PRIMARY KEY, category INT, name TEXT, description TEXT, price INT)')
Database.rows('CREATE INDEX by_category ON products (category)')
Database.rows(<<~SQL, Integer(ENV.fetch('PRODUCTS')))
  WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ?)
  INSERT INTO products SELECT id, id % 50, 'Product ' || id, hex(randomblob(60)), 100 + id % 900 FROM ids
SQL

class ProductType < GraphQL::Schema::Object
  directive Federation::Key, fields: 'id'
  field :id, ID, null: false
  field :name, String
  field :description, String
  field :price, Integer

  def self.resolve_reference(representation, _context)
    Database.rows('SELECT * FROM products WHERE id = ?', representation['id'].to_i).first
  end
end

class QueryType < GraphQL::Schema::Object
  Federation.add_fields(self, entities: [ProductType])
  field(:product, ProductType) { argument :id, ID }
  field(:products, [ProductType]) { argument :category, Integer }

  def product(id:)
    ProductType.resolve_reference({ 'id' => id }, context)
  end

  def products(category:)
    Database.rows('SELECT * FROM products WHERE category = ? ORDER BY id LIMIT 10', category)
  end
end

class MutationType < GraphQL::Schema::Object
  field(:raise_price, ProductType) { argument :id, ID }

  def raise_price(id:)
    Database.rows('UPDATE products SET price = price + 1 WHERE id = ? RETURNING *', id.to_i).first
  end
end

class CatalogSchema < GraphQL::Schema
  query QueryType
  mutation MutationType
end

endpoint = Endpoint.new(CatalogSchema)
run(lambda do |env|
  status, headers, body = endpoint.call(env)
  [status, headers.merge('cache-control' => 'max-age=0, private, must-revalidate'), body]
end)
