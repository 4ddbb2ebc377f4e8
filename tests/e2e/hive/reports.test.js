// Usage reports for Hive, with several workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { Socket } from '../inbound/socket.js';
import { compose, eventually, runRouter, startEventSubgraph, startRouter, startSubgraph, tempFile } from '../lib/index.js';
import { METRICS, hangUp, metric, replace } from '../process/versions.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { KEY, TARGET, TOKEN, answering, hold, startRegistry } from './registry.js';

const SDL = `
  type Query { find(text: String, filter: Filter, limit: Int): [Item], broken: Int, item: Item }
  type Item { id: ID, size: Size, broken: Int }
  input Filter { size: Size, owner: ID }
  enum Size { SMALL LARGE }`;
const fail = () => Promise.reject(new Error('secret failure'));
const resolvers = { Query: { find: () => [{ id: 1 }, { id: 2 }], broken: fail, item: () => ({ id: 1 }) }, Item: { broken: fail } };
const named = (name) => `query ${name} { __typename }`;
const namesOf = (items) => items.map(({ operationName }) => operationName);

test("Hive's usage reports", async (t) => {
  const ticks = await startEventSubgraph(t, { sdl: 'type Query { now: Int } type Subscription { tick: Int }' });
  const supergraph = compose({ items: await startSubgraph(t, { sdl: SDL, resolvers }), ticks });
  const registry = await startRegistry(t, { documents: { 'web~1~abc': named('Stored') } });
  const endpoint = `${registry.origin}/usage`;
  const configFor = (usage) => ({
    plugins: {
      'hive.usage': { registry_usage_endpoint: endpoint, registry_token: TOKEN, target: TARGET, flush_interval: '20ms', exclude: ['Health'], ...usage },
      'hive.persisted_documents': { endpoint: registry.endpoint, key: KEY, allow_arbitrary_documents: true },
    },
    supergraph: { introspection: true },
    batching: { enabled: true, maximum_size: 1000 },
    subscription: { enabled: true },
    traffic_shaping: { all: { deduplicate_query: true } },
    ...METRICS,
  });
  const router = await startRouter(t, { supergraph, config: configFor() });
  const reconfigure = (usage) => {
    replace(router.files.config, JSON.stringify(configFor(usage)));
    return hangUp(router);
  };
  const count = (fate) => metric(router, `router_hive_usage_operations_total{result="${fate}"}`);
  const itemOf = async (request, headers) => {
    await router.post(request, headers);
    const items = await registry.takeItems(1);
    assert.equal(items.length, 1);
    return items[0];
  };

  await t.test('give the operation, its fields and its client, and no value', async () => {
    const query = `# secret comment
      query Other { broken }
      query Find($limit: Int) { secretAlias: find(text: "secret text", limit: $limit, filter: {owner: 424242, size: SMALL}) { id } }`;
    const before = Date.now();
    const headers = { 'graphql-client-name': 'w"eb', 'graphql-client-version': '1.2', authorization: 'secret header' };
    const item = await itemOf({ query, operationName: 'Find', variables: { limit: 434343 } }, headers);
    assert.equal(item.operation, 'query Find($limit:Int){find(filter:{},limit:$limit,text:""){id}}');
    assert.deepEqual(item.fields.sort(), [
      ...['Filter.owner', 'Filter.owner!', 'Filter.size', 'Filter.size!', 'ID', 'Int', 'Item.id', 'Query.find'],
      ...['Query.find.filter', 'Query.find.filter!', 'Query.find.limit', 'Query.find.text', 'Query.find.text!', 'Size.SMALL', 'String'],
    ]);
    assert.deepEqual([item.operationName, item.metadata, item.execution.ok, item.execution.errorsTotal], ['Find', { client: { name: 'w"eb', version: '1.2' } }, true, 0]);
    assert(item.timestamp >= before - 1 && item.timestamp <= Date.now() && item.execution.duration > 1000);
    const { target, headers: sent, body } = registry.requests.at(-1);
    assert.deepEqual([target, sent.authorization], [`/usage/${TARGET}`, `Bearer ${TOKEN}`]);
    assert.doesNotMatch(body, /secret|424242|434343/);
  });

  await t.test('leave out what a request lacks', async () => {
    const item = await itemOf({ query: '{ __typename }' });
    assert.deepEqual([item.operationName, item.metadata, item.persistedDocumentHash, item.fields], [undefined, undefined, undefined, ['Query.__typename']]);
    const { metadata } = await itemOf({ query: '{ __typename }' }, { 'apollographql-client-name': 'n'.repeat(1000) });
    assert.deepEqual(metadata, { client: { name: 'n'.repeat(256), version: '' } });
  });

  await t.test('count the errors, in all parts of a response', async () => {
    const cases = [['{ broken find { broken } }', {}, 3], ['{ broken ... @defer { find { broken } } }', { accept: 'multipart/mixed;deferSpec=20220824' }, 3]];
    for (const [query, headers, errorsTotal] of cases) {
      const { execution } = await itemOf({ query }, headers);
      assert.deepEqual([execution.ok, execution.errorsTotal], [false, errorsTotal]);
    }
    await router.post(Array(3).fill({ query: '{ find { broken } }' }));
    assert.deepEqual((await registry.takeItems(3)).map(({ execution }) => execution.errorsTotal), [2, 2, 2]);
  });

  await t.test('name a persisted document by all three parts', async () => {
    assert.equal((await itemOf({ documentId: 'web~1~abc' })).persistedDocumentHash, 'web~1~abc');
    assert.equal((await itemOf({ documentId: 'abc' }, { 'graphql-client-name': 'web', 'graphql-client-version': '1' })).persistedDocumentHash, 'web~1~abc');
  });

  await t.test('skip introspection, what is excluded and what is refused', async () => {
    for (const query of ['{ __schema { types { name } } }', '{ __type(name: "Item") { name } }', named('Health'), '{ unknown }', '{']) await router.post({ query });
    assert.equal((await itemOf({ query: named('Last') })).operationName, 'Last');
  });

  await t.test('have an operation that selects fields beside introspection', async () => {
    const { fields } = await itemOf({ query: '{ __type(name: "Size") { enumValues { name } } item { size } }' });
    assert(fields.includes('Item.size'));
  });

  await t.test('have a subscription once, whatever its events and reloads', async (t) => {
    const socket = await Socket.ready(t, router, { headers: { 'graphql-client-version': '3' } });
    socket.subscribe('1', 'subscription Ticks { tick }');
    const [item] = await registry.takeItems(1);
    assert.deepEqual([item.fields, item.execution, item.metadata], [['Subscription.tick'], undefined, { client: { name: '', version: '3' } }]);
    await ticks.waitForSubscriptions(1);
    await reconfigure({ client_name_header: 'X-App', client_version_header: 'X-Build' });
    ticks.publish({ tick: 1 });
    assert.deepEqual((await socket.next()).payload, { data: { tick: 1 } });
    const last = await itemOf({ query: named('Last') }, { 'x-app': 'ios', 'x-build': '7', 'graphql-client-name': 'web' });
    assert.deepEqual([last.operationName, last.metadata.client], ['Last', { name: 'ios', version: '7' }]);
  });

  await t.test('are sent again after a failure that may pass, but not after a refusal or to another place', async (t) => {
    const elsewhere = await startRegistry(t);
    for (const behaviour of [answering(401, TOKEN), answering(307, '', { location: `${elsewhere.origin}/usage` })]) {
      const [failed, asked] = [await count('failed'), registry.requests.length];
      registry.behaviour = behaviour;
      await router.data(named('Lost'));
      await eventually('the failure', async () => (await count('failed')) === failed + 1);
      assert.equal(registry.requests.length, asked + 1);
    }
    registry.behaviour = (response) => {
      registry.behaviour = undefined;
      response.writeHead(500).end();
    };
    assert.equal((await itemOf({ query: named('Again') })).operationName, 'Again');
    await router.waitForLog(/Hive refused a usage report.*401/);
    assert(elsewhere.requests.length === 0 && !router.log.includes(TOKEN));
  });

  await t.test('are sampled', async () => {
    await reconfigure({ sample_rate: 0.25 });
    await router.post(Array(400).fill({ query: named('Some') }));
    await reconfigure({ sample_rate: 0 });
    await router.data(named('None'));
    await reconfigure();
    await router.data(named('Last'));
    const names = [];
    while (!names.includes('Last')) names.push(...namesOf(await registry.takeItems(1)));
    assert(names.length > 40 && names.length < 170 && !names.includes('None'), `${names.length} of 400`);
  });

  await t.test('are bounded in size, and a dead registry costs only those that do not fit the queue', async () => {
    const [release, before] = [hold(registry), registry.items.length];
    let sent = 0;
    for (; (await count('dropped')) === 0; sent++) {
      assert(sent < 100, 'the queue has no bound');
      assert.deepEqual(await router.data(named('L'.repeat(250_000 + sent))), { __typename: 'Query' });
    }
    release();
    await eventually('the rest', async () => registry.items.length + (await count('dropped')) === before + sent);
    assert(registry.reports.every((text) => text.length < 3e6));
    await registry.takeItems(1);
  });

  await t.test('leave when they are full, when their settings change, and at the exit', async () => {
    await reconfigure({ flush_interval: 3600, buffer_size: 3 });
    await router.post([...'ABCD'].map((name) => ({ query: named(name) })));
    assert.deepEqual(namesOf(await registry.takeItems(3)), ['A', 'B', 'C']);
    await reconfigure({ flush_interval: 3600, registry_token: 'older', target: undefined });
    assert.deepEqual(namesOf(await registry.takeItems(1)), ['D']);
    await router.data(named('E'));
    await router.stop();
    assert.deepEqual(namesOf(await registry.takeItems(1)), ['E']);
    assert.deepEqual([registry.requests.at(-1).target, registry.requests.at(-1).headers.authorization], ['/usage', 'Bearer older']);
  });

  await t.test("are asked for in the way of either of Hive's routers, and never by a token alone", async (t) => {
    const secure = await startRegistry(t, { tls: createCertificate(createAuthority('Hive')) });
    const uuid = 'a0f4c605-6541-4350-8cfe-b31f21a4bf80';
    const cases = [
      [{}, { HIVE_TOKEN: TOKEN, HIVE_ACCESS_TOKEN: TOKEN, HIVE_TARGET: TARGET }, []],
      [{ 'hive.usage': {} }, { HIVE_TOKEN: TOKEN, HIVE_TARGET: TARGET, HIVE_USAGE_REPORTING_ENABLED: 'false' }, []],
      [{}, { HIVE_ACCESS_TOKEN: TOKEN, HIVE_TARGET: TARGET, HIVE_USAGE_REPORTING_ENABLED: 'true' }, [`/usage/${TARGET}`]],
      [{ 'hive.usage': null }, { HIVE_TOKEN: TOKEN, HIVE_TARGET_ID: uuid }, [`/usage/${uuid}`]],
      [{ 'hive.usage': null }, { HIVE_TOKEN: 'older' }, [], secure],
      [{ 'hive.usage': { accept_invalid_certs: true } }, { HIVE_TOKEN: 'older' }, ['/usage'], secure],
    ];
    for (const [plugins, env, targets, receiver = registry] of cases) {
      const asked = receiver.requests.length;
      const other = await startRouter(t, { supergraph, config: { plugins }, env: { ...env, HIVE_ENDPOINT: `${receiver.origin}/usage` } });
      await other.data(named('A'));
      await other.stop();
      assert.deepEqual(receiver.requests.slice(asked).map(({ target }) => target), targets);
    }
  });
});

test('the settings of usage reports', async () => {
  const cases = [
    ['{enabled: false}', {}, 0, /^$/],
    ['{exclude: {expression: "true"}, connect_timeout: 5}', { HIVE_TOKEN: 'older' }, 0, /exclude\.expression is not supported[^]*connect_timeout is not supported/],
    ['{}', {}, 1, /need a token/],
    ['{}', { HIVE_TOKEN: TOKEN }, 1, /needs a target/],
    ['{target: a/../b}', { HIVE_TOKEN: TOKEN }, 1, /needs a target/],
    ['{target: a/b/c}', { HIVE_TOKEN: 'older' }, 1, /has a target of its own/],
    ['{}', { HIVE_TOKEN: 'older', HIVE_ENDPOINT: TOKEN }, 1, /HIVE_ENDPOINT: An endpoint must be a URL/],
    ['{}', { HIVE_USAGE_REPORTING_ENABLED: 'maybe' }, 0, /HIVE_USAGE_REPORTING_ENABLED must be true or false, and counts as false/],
    [`\n    # Ours\n    registry_tokn: ${TOKEN}`, {}, 1, /router\.yaml:4:5: .*Did you mean "registry_token"/],
    [`{registry_token: ${TOKEN}, sample_rate: 2}`, {}, 1, /sample_rate must be a number from 0 to 1/],
  ];
  for (const [plugin, env, status, message] of cases) {
    const file = tempFile('router.yaml', `plugins:\n  hive.usage: ${plugin}\n`);
    const result = await runRouter(['config', 'validate', file], { env: { HIVE_ENDPOINT: 'http://127.0.0.1:1', ...env } });
    assert.match(result.stderr, message);
    assert(result.status === status && !(result.stdout + result.stderr).includes(TOKEN), result.stderr);
  }
});
