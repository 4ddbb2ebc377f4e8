// Many clients at once, on subgraphs that take one request at a time, so that their fetches are merged, shared and cached.
import assert from 'node:assert/strict';
import test from 'node:test';
import { isObjectType } from 'graphql';
import { PROMETHEUS, scrape } from '../e2e/telemetry/metrics.js';
import { describe } from './check.js';
import { randomOperation } from './generate/operation.js';
import { randomSupergraph } from './generate/supergraph/index.js';
import { Bench } from './judge/bench.js';
import { hash } from './random.js';
import { loadSupergraph } from './schema/supergraph.js';
import { World } from './world/world.js';

const SUPERGRAPHS = Number(process.env.SUPERGRAPHS ?? 3);
const OPERATIONS = 12;
const COPIES = 2;

let merged = 0;

for (let seed = 1; seed <= SUPERGRAPHS; seed++) {
  test(`merged fetches give each client the answer of graphql-js on supergraph ${seed}`, async (t) => {
    const graph = loadSupergraph(randomSupergraph(seed).sdl);
    const shaping = { merge_entity_fetches: true, max_connections: 1, deduplicate_query: seed % 2 === 0 };
    // Private entries are keyed by the header that names the case, so no world sees another's.
    const types = Object.values(graph.api.getTypeMap()).filter((type) => isObjectType(type) && !type.name.startsWith('__'));
    const response_cache = { enabled: seed % 3 === 0, subgraph: { all: { rules: Object.fromEntries(types.map(({ name }) => [name, { ttl: '1h' }])) } } };
    const bench = await Bench.open(t, graph, { traffic_shaping: { all: shaping }, response_cache, telemetry: { exporters: PROMETHEUS } });
    const queries = Array.from({ length: OPERATIONS }, (_, index) => randomOperation(graph, hash('operation', seed, index)))
      .filter(({ query }) => !/^\s*mutation\b/m.test(query));
    const begin = bench.server.begin.bind(bench.server);
    for (const worldName of [`${seed}`, `${seed}:faults`, `${seed}:entity-order`]) {
      const trace = begin(new World(graph, worldName));
      bench.server.begin = () => trace;
      const outcomes = await Promise.all(queries.flatMap((query) => Array.from({ length: COPIES }, () => bench.run(query, worldName))));
      // Where faults leave no single right answer, the reference chooses a milder world than the one that is served.
      const wrong = outcomes.find(({ finding, expected }) => finding && expected.world.name === worldName);
      if (wrong) assert.fail(`${describe(wrong)}\nworld: ${worldName}`);
    }
    merged += (await scrape(bench.router)).get('router_merge_fetches_total');
  });
}

test('some of those fetches were merged', () => assert(merged >= SUPERGRAPHS, `only ${merged} were`));
