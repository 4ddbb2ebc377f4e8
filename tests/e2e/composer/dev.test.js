// `router dev` and `--supergraph-config`: serving a graph that the router composes, while its subgraphs change.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import test from 'node:test';
import { linked } from '../lib/compose.js';
import { eventually, faults, runRouter, startRouter, startSubgraph, tempFile } from '../lib/index.js';

const LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: ["@authenticated", "@requiresScopes"]) ';

/** A subgraph that resolves `a` and `b`, and claims to have the schema `state.sdl`. */
async function startChanging(t, state) {
  const subgraph = await startSubgraph(t, { sdl: 'type Query { a: Int, b: Int }', resolvers: { Query: { a: () => 1, b: () => 2 } } });
  subgraph.behave((exchange) => {
    if (!exchange.request.query.includes('_service')) return faults.edit(() => {})(exchange);
    state.asked = (state.asked ?? 0) + 1;
    return faults.reply(state.sdl ? { data: { _service: { sdl: state.sdl } } } : 'starting', state.sdl ? 200 : 503)(exchange);
  });
  return subgraph;
}

const listOf = (url, file) => tempFile('supergraph.yaml', JSON.stringify({ subgraphs: { shop: { routing_url: url, schema: { file } } } }));
const serves = (router, query) => eventually(query, async () => (await router.query(query)).data);
const tells = (router, pattern) => eventually(String(pattern), () => pattern.test(router.child.stderr));

test('dev follows a subgraph, and shows a failure while the last good graph serves', async (t) => {
  const state = { sdl: linked('type Query { a: Int }') };
  const subgraph = await startChanging(t, state);
  const router = await startRouter(t, { args: ['dev', '--subgraph', `shop=${subgraph.url}`] });
  const page = async (target = '/graphql') => (await router.get(target, { accept: 'text/html' })).text;
  assert.deepEqual(await router.data('{ a }'), { a: 1 });
  assert.equal(await page('/graphql?explorer=composition'), '');

  state.sdl = linked('type Query { a: Int, b: Nope } # <script>');
  await tells(router, /error INVALID_GRAPHQL: Unknown type "Nope"/);
  await eventually('the page', async () => /Unknown type "Nope"[^]*# &lt;script>/.test(await page()));
  assert.match(await page('/graphql?explorer=composition'), /Unknown type "Nope"/);
  assert.deepEqual(await router.data('{ a }'), { a: 1 });

  state.sdl = linked('type Query { a: Int, b: Int }');
  assert.deepEqual(await serves(router, '{ b }'), { b: 2 });
  assert.doesNotMatch(await page(), /Nope/);
  assert.equal(router.child.stderr.match(/Unknown type/g).length, 1);
});

test('a sidecar starts once its subgraphs compose, and shows browsers no failure', async (t) => {
  const state = {};
  const subgraph = await startChanging(t, state);
  const list = tempFile('supergraph.yaml', JSON.stringify({ subgraphs: { shop: { schema: { subgraph_url: subgraph.url } } } }));
  const starting = startRouter(t, { args: ['--supergraph-config', list], config: { sandbox: { enabled: true }, supergraph: { introspection: true } } });
  await eventually('a first attempt', () => state.asked > 0);
  state.sdl = linked('type Query { a: Int }');
  const router = await starting;
  assert.deepEqual(await router.data('{ a }'), { a: 1 });
  assert.match(router.child.stderr, /status 503[^]*Waiting until/);
  assert.doesNotMatch((await router.get('/graphql', { accept: 'text/html' })).text, /composition/);
});

test('a sidecar follows a file, but not where it weakens an access rule', async (t) => {
  const subgraph = await startChanging(t, {});
  const guarded = (scopes, more = '') => `${LINK} type Query { a: Int @requiresScopes(scopes: ${scopes}) ${more} }`;
  const file = tempFile('shop.graphql', guarded('[["read"]]'));
  const router = await startRouter(t, { args: ['--supergraph-config', listOf(subgraph.url, file)] });

  writeFileSync(file, guarded('[["read"], ["guest"]]', 'b: Int'));
  await tells(router, /drop or weaken an access rule of "Query\.a"/);
  assert.equal((await router.query('{ b }')).data, undefined);

  writeFileSync(file, guarded('[["read", "staff"]]', 'b: Int'));
  assert.deepEqual(await serves(router, '{ b }'), { b: 2 });
});

test('a wrong list or command line ends the start', async () => {
  const list = tempFile('supergraph.yaml', 'subgraphs: { shop: {} }');
  for (const [args, status, message] of [
    [['dev', '--supergraph-config', list], 1, /needs a schema/],
    [['dev'], 2, /--supergraph-config/],
    [['-s', 'a', '--supergraph-config', list], 2, /only one of/],
    [['--supergraph-config', '-'], 2, /read again/],
    [['check', '--supergraph-config', list], 2, /router compose/],
  ]) {
    const result = await runRouter(args);
    assert.equal(result.status, status, result.stderr);
    assert.match(result.stderr, message);
  }
});
