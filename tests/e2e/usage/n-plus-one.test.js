// Entity fetches that take longer with each entity. tests/unit/router/features/usage has the statistics.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, runRouter, sleep, startGraph } from '../lib/index.js';
import { CONFIG, reportOf, usageUrl } from './desk.js';

const QUERY_MS = 4;
const GRAPH = {
  catalog: {
    sdl: 'type Query { products(first: Int!): [Product] } type Product @key(fields: "id") { id: ID! }',
    resolvers: { Query: { products: (_, { first }) => Array.from({ length: first }, (__, id) => ({ id })) } },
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
  const { router, subgraphs } = await startGraph(t, GRAPH, { config: CONFIG });
  subgraphs.stock.behave(waiting((entities) => entities * QUERY_MS));
  subgraphs.prices.behave(waiting(() => 5 * QUERY_MS));
  const ask = (asked, headers) => Promise.all([1, 4, 12].map((first) => asked.query(QUERY, { first }, headers)));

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
});
