import assert from 'node:assert/strict';
import test from 'node:test';
import { compose } from '../e2e/lib/index.js';
import { checkCached, checkSeed } from './check.js';
import { Bench } from './judge/bench.js';
import { compare } from './judge/compare.js';
import { compareParts } from './judge/parts.js';
import { loadSupergraph } from './schema/supergraph.js';
import { executeOnSubgraph } from './subgraphs/execute.js';

const SUPERGRAPHS = 12;
const OPERATIONS = 15;

for (let seed = 1; seed <= SUPERGRAPHS; seed++) {
  test(`the router answers as graphql-js does on supergraph ${seed}`, (t) => checkSeed(t, seed, OPERATIONS));
}

for (const seed of [1, 2, 3]) {
  test(`the response cache changes no answer on supergraph ${seed}`, (t) => checkCached(t, seed, OPERATIONS));
}

test('the judge notices what is wrong', async (t) => {
  const graph = loadSupergraph(compose({
    a: { sdl: 'type Query { item: Item! } type Item @key(fields: "id") { id: ID!, size: Int! }' },
    b: { sdl: 'type Item @key(fields: "id") { id: ID!, size: Int! @external, cost: Int! @requires(fields: "size") }' },
  }));
  const bench = await Bench.open(t, graph);
  const { expected, response, trace, finding } = await bench.run({ query: '{ item { id cost } }' }, '1');
  assert.equal(finding, undefined);

  const { id, cost } = response.data.item;
  const kindOf = (wrong) => compare(expected, { status: 200, response: wrong }, trace)?.kind;
  assert.equal(kindOf({ data: { item: { id, cost: cost + 1 } } }), 'data');
  assert.equal(kindOf({ data: { item: { id, cost, __typename: 'Item' } } }), 'data');
  assert.equal(kindOf({ data: { item: { cost, id } } }), 'order');
  assert.equal(kindOf({ ...response, errors: [{ message: 'stray', path: ['item'] }] }), 'errors');

  const inParts = (item, path = ['item']) => [{ data: { item: { id } }, hasNext: true }, { incremental: [{ data: item, path }], hasNext: false }];
  assert.equal(compareParts(expected, inParts({ cost }), trace), undefined);
  for (const wrong of [inParts({}), inParts({ cost: cost + 1 }), inParts({ cost }, ['other']), inParts({ cost }).slice(0, 1)]) {
    assert.equal(compareParts(expected, wrong, trace)?.kind, 'data');
  }

  const { body } = trace.requests.at(-1);
  const withoutRequired = JSON.stringify(body, (key, value) => (key === 'size' ? undefined : value));
  executeOnSubgraph(graph.subgraphs[1], JSON.parse(withoutRequired), { world: expected.world, trace });
  assert.equal(kindOf(response), 'violation');
});
