// `router check --against`: which changes are breaking, and whom they touch.
import assert from 'node:assert/strict';
import test from 'node:test';
import { compose, runRouter, tempFile } from '../lib/index.js';
import { apolloManifest } from '../lib/persisted.js';

const supergraph = (sdl) => tempFile('supergraph.graphql', compose({ a: { sdl } }));
const OLD = supergraph(`
  type Query { price: Int!, name: String, gone: Int, hidden: Int, find(id: ID, first: Int = 1, must: Int!, old: Int): Hit, tint(in: Filter): Color, plain: Int }
  union Hit = A | B  type A { a: Int }  type B { b: Int }  type C { c: Int }  type Lost { a: Int }
  enum Color { RED BLUE }  input Filter { text: String, size: Int }`);
const NEW = supergraph(`
  type Query { price: String, name: String! @deprecated(reason: "No."), hidden: Int @inaccessible, find(id: ID!, first: Int = 2, must: Int, more: Int): Hit,
    tint(in: Filter): Color, plain: Int, fresh: Int }
  union Hit = A | C  type A { a: Int }  type B { b: Int }  type C { c: Int }
  enum Color { RED GREEN }  input Filter { text: String, page: Int! }`);

const check = (...rest) => runRouter(['check', '-s', NEW, '--against', OLD, ...rest]);

async function usedChanges(...files) {
  const { status, stdout } = await check('--format', 'json', ...files);
  const { changes, failing } = JSON.parse(stdout);
  const used = changes.filter(({ usedBy }) => usedBy.length > 0);
  return { status, failing, used: used.map(({ severity, coordinate }) => `${severity} ${coordinate}`), users: [...new Set(used.flatMap(({ usedBy }) => usedBy))] };
}

test('each change is listed with its severity, and a breaking one fails', async () => {
  const { status, stdout } = await check();
  assert.equal(status, 1);
  assert.equal(stdout.replace(/^\S+supergraph\.graphql:\d+:\d+: /gm, ''), `\
breaking: Color.BLUE was removed.
breaking: Filter.size was removed.
breaking: Filter.page was added, and is required.
breaking: Hit can no longer be a B.
breaking: Lost was removed.
breaking: Query.price changed its type from Int! to String.
breaking: Query.gone was removed.
breaking: Query.hidden is now @inaccessible.
breaking: Query.find.id is now required.
breaking: Query.find.old was removed.
dangerous: Color.GREEN was added.
dangerous: Hit can now be a C.
dangerous: Query.find.first changed its default from 1 to 2.
dangerous: Query.find.more was added.
10 breaking changes.
`);
  assert.deepEqual(await runRouter(['check', '-s', NEW, '--against', NEW]), { status: 0, stdout: 'OK: no breaking change.\n', stderr: '' });
});

test('with operations, only what they use fails', async () => {
  const safe = await usedChanges(tempFile('a.graphql', 'query Safe { plain name } query Ahead { fresh find(id: 1) { __typename } }'));
  assert.deepEqual([safe.status, safe.used], [0, ['deprecated Query.name']]);

  const file = tempFile('a.graphql', 'query Cart { ...F } fragment F on Query { price }');
  assert.deepEqual(await usedChanges(file), { status: 1, failing: 1, used: ['breaking Query.price'], users: [`Cart at ${file}:1:1`] });
  assert.match((await check(file)).stdout, /Query\.gone was removed\.\n {2}No operation uses it\.\n[^]*1 breaking change in use\./);
});

test('manifests and usage reports name who is affected', async () => {
  const manifest = tempFile('m.json', JSON.stringify({ one: 'query ($in: Filter) { tint(in: $in) }', two: '{ find(must: 1) { ... on B { b } } }' }));
  const listed = await usedChanges(manifest);
  assert.deepEqual(listed.used.filter((change) => change.startsWith('breaking')),
    ['Color.BLUE', 'Filter.size', 'Filter.page', 'Hit', 'Query.find.id'].map((name) => `breaking ${name}`));
  assert.deepEqual(listed.users, [`one in ${manifest}`, `two in ${manifest}`]);

  const config = { persisted_queries: { enabled: true, local_manifests: [tempFile('m.json', apolloManifest({ one: '{ price }' }))] } };
  assert.deepEqual((await usedChanges('-c', tempFile('router.yaml', JSON.stringify(config)))).used, ['breaking Query.price']);

  const item = { operationMapKey: 'K', metadata: { client: { name: 'web', version: '4.2' } } };
  const report = { size: 2, map: { K: { operation: '?', operationName: 'Home', fields: ['Query.gone'] } }, operations: [item, item] };
  assert.deepEqual(await usedChanges(tempFile('usage.json', JSON.stringify(report))),
    { status: 1, failing: 1, used: ['breaking Query.gone'], users: ['Home of web 4.2'] });
});

test('input that says nothing does not pass', async () => {
  for (const [flags, message] of [
    [['--against', tempFile('old.graphql', 'type Query { a: Int }')], /not a supergraph/],
    [['--against', NEW, tempFile('usage.json', '{"map": {}, "operations": []}')], /hold no operation/],
    [['--against', NEW, tempFile('m.json', '{')], /m\.json:1:/],
  ]) {
    const { status, stderr } = await runRouter(['check', '-s', NEW, ...flags]);
    assert.equal(status, 1);
    assert.match(stderr, message);
  }
});
