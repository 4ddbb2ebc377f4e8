// Costs on generated graphs, in which every field weighs 1 and every list is assumed to have one item.
// COST_SUPERGRAPHS=N tries more of them.
import assert from 'node:assert/strict';
import test from 'node:test';
import { parse, print, visit } from 'graphql';
import { defer, startRouter } from '../e2e/lib/index.js';
import { withDefers } from './generate/defer.js';
import { randomOperation } from './generate/operation.js';
import { randomSupergraph } from './generate/supergraph/index.js';
import { hash, Random } from './random.js';
import { loadSupergraph } from './schema/supergraph.js';
import { CASE_HEADER, SubgraphServer } from './subgraphs/server.js';
import { World } from './world/world.js';

const OPERATIONS = 15;
const WEIGHT = parse('scalar S @join__directive(graphs: [], name: "cost", args: { weight: 1 })').definitions[0].directives[0];
const config = {
  headers: { all: { request: [{ propagate: { named: CASE_HEADER } }] } },
  demand_control: { enabled: true, mode: 'measure', response_headers: true, strategy: { static_estimated: { list_size: 1, max: 1 } } },
};

const withWeights = (sdl) => print(visit(parse(sdl), { FieldDefinition: (node) => ({ ...node, directives: [...node.directives, WEIGHT] }) }));

/** The keys that may hold a type's name or a custom scalar, whose insides are no fields. */
function survey(query) {
  const [names, leaves] = [new Set(), new Set()];
  visit(parse(query), {
    Field({ alias, name, selectionSet }) {
      if (!selectionSet) (name.value.startsWith('__') ? names : leaves).add((alias ?? name).value);
    },
  });
  return { names, leaves };
}

/** The values in `data`, were each list cut to its dearest item. */
function leastCost(value, keys) {
  if (Array.isArray(value)) return Math.max(0, ...value.map((item) => leastCost(item, keys)));
  const members = Object.entries(value ?? {}).filter(([key]) => !keys.names.has(key));
  return members.reduce((sum, [key, member]) => sum + (keys.leaves.has(key) ? 1 : leastCost(member, keys)), 1);
}

for (let seed = 1; seed <= (process.env.COST_SUPERGRAPHS ?? 2); seed++) {
  test(`no field of a response escapes the estimate on supergraph ${seed}`, async (t) => {
    const graph = loadSupergraph(randomSupergraph(seed).sdl);
    const server = await SubgraphServer.start(graph);
    defer(t, () => server.stop());
    const router = await startRouter(t, { supergraph: withWeights(server.sdl), config });
    let judged = 0;
    for (let index = 0; index < OPERATIONS; index++) {
      const request = randomOperation(graph, hash('operation', seed, index));
      const send = (body, accept) => router.post(body, { accept, [CASE_HEADER]: server.begin(new World(graph, String(index))).id });
      const { json, headers } = await send(request, 'application/json');
      if (json.errors || /__(schema|type)\b/.test(request.query)) continue;
      const least = leastCost(json.data, survey(request.query)) - 1;
      const deferred = await send(withDefers(graph.api, request, new Random(seed, index)), 'multipart/mixed;deferSpec=20220824, application/json');
      for (const estimate of [headers, deferred.headers].map((all) => all['apollo-cost-estimate'])) {
        assert(estimate >= least, `${estimate} < ${least} for ${request.query}\n${JSON.stringify(json)}`);
      }
      judged += least > 0;
    }
    assert(judged > 0);
  });
}
