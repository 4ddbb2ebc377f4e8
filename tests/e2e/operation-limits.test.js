import assert from 'node:assert/strict';
import test from 'node:test';
import { metered, reconfigure, verdictOf } from './edge/tools.js';
import { startShop } from './lib/index.js';
import { scrape } from './telemetry/metrics.js';

const [DEPTH, HEIGHT, ROOTS, ALIASES] = ['DEPTH', 'HEIGHT', 'ROOT_FIELDS', 'ALIASES'].map((name) => `MAX_${name}_LIMIT`);
const limits = { max_depth: 3, max_height: 6, max_root_fields: 2, max_aliases: 2 };
const DEEP = 'query Deep { me { reviews { author { id } } } }';
const RENAME = 'mutation M { rename(id: 1, name: "x") { id } }';
const doubling = Array.from({ length: 100 }, (_, i) => `fragment F${i} on User { ...F${i + 1} ...F${i + 1} }`).join(' ');

const CASES = [
  ['{ me { reviews { id } } }', 'ok'],
  ['{ me { ... on User { ...F } } } fragment F on User { ... { reviews { id } } }', 'ok'],
  [DEEP, DEPTH],
  ['{ me { ...F } } fragment F on User { reviews { ... on Review { author @skip(if: true) { id } } } }', DEPTH],
  ['{ me { id name again: name name reviews { id body } } }', 'ok'],
  ['{ me { id name __typename reviews { id body } } }', HEIGHT],
  ['{ me { ...F } users { ...F } } fragment F on User { id name __typename }', HEIGHT],
  ['{ a: echo b: echo }', 'ok'],
  ['{ me { a: id b: id c: id } }', ALIASES],
  ['{ me { ...F } users { ...F } } fragment F on User { a: id b: id }', ALIASES],
  ['{ echo echo ...F ...F } fragment F on Query { __typename }', 'ok'],
  ['{ echo a: echo b: echo }', ROOTS],
  ['{ ...F } fragment F on Query { echo ... { __typename me { id } } }', ROOTS],
  [`{ me { ...F0 } } ${doubling} fragment F100 on User { a: id }`, `${HEIGHT},${ALIASES}`],
];

test('operation limits', async (t) => {
  const { router, subgraphs } = await startShop(t, { config: metered({ limits }) });

  await t.test('what is let in and kept out, also from the cache', async () => {
    for (const [query, verdict] of CASES) {
      subgraphs.accounts.reset();
      for (let i = 0; i < 3; i++) assert.equal(verdictOf(await router.post({ query })), verdict, query);
      assert.equal(subgraphs.accounts.requests.length, verdict === 'ok' ? 3 : 0, query);
    }
    assert.equal((await scrape(router)).get('router_limited_requests_total', { limit: 'max_depth' }), 6);
  });

  await t.test('only the chosen operation counts, and the error gives the numbers', async () => {
    const query = `${DEEP} query Flat { echo }`;
    assert.equal(verdictOf(await router.post({ query, operationName: 'Flat' })), 'ok');
    const { status, json } = await router.post({ query, operationName: 'Deep' }, { accept: 'application/graphql-response+json' });
    assert.deepEqual([status, json.data, json.errors[0].message], [400, undefined, "The operation's depth is 4, which exceeds the limit of 3 (limits.max_depth)."]);
  });

  await t.test('a reload applies to cached operations, and 0 is a limit', async () => {
    await reconfigure(router, metered({ limits: { max_aliases: 0 } }));
    assert.deepEqual([await router.post({ query: DEEP }), await router.post({ query: '{ me { id name again: name name reviews { id body } } }' })].map(verdictOf), ['ok', ALIASES]);
  });

  await t.test('warn_only softens the limits, but not forbid_mutations', async () => {
    assert.equal(verdictOf(await router.post({ query: RENAME })), 'ok');
    await reconfigure(router, metered({ limits: { ...limits, warn_only: true }, forbid_mutations: true }));
    assert.equal(verdictOf(await router.post({ query: DEEP })), 'ok');
    await router.waitForLog(/"limit":"max_depth","max":3,"measured":4,"operation_name":"Deep"/);
    assert.equal((await scrape(router)).get('router_limit_warnings_total', { limit: 'max_depth' }), 1);
    subgraphs.accounts.reset();
    const response = await router.post({ query: RENAME });
    assert.deepEqual([response.status, verdictOf(response), subgraphs.accounts.requests.length], [400, 'MUTATION_FORBIDDEN', 0]);
    assert.equal(verdictOf(await router.post({ query: `${RENAME} query Q { echo }`, operationName: 'Q' })), 'ok');
  });
});
