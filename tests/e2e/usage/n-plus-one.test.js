// Entity fetches that take longer with each entity. tests/unit/router/features/usage has the statistics.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, runRouter, sleep, startGraph, startRouter } from '../lib/index.js';
import { CONFIG, reportOf, usageUrl } from './desk.js';

const QUERY_MS = 4;
let lastId = 0;
/** Forty that the cache soon has, and then `first` that it never has. */
const products = (_, { first }) => Array.from({ length: 40 + first }, (__, i) => ({ id: i < 40 ? `old${i}` : ++lastId }));
const CACHE = { enabled: true, subgraph: { all: { rules: { Product: { ttl: '1h', scope: 'public' } } } } };
const GRAPH = {
  catalog: {
    sdl: 'type Query { products(first: Int!): [Product] } type Product @key(fields: "id") { id: ID! }',
    resolvers: { Query: { products } },
  },
  stock: { sdl: 'type Product @key(fields: "id") { id: ID!, stock(site: String): Stock } type Stock { count: Int }' },
  prices: { sdl: 'type Product @key(fields: "id") { id: ID!, price: Int }' },
};
const QUERY = 'query ($first: Int!) { products(first: $first) { mine: stock(site: "secret") { count } price } }';
const waiting = (timeFor) => async ({ request, execute, send }) => {
  await sleep(timeFor(Object.values(request.variables).find(Array.isArray).length));
  send(await execute());
};

test('N+1', async (t) => {
  const { router, subgraphs, supergraph } = await startGraph(t, GRAPH, { config: { ...CONFIG, response_cache: CACHE } });
  subgraphs.stock.behave(waiting((entities) => entities * QUERY_MS));
  subgraphs.prices.behave(waiting(() => 5 * QUERY_MS));
  async function ask(asked, headers) {
    await asked.query(QUERY, { first: 12 });
    await asked.query(QUERY, { first: 4 });
    return asked.query(QUERY, { first: 1 }, headers);
  }

  await t.test('is in the report and in `router usage`, and a batched resolver is not', async () => {
    const [finding, ...others] = await eventually('a finding', async () => {
      await ask(router);
      const { nPlusOne } = await reportOf(router);
      return nPlusOne.length > 0 && nPlusOne;
    });
    assert.deepEqual([finding.subgraph, finding.type, finding.selection, others], ['stock', 'Product', 'stock { count }', []]);
    assert.match((await runRouter(['usage', await usageUrl(router)])).stdout,
      /Likely N\+1:\n {2}Product \{ stock \{ count \} \} in stock: [\d.]+ ms for each entity, by \d+ samples\n\n/);
  });

  await t.test("is in the explorer's trace under --dev, with no setting", async () => {
    const dev = await startRouter(t, { supergraph, config: { response_cache: CACHE }, args: ['--dev'] });
    const found = await eventually('a finding', async () => {
      const { extensions } = await ask(dev, { 'apollo-expose-query-plan': 'true' });
      const requests = extensions.queryTrace.requests.filter((request) => request.n_plus_one);
      return requests.length > 0 && requests;
    });
    assert.deepEqual(found.map(({ subgraph, n_plus_one: { type, selection } }) => [subgraph, type, selection]), [['stock', 'Product', 'stock { count }']]);
    assert.doesNotMatch(dev.log, /Usage endpoint/);
  });
});
