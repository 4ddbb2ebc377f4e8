// The router's CPU time for a request that is served wholly from the response cache, and for the same without a cache.
// Each side's best round counts. Fails if a hit costs more.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { compose, postRequest, startRouter, startSubgraph } from '../e2e/lib/index.js';

const [ROUNDS, REQUESTS] = [5, 300];
const rules = { Query: { ttl: '1h', scope: 'public' }, Product: { ttl: '1h', scope: 'public' } };

/** Executes each body once, so that the rounds are short. */
async function startQuick(t, sdl, resolvers) {
  const subgraph = await startSubgraph(t, { sdl, resolvers });
  const answers = new Map();
  subgraph.behave(async ({ request: { text }, execute, send }) => {
    subgraph.requests.length = 0;
    if (!answers.has(text)) answers.set(text, JSON.stringify(await execute()));
    send(answers.get(text));
  });
  return subgraph;
}

function cpuNs({ child: { pid } }) {
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8')), 0);
}

await outsideTest(async (t) => {
  const supergraph = compose({
    products: await startQuick(t, 'type Query { products(n: Int): [Product] } type Product @key(fields: "id") { id: ID!, name: String }', {
      Query: { products: (_, { n }) => Array.from({ length: n }, (__, id) => ({ id, name: `Product number ${id}` })) },
    }),
    stock: await startQuick(t, 'type Product @key(fields: "id") { id: ID!, count: Int, price: Float, place: String }', {
      Product: { __resolveReference: ({ id }) => ({ id, count: 7, price: 19.99, place: `Aisle ${id}` }) },
    }),
  });
  const routers = await Promise.all([false, true].map((enabled) => startRouter(t, { supergraph, workers: 1, config: { response_cache: { enabled, subgraph: { all: { rules } } } } })));
  for (const entities of [1, 20, 100, 1000]) {
    const request = postRequest({ query: `{ products(n: ${entities}) { name count price place } }` });
    const best = [Infinity, Infinity];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [side, router] of routers.entries()) {
        const connection = await router.connect();
        const before = cpuNs(router);
        for (let i = 0; i < REQUESTS; i++) assert.equal((await connection.exchange(request)).json.data.products.at(-1).count, 7);
        best[side] = Math.min(best[side], (cpuNs(router) - before) / REQUESTS / 1000);
      }
    }
    console.log(`${String(entities).padStart(4)} entities  fetched ${best[0].toFixed(1).padStart(6)} µs  from memory ${best[1].toFixed(1).padStart(6)} µs`);
    if (best[1] >= best[0]) process.exitCode = 1;
  }
  assert.ok(!process.exitCode, 'a request that is served from memory costs too much');
});
