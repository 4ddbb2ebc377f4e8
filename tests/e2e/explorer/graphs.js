// The graphs that the explorer is tested on.
import { readFileSync } from 'node:fs';
import { compose, ROOT, startEventSubgraph, startPuma, startRouter, startStarman, startSubgraph } from '../lib/index.js';

const DEMO = `${ROOT}/configs/demo`;
export const MARKUP = '<img src=x onerror=alert(1)><b>"&amp;</b>';

export async function startDemo(t) {
  const [products, inventory] = await Promise.all([startPuma(t, `${DEMO}/products/config.ru`), startStarman(t, `${DEMO}/inventory/app.psgi`)]);
  const [supergraph, config] = ['supergraph.graphql', 'router.yaml'].map((name) => readFileSync(`${DEMO}/${name}`, 'utf8'));
  return startRouter(t, { supergraph, config, args: ['--dev'], env: { PRODUCTS_PORT: products.port, INVENTORY_PORT: inventory.port } });
}

const entity = (type, fields) => `type ${type} @key(fields: "id") { id: ID!, ${fields} }`;
const item = (fields) => entity('Item', fields);
const list = (...ids) => ids.map((id) => ({ id }));
const description = JSON.stringify(`${MARKUP} [link](javascript:alert(1))`);

const EXTRAS = ['price', 'tax', 'rank', 'media', 'brand', 'size', 'offers', 'origin', 'returns', 'tags'];
const SHOP = {
  catalog: {
    sdl: `type Query { ${description} items(note: String, first: Int = 3): [Item!] @deprecated(reason: ${description}), none: Item }
      type Mutation { rename(id: ID!, name: String!): Item } ${item('name: String')}`,
    resolvers: { Query: { items: (_, { first }) => (first === 3 ? list('1', '2', '1') : list(...Array(first).keys())) }, Item: { name: () => MARKUP } },
  },
  scales: { sdl: item('weight: Int'), resolvers: { Item: { weight: () => 2 } } },
  post: { sdl: item('weight: Int @external, fee: Int @requires(fields: "weight"), insured: Boolean'), resolvers: { Item: { fee: () => 20, insured: () => true } } },
  stock: { sdl: `type Mutation { restock: Int } ${item('stock: Int, shelf: String!')}`, resolvers: { Item: { stock: () => 5, shelf: () => 'A' } } },
  reviews: { sdl: `${item('reviewer: User')} ${entity('User', 'favourite: Item')}`, resolvers: { Item: { reviewer: ({ id }) => ({ id }) }, User: { favourite: ({ id }) => ({ id: `${id}f` }) } } },
  accounts: { sdl: `type Query { me: User, serial(after: Float): Float } ${entity('User', 'login: String')}`, resolvers: { Query: { me: () => ({ id: 'me' }) }, User: { login: () => 'ada' } } },
  orders: { sdl: `${entity('User', 'bought: [Item!]')} ${item('buyer: User')}`, resolvers: { User: { bought: ({ id }) => list(`${id}b`) }, Item: { buyer: ({ id }) => ({ id: `${id}u` }) } } },
  ...Object.fromEntries(EXTRAS.map((name) => [name, { sdl: item(`${name}: Int`), resolvers: { Item: { [name]: () => 1 } } }])),
};

const FACTS = `name fee stock ${EXTRAS.join(' ')}`;
export const LARGE_QUERY = `query Large {
  items {
    ${FACTS}
    reviewer { login bought { reviewer { bought { ${FACTS} } } } }
  }
  me { favourite { ${FACTS} buyer { login } } }
}`;

/** Mock subgraphs, with markup wherever a schema can hold it. `supergraphWith(sdl)` adds a subgraph. */
export async function startMocks(t) {
  const subgraphs = {};
  for (const [name, definition] of Object.entries(SHOP)) subgraphs[name] = await startSubgraph(t, definition);
  subgraphs.news = await startEventSubgraph(t, {
    sdl: 'type Subscription { news: String, refused: String }',
    onSubscribe({ field }) {
      if (field === 'refused') throw new Error('Members only');
    },
  });
  const supergraphWith = (more) => compose({ ...subgraphs, ...more }).replace('name: "stock"', `name: ${JSON.stringify(MARKUP)}`);
  const supergraph = supergraphWith();
  const config = {
    headers: { all: { request: [{ propagate: { named: 'x-user' } }] } },
    traffic_shaping: { all: { restart_grace: '0s' }, subgraphs: { price: { retry: { max_attempts: 3, backoff: '1ms' } } } },
  };
  return { subgraphs, supergraph, supergraphWith, router: await startRouter(t, { supergraph, config, args: ['--dev'] }) };
}
