// A graph over data that changes, for the tests of the response cache.
import { faults, startGraph } from '../lib/index.js';

export const PUBLIC = { ttl: '5m', scope: 'public' };
export const RAILS = { 'cache-control': 'max-age=0, private, must-revalidate' };

/** A behaviour: the correct answer with these headers, and perhaps these `extensions`. */
export const answer = (headers, extensions) => faults.edit((result) => ({ ...result, extensions }), 200, headers);

function definitions(db) {
  const find = ({ id }) => db.products.find((product) => product.id === String(id)) ?? null;
  const change = (_, { id, name }) => Object.assign(find({ id }), { name });
  return {
    products: {
      sdl: `
        type Query {
          product(id: ID!): Product, products: [Product!]!, shelf: Shelf, whoami: String, settings: Settings
          search: Result, book: Media
        }
        type Mutation {
          rename(id: ID!, name: String!): Product, renameIn(id: ID!, name: String!): Payload
          renameAny(id: ID!, name: String!): Result, add(id: ID!): Product, load(name: String!): Boolean
          setTheme(theme: String!): Settings, touchBook: Book
        }
        type Product @key(fields: "id") { id: ID!, name: String, weight: Int, size: Int, twin: Product }
        type Payload { product: Product, ok: Boolean }
        type Shelf { edges: [Edge!]! }
        type Edge { node: Product }
        type Settings { theme: String }
        union Result = Product | Settings
        interface Media @key(fields: "id") { id: ID! }
        type Book implements Media @key(fields: "id") { id: ID! }`,
      resolvers: {
        Query: {
          product: (_, args) => find(args),
          products: () => db.products,
          shelf: () => ({ edges: db.products.map((node) => ({ node })) }),
          whoami: (_, __, { headers }) => headers.cookie ?? headers['accept-language'] ?? 'nobody',
          settings: () => db,
          search: () => ({ __typename: 'Product', ...db.products[0] }),
          book: () => ({ __typename: 'Book', id: 'b' }),
        },
        Mutation: {
          rename: change,
          renameIn: (_, args) => ({ product: change(_, args), ok: true }),
          renameAny: (_, args) => ({ __typename: 'Product', ...change(_, args) }),
          add: (_, { id }) => db.products[db.products.push({ id, name: 'new' }) - 1],
          load: (_, { name }) => db.products.every((product) => Object.assign(product, { name })),
          setTheme: (_, { theme }) => Object.assign(db, { theme }),
          touchBook: () => ({ id: 'b', likes: ++db.likes }),
        },
        Product: { __resolveReference: find, twin: ({ id }) => find({ id: id === '1' ? '2' : '1' }) },
      },
    },
    stock: {
      sdl: `
        type Query { featured(id: ID!): Product, picks(ids: [ID!]!): [Product] }
        type Mutation { like(id: ID!): Media }
        type Product @key(fields: "id") {
          id: ID!, weight: Int @external, size: Int @external, label(prefix: String): String, count: Int, mine: String
          shipping: Int @requires(fields: "weight"), box: Int @requires(fields: "size"), broken: String
        }
        type Media @key(fields: "id") @interfaceObject { id: ID!, likes: Int }`,
      resolvers: {
        Query: { featured: (_, args) => args, picks: (_, { ids }) => ids.map((id) => ({ id })) },
        Mutation: { like: (_, { id }) => ({ id, likes: ++db.likes }) },
        Product: {
          label: (product, { prefix = '' }) => `${prefix}${find(product)?.name}`,
          count: ({ id }) => String(id).length,
          mine: (_, __, { headers }) => headers.cookie ?? headers.authorization ?? 'nobody',
          shipping: ({ weight }) => 2 * weight,
          box: ({ size }) => 3 * size,
          broken: ({ id }) => (id === '2' ? new Error('broken') : 'whole'),
        },
        Media: { likes: () => db.likes },
      },
    },
  };
}

/** `rules` hold for both subgraphs. `cache` adds to `response_cache`, `all` to its block for them, and `more` to the config. */
export function cacheConfig({ rules, all, cache, ...more }) {
  return {
    response_cache: { enabled: true, subgraph: { all: { rules, ...all } }, ...cache },
    headers: { all: { request: [{ propagate: { matching: '^(cookie|authorization|accept-language|cache-control|x-.*)$' } }] } },
    include_subgraph_errors: { all: true },
    ...more,
  };
}

export async function startCatalog(t, settings, options) {
  const products = ['1', '2', '3', 'a&b'].map((id) => ({ id, name: `name ${id}`, weight: 10, size: 1 }));
  const db = { products, theme: 'light', likes: 0 };
  const graph = await startGraph(t, definitions(db), { config: cacheConfig(settings), ...options });
  const { router, subgraphs } = graph;
  const sent = () => subgraphs.products.requests.length + subgraphs.stock.requests.length;
  return {
    ...graph,
    ...subgraphs,
    db,
    /** How many requests the query sends to subgraphs. */
    async cost(query, headers) {
      const before = sent();
      await router.data(query, undefined, headers);
      return sent() - before;
    },
  };
}

/** The IDs that a subgraph was last asked for. */
export const lastIds = ({ requests }) => requests.at(-1).variables.representations.map(({ id }) => id);

/** A behaviour that works out its answer at once, and sends it when `release` is called. `arrived` is a promise. */
export function delayed(status = 200, headers = {}) {
  const self = {};
  const released = new Promise((resolve) => (self.release = resolve));
  self.arrived = new Promise((resolve) => {
    self.behaviour = async ({ execute, send }) => {
      const body = JSON.stringify(await execute());
      resolve();
      await released;
      send(body, status, headers);
    };
  });
  return self;
}
