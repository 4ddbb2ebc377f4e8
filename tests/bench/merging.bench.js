// Requests a second through saturated Starman, with and without merge_entity_fetches. Usage: node merging.bench.js [--publish]
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { compose, defer, startRouter } from '../e2e/lib/index.js';
import { FORWARDED, popularIds, report, runClients, startStock } from './catalog/catalog.js';
import { cpuMicroseconds } from './gateways/usage.js';

const ROUNDS = 3;
const ROUND_MS = 2000;
const QUERY = 'query($id: ID!) { product(id: $id) { stock shelf } }';
const SETTINGS = {
  'Off': {},
  'On': { merge_entity_fetches: true },
  'On, with `max_connections: 2`': { merge_entity_fetches: true, max_connections: 2 },
};

/** It only gives the id back, so that Starman is the bottleneck. */
async function startRoot(t) {
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    let body = '';
    request.on('data', (bytes) => (body += bytes)).on('end', () => response.end(JSON.stringify({ data: { product: JSON.parse(body).variables } })));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => server.close().closeAllConnections());
  return { sdl: 'type Query { product(id: ID!): Product } type Product @key(fields: "id") { id: ID! }', url: `http://127.0.0.1:${server.address().port}/` };
}

const taskset = (...args) => execFileSync('taskset', ['-pc', ...args, String(process.pid)], { encoding: 'utf8' });
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

await outsideTest(async (t) => {
  // Children keep the core that this process has as they start: Starman gets one, and all else another.
  const cores = taskset().split(':')[1].match(/\d+/g);
  taskset(cores.at(-1));
  const stock = await startStock(t);
  taskset(cores[0]);
  const supergraph = compose({ root: await startRoot(t), stock });
  const nextId = popularIds('merging');

  async function measure(router, durationMs) {
    const [start, cpuBefore] = [performance.now(), cpuMicroseconds(stock.child.pid)];
    const latencies = [];
    const count = await runClients(router, () => performance.now() > start + durationMs, async (send) => {
      const [id, sent] = [nextId(), performance.now()];
      assert.equal((await send(QUERY, { id })).product.shelf, `Shelf ${id}`);
      latencies.push(performance.now() - sent);
    });
    return { rate: (1000 * count) / (performance.now() - start), cpuMs: (cpuMicroseconds(stock.child.pid) - cpuBefore) / 1000 / count, latency: median(latencies) };
  }

  const runs = [];
  for (const [name, shaping] of Object.entries(SETTINGS)) {
    const response_cache = { subgraph: { all: { rules: { Product: { scope: 'public' } } } } };
    const router = await startRouter(t, { supergraph, workers: 1, config: { ...FORWARDED, response_cache, traffic_shaping: { subgraphs: { stock: shaping } } } });
    await measure(router, ROUND_MS);
    runs.push({ name, router, rounds: [] });
  }
  for (let round = 0; round < ROUNDS; round++) for (const { router, rounds } of runs) rounds.push(await measure(router, ROUND_MS));

  const typical = ({ rounds }, key) => median(rounds.map((round) => round[key]));
  report('merging.md', 'merging', ['`merge_entity_fetches`', 'Requests/s', 'Times', 'Median latency, ms', "Starman's CPU for each, ms"], runs.map((run) => [
    run.name, typical(run, 'rate').toFixed(0), `${(typical(run, 'rate') / typical(runs[0], 'rate')).toFixed(1)}×`, typical(run, 'latency').toFixed(0), typical(run, 'cpuMs').toFixed(2),
  ]));
});
