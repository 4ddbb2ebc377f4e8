// Compares the router with graphql-js on one generated supergraph.
import assert from 'node:assert/strict';
import { isCompositeType } from 'graphql';
import { withDefers } from './generate/defer.js';
import { randomOperation } from './generate/operation.js';
import { randomSupergraph } from './generate/supergraph/index.js';
import { Bench } from './judge/bench.js';
import { shrink } from './judge/shrink.js';
import { hash, Random } from './random.js';
import { loadSupergraph } from './schema/supergraph.js';
import { CASE_HEADER } from './subgraphs/server.js';

const json = (value) => (JSON.stringify(value) ?? 'nothing').slice(0, 1500);

export function describe({ finding, request, expected, response, trace }) {
  return [
    `${finding.kind}: ${finding.detail}`,
    request.query,
    `variables: ${json(request.variables)}`,
    `expected:  ${json({ data: expected.data, errors: expected.errors })}`,
    `got:       ${json(response)}`,
    ...trace.requests.map(({ wave, subgraph, body, result }) => `step ${wave}, ${subgraph}: ${json(body)}\n  -> ${json(result)}`),
  ].join('\n');
}

/** Runs `operations` random operations, each in a world without faults and in one whose resolvers may throw, and each again with @defer. */
export async function checkSeed(t, seed, operations) {
  const graph = loadSupergraph(randomSupergraph(seed).sdl);
  const bench = await Bench.open(t, graph);
  let judged = 0;
  for (let index = 0; index < operations; index++) {
    const request = randomOperation(graph, hash('operation', seed, index));
    const world = String(hash('world', seed, index));
    for (const worldName of [world, `${world}:faults`]) {
      const again = `world: ${worldName}\nagain: make differential ARGS="--seed ${seed} --count 1 --operations ${index + 1}"`;
      const outcome = await bench.run(request, worldName);
      if (outcome.skipped) continue;
      judged++;
      if (outcome.finding) assert.fail(`${describe(await shrink(bench, outcome, worldName))}\n${again}`);
      const inParts = await bench.run(request, worldName, withDefers(graph.api, request, new Random(seed, index, worldName)));
      if (inParts.finding) assert.fail(`${describe(inParts)}\n${again}`);
    }
  }
  assert(judged >= operations, `only ${judged} of ${2 * operations} cases had a single right answer`);
}

/**
 * The same with the response cache on. All operations share two worlds, each of which is a caller with private entries.
 * Each goes twice, and then with @defer. `more` adds to `traffic_shaping.all`.
 */
export async function checkCached(t, seed, operations, more = {}) {
  const graph = loadSupergraph(randomSupergraph(seed).sdl);
  const types = Object.values(graph.api.getTypeMap()).filter((type) => isCompositeType(type) && !type.name.startsWith('__'));
  const bench = await Bench.open(t, graph, {
    response_cache: { enabled: true, subgraph: { all: { rules: Object.fromEntries(types.map(({ name }) => [name, { ttl: '1h' }])) } } },
    headers: { all: { request: [CASE_HEADER, 'x-world'].map((named) => ({ propagate: { named } })) } },
    traffic_shaping: { all: { ignored_headers: [CASE_HEADER], ...more } },
  });
  const sent = [0, 0, 0];
  for (let index = 0; index < operations; index++) {
    const request = randomOperation(graph, hash('operation', seed, index));
    for (const worldName of [String(seed), `${seed}:faults`]) {
      bench.caller = { headers: { 'x-world': worldName } };
      for (const round of sent.keys()) {
        const outcome = await bench.run(request, worldName, round === 2 ? withDefers(graph.api, request, new Random(seed, index, worldName)) : undefined);
        if (outcome.skipped) break;
        if (outcome.finding) assert.fail(`${describe(outcome)}\nagain: make differential ARGS="--cache --seed ${seed} --count 1 --operations ${index + 1}"`);
        sent[round] += outcome.trace.requests.length;
      }
    }
  }
  assert(sent[1] < sent[0], `the cache saved none of ${sent[0]} requests`);
}
