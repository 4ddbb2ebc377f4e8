# frozen_string_literal: true

require_relative 'federation'

Category = Struct.new(:name)
Product = Struct.new(:upc, :name, :price, :weight, :category)

CATEGORIES = [Category.new('Coffee'), Category.new('Tea')].freeze
PRODUCTS = [
  Product.new('1', 'Coffee grinder', 4900, 1200, CATEGORIES[0]),
  Product.new('2', 'Café glasses', 1800, 450, CATEGORIES[0]),
  Product.new('3', 'Iron teapot', 6500, 1900, CATEGORIES[1])
].freeze

class CategoryType < GraphQL::Schema::Object
  field :name, String, null: false
  field :products, ['ProductType'], null: false

  def products
    PRODUCTS.select { |product| product.category == object }
  end
end

class ProductType < GraphQL::Schema::Object
  directive Federation::Key, fields: 'upc'

  field :upc, ID, null: false
  field :name, String, null: false
  field :price, Integer, 'In cents.', null: false
  field :weight, Integer, 'In grams.', null: false
  field :category, CategoryType, null: false

  def self.resolve_reference(representation, _context)
    PRODUCTS.find { |product| product.upc == representation['upc'] }
  end
end

class SearchResult < GraphQL::Schema::Union
  possible_types CategoryType, ProductType

  def self.resolve_type(object, _context)
    object.is_a?(Product) ? ProductType : CategoryType
  end
end

class PriceChange < GraphQL::Schema::InputObject
  argument :upc, ID
  argument :price, Integer, 'In cents.'
end

class QueryType < GraphQL::Schema::Object
  Federation.add_fields(self, entities: [ProductType])

  field :products, [ProductType], null: false
  field :search, [SearchResult], null: false do
    argument :text, String
  end

  def products
    PRODUCTS
  end

  def search(text:)
    (CATEGORIES + PRODUCTS).select { |item| item.name.downcase.include?(text.downcase) }
  end
end

class MutationType < GraphQL::Schema::Object
  field :change_price, ProductType do
    argument :input, PriceChange
  end

  def change_price(input:)
    product = PRODUCTS.find { |candidate| candidate.upc == input.upc }
    raise GraphQL::ExecutionError, "No product has the UPC #{input.upc}." unless product

    product.price = input.price
    context.schema.subscriptions.trigger(:price_changed, {}, product.upc)
    product
  end
end

class PriceChanged < GraphQL::Schema::Subscription
  payload_type ProductType

  def update
    ProductType.resolve_reference({ 'upc' => object }, context)
  end
end

class SubscriptionType < GraphQL::Schema::Object
  field :price_changed, subscription: PriceChanged
end

class ProductsSchema < GraphQL::Schema
  query QueryType
  mutation MutationType
  subscription SubscriptionType
  use GraphQL::Subscriptions::ActionCableSubscriptions
end
