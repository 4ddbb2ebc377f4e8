// A catalog that names products, and a stock subgraph that resolves them.
import { eventually, startGraph } from '../lib/index.js';
import { PROMETHEUS, scrape } from '../telemetry/metrics.js';

const catalog = {
  sdl: `type Query { product(id: ID!): Product, products(ids: [ID!]!): [Product] }
        type Mutation { touch(id: ID!): Product }
        type Product @key(fields: "id") { id: ID! }`,
  resolvers: {
    Query: { product: (_, { id }) => ({ id }), products: (_, { ids }) => ids.map((id) => ({ id })) },
    Mutation: { touch: (_, { id }) => ({ id }) },
  },
};

export const STOCK = {
  sdl: `type Query { ping: String }
        type Product @key(fields: "id") { id: ID!, label(prefix: String): String, count: Int, viewer: String }`,
  resolvers: {
    Query: { ping: () => 'pong' },
    Product: {
      __resolveReference: ({ id }) => (id === 'gone' ? null : { id }),
      label({ id }, { prefix = 'label' }) {
        if (id === 'bad') throw new Error('No label.');
        return `${prefix} ${id}`;
      },
      count: ({ id }) => id.length,
      viewer: (_, __, { headers }) => headers.cookie,
    },
  },
};

export const LABEL = 'query($id: ID!) { product(id: $id) { label } }';

/** `shaping` is for the stock subgraph. Every header passes both ways. */
export async function startStore(t, shaping, config = {}) {
  const everything = [{ propagate: { matching: '^(x-.*|cookie|set-cookie)$' } }, { propagate: { named: 'cookie' } }];
  const { router, subgraphs } = await startGraph(t, { catalog, stock: STOCK }, {
    config: {
      include_subgraph_errors: { all: true },
      headers: { all: { request: everything, response: [everything[0], { propagate: { named: 'set-cookie' } }] } },
      traffic_shaping: { subgraphs: { stock: shaping } },
      telemetry: { exporters: PROMETHEUS },
      ...config,
    },
  });
  const count = async (name, labels) => (await scrape(router)).get(name, labels) ?? 0;
  const waitFor = (name, value) => eventually(`${name} to be ${value}`, async () => (await count(name)) === value);
  const ask = (id, headers) => () => router.post({ query: LABEL, variables: { id } }, headers);

  /** Starts the clients in order while the subgraph's only place is taken. Gives their responses and its later requests. */
  async function whileBusy(clients, ...behaviours) {
    subgraphs.stock.reset();
    const release = subgraphs.stock.hold();
    const blocker = router.data('{ ping }');
    await subgraphs.stock.waitForRequests(1);
    const responses = [];
    for (const client of clients) {
      responses.push(client());
      await waitFor('router_merge_waiting_fetches', responses.length);
    }
    subgraphs.stock.behaveOnce(...behaviours);
    release();
    await blocker;
    return { responses: await Promise.all(responses), requests: subgraphs.stock.requests.slice(1) };
  }
  return { router, ...subgraphs, count, waitFor, ask, whileBusy };
}

export const idsOf = ({ variables }) => Object.values(variables).filter(Array.isArray).flat().map(({ id }) => id);
export const labelsOf = (responses) => responses.map(({ json }) => json.data.product?.label ?? null);
