// `router compose`: its inputs and outputs, and its verdicts beside those of Apollo's composer.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'node:test';
import { Supergraph } from '@apollo/federation-internals';
import { lexicographicSortSchema, printSchema } from 'graphql';
import { randomSubgraphs } from '../../differential/generate/supergraph/index.js';
import { Random } from '../../differential/random.js';
import { compose, CompositionError, linked } from '../lib/compose.js';
import { faults, runRouter, SHOP, startRouter, startSubgraph, tempFile } from '../lib/index.js';

const URL = 'http://127.0.0.1:1/graphql';
const serving = (sdl) => faults.reply({ data: { _service: { sdl } } });
const inline = (sdl, url = URL) => ({ routing_url: url, schema: { sdl: linked(sdl) } });
const list = (subgraphs) => tempFile('supergraph.yaml', JSON.stringify({ federation_version: '=2.9.3', subgraphs }));
const run = (subgraphs, flags = [], options = {}) => runRouter(['compose', '--config', list(subgraphs), ...flags], options);

/** A list whose schemas are files beside it. */
function listOfFiles(schemas) {
  const path = list(Object.fromEntries(Object.keys(schemas).map((name) => [name, { routing_url: URL, schema: { file: `./${name}.graphql` } }])));
  for (const [name, sdl] of Object.entries(schemas)) writeFileSync(join(dirname(path), `${name}.graphql`), sdl);
  return path;
}

test('running subgraphs compose into a graph that serves', async (t) => {
  const flags = [];
  for (const [name, definition] of Object.entries(SHOP)) {
    const subgraph = await startSubgraph(t, definition);
    subgraph.behave((exchange) => (exchange.request.query.includes('_service') ? serving(linked(definition.sdl)) : faults.edit(() => {}))(exchange));
    flags.push('--subgraph', `${name}=${subgraph.url}`);
  }
  const { status, stdout, stderr } = await runRouter(['compose', ...flags]);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  const router = await startRouter(t, { supergraph: stdout });
  assert.deepEqual(await router.data('{ reviews { author { name } } }').then(({ reviews }) => reviews[0]), { author: { name: 'Ada' } });
});

test('a list takes files as people save them, inline text and URLs with headers', async (t) => {
  const remote = await startSubgraph(t, SHOP.reviews);
  remote.behave(serving('type Query { c: Int }'));
  const path = list({
    a: { routing_url: '${env.A_URL}', schema: { file: 'a.graphql' } },
    b: inline('type Query { "Costs $${price}." b: Int }'),
    c: { schema: { subgraph_url: remote.url, introspection_headers: { Authorization: 'Bearer ${env.TOKEN:-none}' } } },
  });
  writeFileSync(join(dirname(path), 'a.graphql'), '\ufefftype Query {\r\n  a: Int\r\n}\r\n');
  const { status, stdout, stderr } = await runRouter(['compose', '-c', path], { env: { A_URL: 'http://a/graphql', ROUTER_IN_CONTAINER: 'true' } });
  assert.equal(status, 0, stderr);
  assert.deepEqual(Supergraph.build(stdout).subgraphs().values().map(({ url }) => url), ['http://a/graphql', URL, remote.url]);
  assert.match(stdout, /"Costs \$\$\{price\}\."/);
  assert.equal(remote.requests[0].headers.authorization, 'Bearer none');
});

test('an error has its places and its fix, as text and as JSON', async () => {
  const cwd = dirname(listOfFiles({
    a: `${linked('')}\ntype Query { a: Money }\ntype Money { cents: Int }`,
    b: `${linked('')}\ntype Money {\n  cents: Int\n}`,
  }));
  const first = linked('').split('\n').length;
  const text = await runRouter(['compose', '-c', 'supergraph.yaml'], { cwd });
  assert.deepEqual({ ...text, stderr: text.stderr.replace(/^Fix: If they give the same answer.*/m, 'Fix') }, { status: 1, stdout: '', stderr: `\
error INVALID_FIELD_SHARING: "Money.cents" is resolved by subgraphs "a" and "b", but not shareable in any of them.
a.graphql:${first + 2}:14: in subgraph "a"
  type Money { cents: Int }
               ^
b.graphql:${first + 2}:3: in subgraph "b"
    cents: Int
    ^
Fix

The subgraphs do not compose: 1 error.
` });
  const json = await runRouter(['compose', '-c', 'supergraph.yaml', '--format', 'json'], { cwd });
  const { errors: [{ code, fix, locations }], hints } = JSON.parse(json.stdout);
  assert.deepEqual([json.status, json.stderr, code, hints], [1, '', 'INVALID_FIELD_SHARING', []]);
  assert.match(fix, /@shareable/);
  assert.deepEqual(locations[1], { subgraph: 'b', file: 'b.graphql', line: first + 2, column: 3 });
});

test('-o writes a whole supergraph, or leaves the file as it was', async () => {
  const output = tempFile('supergraph.graphql', 'old');
  assert.equal((await run({ a: inline('type Query { a: Nope }') }, ['-o', output])).status, 1);
  assert.equal(readFileSync(output, 'utf8'), 'old');
  assert.equal((await run({ a: inline('type Query { a: Nope }') }, ['-o', `${output}.new`])).status, 1);
  assert.equal(existsSync(`${output}.new`), false);

  const good = { a: inline('type Query { a: Int }') };
  assert.deepEqual(await run(good, ['-o', output]), { status: 0, stdout: '', stderr: '' });
  assert.equal(readFileSync(output, 'utf8'), JSON.parse((await run(good, ['--format=json'])).stdout).supergraph);
  assert.deepEqual(readdirSync(dirname(output)), ['supergraph.graphql']);

  const path = listOfFiles({ a: 'type Query { a: Int }' });
  for (const input of [path, join(dirname(path), 'a.graphql')]) {
    assert.match((await runRouter(['compose', '-c', path, '-o', input])).stderr, /which is an input/);
  }
  assert.equal((await run(good, ['-o', join(output, 'below')])).status, 1);
});

test('every fault of a list is named at once', async () => {
  const { status, stderr } = await run({
    a: { routing_url: URL },
    b: { schema: { file: 'b.graphql' } },
    c: { routing_url: URL, schema: { graphref: 'shop@current', subgraph: 'c' } },
    d: { routingUrl: URL },
    e: { schema: { subgraph_url: 'ftp://e' } },
    f: { schema: { subgraph_url: URL, introspection_headers: { 'x-key': 'a\nb' } } },
  });
  assert.equal(status, 1);
  const faultsFound = [...stderr.matchAll(/^error INVALID_SUBGRAPH_LIST: \S+supergraph\.yaml:1:\d+: (.*)/gm)].map(([, message]) => message);
  const expected = [/"a" needs a schema/, /"b" needs a routing_url/, /GraphOS/, /Unknown key "routingUrl"/, /http/, /line break/];
  assert.equal(faultsFound.length, expected.length, stderr);
  expected.forEach((pattern, i) => assert.match(faultsFound[i], pattern));
  assert.match((await runRouter(['compose', '-c', tempFile('router.yaml', 'cors: {}')])).stderr, /not the router's config/);
});

test('every schema that cannot be had is named at once, without secrets', async (t) => {
  const behaviours = { plain: faults.reply({ errors: [{ message: 'No field _service' }] }), rails: faults.reply('<html>', 422), closed: faults.close };
  const subgraphs = { lost: { routing_url: URL, schema: { file: 'lost.graphql' } } };
  for (const [name, behaviour] of Object.entries(behaviours)) {
    const subgraph = await startSubgraph(t, SHOP.reviews);
    subgraph.behave(behaviour);
    subgraphs[name] = { schema: { subgraph_url: `${subgraph.url.replace('//', '//user:secret@')}?key=secret` } };
  }
  const { status, stdout } = await run(subgraphs, ['--format', 'json']);
  const said = JSON.parse(stdout).errors.map(({ code, message, fix }) => `${code} ${message} ${fix}`);
  const expected = [/"lost".*lost\.graphql/, /No field _service.*ApolloFederation::Schema/, /422.*authenticity token/, /No answer: /];
  assert.deepEqual([status, said.length], [1, expected.length]);
  expected.forEach((pattern, i) => assert.match(said[i], new RegExp(`^SCHEMA_UNAVAILABLE .*${pattern.source}`)));
  assert.doesNotMatch(stdout, /secret/);

  const silent = await startSubgraph(t, SHOP.reviews);
  silent.behave(faults.hang);
  assert.match((await runRouter(['compose', '--subgraph', `a=${silent.url}`, '--timeout', '50ms'])).stderr, /No answer came within 50 ms/);
});

test('a bad command line is refused', async () => {
  for (const [flags, message] of [
    [[], /either with --config/],
    [['-c', 'a', '--subgraph', `a=${URL}`], /either with --config/],
    [['--subgraph', URL], /must be NAME=URL/],
    [['-c', 'a', '--format', 'mermaid'], /text or json/],
  ]) {
    const { status, stderr } = await runRouter(['compose', ...flags], { env: { APOLLO_ROUTER_CONFIG_PATH: 'router.yaml' } });
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});

test("random graphs get the verdict, the API schema and the subgraphs that Apollo's composer gives", async () => {
  const describe = (sdl) => {
    const supergraph = Supergraph.build(sdl);
    const fields = ({ schema }) => schema.objectTypes().flatMap((type) => type.fields())
      .map((field) => `${field.coordinate}: ${field.type} ${field.appliedDirectives.map(({ name }) => name).sort()}`).sort();
    return [printSchema(lexicographicSortSchema(supergraph.apiSchema().toGraphQLJSSchema())), ...supergraph.subgraphs().values().map(fields)];
  };
  const verdicts = new Set();
  for (let seed = 1; seed <= 12; seed++) {
    const subgraphs = randomSubgraphs(new Random('compose', seed), true);
    // Without its keys, a subgraph's fields are often out of reach.
    if (seed % 2 === 0) subgraphs.a.sdl = subgraphs.a.sdl.replace(/(@key\(fields: "[^"]*")\)/g, '$1, resolvable: false)');
    const { status, stdout, stderr } = await run(Object.fromEntries(Object.entries(subgraphs).map(([name, { sdl }]) => [name, inline(sdl)])));
    let expected;
    try {
      expected = compose(subgraphs);
    } catch (error) {
      if (!(error instanceof CompositionError)) throw error;
    }
    verdicts.add(status);
    assert.equal(status, expected ? 0 : 1, `seed ${seed}: ${stderr}`);
    if (expected) assert.deepEqual(describe(stdout), describe(expected), `seed ${seed}`);
  }
  assert.equal(verdicts.size, 2);
});
