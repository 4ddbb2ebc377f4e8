// Persisted documents from Hive's CDN, with several workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { Socket } from '../inbound/socket.js';
import { eventually, runRouter, startRouter, tempFile } from '../lib/index.js';
import { asTarget, byHash, byId, gist, sha256, withHash } from '../lib/persisted.js';
import { METRICS, hangUp, metric, replace } from '../process/versions.js';
import { POSTED, post, posted, startPosts } from '../subscriptions/graph.js';
import { KEY, answering, hold, startRegistry } from './registry.js';

const [NOT_FOUND, REQUIRED, UNAVAILABLE] = ['PERSISTED_DOCUMENT_NOT_FOUND', 'PERSISTED_DOCUMENT_REQUIRED', 'FAILED_TO_FETCH_FROM_CDN'];
const WEB = { 'graphql-client-name': 'web', 'graphql-client-version': '1.0' };
const PREFLIGHT = { 'apollo-require-preflight': '1' };
const textOf = (name) => `{ ${name}: __typename }`;
const dataOf = (name) => ({ [name]: 'Query' });
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

test("persisted documents from Hive's CDN", async (t) => {
  const { posts, supergraph } = await startPosts(t);
  const [main, mirror] = [await startRegistry(t), await startRegistry(t)];
  const configFor = (plugin, more) => ({
    plugins: { 'hive.persisted_documents': { endpoint: [main.endpoint, mirror.endpoint], key: KEY, retry_count: 1, ...plugin } },
    batching: { enabled: true, maximum_size: 300 },
    subscription: { enabled: true },
    server: { trusted_proxies: ['127.0.0.1'] },
    ...METRICS,
    ...more,
  });
  const router = await startRouter(t, { supergraph, config: configFor() });
  const reconfigure = (...parts) => {
    replace(router.files.config, JSON.stringify(configFor(...parts)));
    return hangUp(router);
  };
  const ask = async (request, headers) => gist((await router.post(request, headers)).json);
  const publish = (name, registry = main) => {
    registry.documents[`web~1.0~${name}`] = textOf(name);
    return { documentId: `web~1.0~${name}` };
  };

  await t.test('are named in any way, over any transport, and downloaded once', async (t) => {
    const { documentId } = publish('a');
    const socket = await Socket.ready(t, router, { headers: WEB });
    for (const request of [{ documentId }, byId(documentId), { documentId: 'a', query: '' }, { documentId: 'sha256:a' }, byId('a')]) {
      assert.deepEqual(await ask(request, WEB), dataOf('a'));
      assert.deepEqual((await router.post([request], WEB)).json, [{ data: dataOf('a') }]);
      assert.deepEqual(gist((await router.get(asTarget(request), { ...WEB, ...PREFLIGHT })).json), dataOf('a'));
      socket.subscribe('1', undefined, request);
      assert.deepEqual([(await socket.next()).payload, (await socket.next()).type], [{ data: dataOf('a') }, 'complete']);
    }
    assert.deepEqual([main.requests.length, main.asked(documentId), mirror.requests.length], [1, 1, 0]);
  });

  await t.test("a bare hash belongs to the client's name and version, as caches are told", async () => {
    main.documents['web~2~a'] = `\ufeff${textOf('second')}`;
    assert.deepEqual(await ask({ documentId: 'a' }, { 'apollographql-client-name': 'web', 'apollographql-client-version': '2' }), dataOf('second'));
    assert.deepEqual(await ask({ documentId: 'web~2~a' }, WEB), dataOf('second'));
    const vary = async (documentId) => (await router.get(asTarget({ documentId }), { ...WEB, ...PREFLIGHT })).headers.vary ?? '';
    assert.match(await vary('a'), /graphql-client-name.*graphql-client-version/);
    assert.doesNotMatch(await vary('web~1.0~a'), /client/);
  });

  await t.test('an ID that is not valid is never asked for', async () => {
    const count = main.requests.length;
    const ids = ['', 'a', '~~', 'web~1.0', 'web~1.0~', 'web~1.0~a~b', 'web~..~a', 'web~.~a', 'web~1..2~a', 'w.b~1~a', 'web~1~a-b', 'web~1~a/b', 'web~1~a?b', 'web~1~%61', 'web~1~a\0', 'web~1~é'];
    ids.push(`${'w'.repeat(65)}~1~a`, `web~${'1'.repeat(65)}~a`, `web~1~${'a'.repeat(129)}`);
    for (const documentId of ids) assert.equal(await ask({ documentId }), NOT_FOUND, documentId);
    for (const [name, version] of [['web', ''], ['web', '..'], ['web/x', '1'], ['web~1', '1'], ['w'.repeat(300), '1']]) {
      assert.equal(await ask(byId('a'), { 'graphql-client-name': name, 'graphql-client-version': version }), NOT_FOUND);
    }
    assert.equal(main.requests.length, count);
    const longest = ['w'.repeat(64), '1'.repeat(64), 'a'.repeat(128)];
    main.documents[longest.join('~')] = textOf('longest');
    assert.deepEqual(await ask({ documentId: longest[2] }, { 'graphql-client-name': longest[0], 'graphql-client-version': longest[1] }), dataOf('longest'));
  });

  await t.test('text is refused', async () => {
    for (const request of [{ query: textOf('a') }, withHash(textOf('a')), { documentId: 'web~1.0~a', query: textOf('b') }]) assert.equal(await ask(request), REQUIRED);
    assert.equal(await ask(byHash(textOf('a'))), NOT_FOUND);
  });

  await t.test('concurrent requests share a download, which outlasts the one that began it', async (t) => {
    const [request, release] = [publish('shared'), hold(main)];
    const socket = await Socket.ready(t, router);
    socket.subscribe('1', undefined, request);
    await eventually('the download', () => main.asked(request.documentId));
    const answers = times(8, () => ask(request));
    socket.send({ id: '1', type: 'complete' });
    assert.deepEqual(await ask({ documentId: 'web~1.0~a' }), dataOf('a'));
    release();
    assert.deepEqual(await answers, Array(8).fill(dataOf('shared')));
    assert.equal(main.asked(request.documentId), 1);
  });

  await t.test('downloads keep their connection', async () => {
    const before = main.connections;
    for (const name of ['c1', 'c2', 'c3']) assert.deepEqual(await ask(publish(name)), dataOf(name));
    assert.equal(main.connections, before);
  });

  // This has the first miss, with which the router begins to count.
  await t.test("junk IDs are asked for a few at a time, and one client's do not shut out another's", async (t) => {
    const [release, count] = [hold(main), main.requests.length];
    const socket = await Socket.ready(t, router, { headers: { 'x-forwarded-for': '192.0.2.1' } });
    for (let index = 0; index < 300; index++) socket.subscribe(`${index}`, undefined, { documentId: `junk~1~${index}` });
    assert.equal((await socket.next()).payload[0].extensions.code, UNAVAILABLE);
    for (let index = 130; index < 300; index++) socket.send({ id: `${index}`, type: 'complete' });
    socket.subscribe('last', undefined, { documentId: 'web~1.0~a' });
    while ((await socket.next()).id !== 'last');
    await eventually('the downloads', () => main.requests.length === count + 16);
    // Addresses are told apart by a short hash, so one may be taken for the first.
    const others = times(3, (index) => ask(publish(`other${index}`), { 'x-forwarded-for': `192.0.2.${index + 2}` }));
    const start = performance.now();
    release();
    assert((await others).some((data, index) => data[`other${index}`]));
    await eventually('the last junk', () => mirror.requests.length === 130);
    assert(performance.now() - start > 900, 'the downloads did not pause');
    assert(main.requests.length <= count + 133);
  });

  await t.test('the endpoints are tried in order, and a miss is remembered', async () => {
    assert.deepEqual(await ask(publish('mirrored', mirror)), dataOf('mirrored'));
    const responses = (await router.post([{ documentId: 'web~1.0~none' }])).json.concat((await router.post({ documentId: 'web~1.0~none' })).json);
    assert.deepEqual(responses.map(gist), [NOT_FOUND, NOT_FOUND]);
    assert.deepEqual([main.asked('web~1.0~none'), mirror.asked('web~1.0~none')], [1, 1]);
  });

  await t.test('a redirect is followed, without the key', async (t) => {
    const storage = await startRegistry(t, { behaviour: answering(200, textOf('stored')) });
    main.behaviour = answering(302, '', { location: `${storage.origin}/stored` });
    assert.deepEqual(await ask({ documentId: 'web~1.0~stored' }), dataOf('stored'));
    assert(!JSON.stringify(storage.requests).includes(KEY));
  });

  await t.test('an endpoint that sends no GraphQL is passed over', async () => {
    main.behaviour = answering(200, '<html>');
    assert.deepEqual(await ask(publish('second', mirror)), dataOf('second'));
    main.behaviour = undefined;
  });

  await t.test('a CDN that fails or lies costs only the documents that are not cached, and only meanwhile', async () => {
    const faults = [['down', answering(503), 2], ['forbidden', answering(403, KEY), 1], ['html', answering(200, '<html>'), 2], ['json', answering(200, '{"error":1}'), 2]];
    for (const [name, behaviour, attempts] of faults) {
      main.behaviour = mirror.behaviour = behaviour;
      const response = await router.post(publish(name));
      assert.deepEqual([response.status, gist(response.json), response.headers['retry-after'], main.asked(`web~1.0~${name}`)], [503, UNAVAILABLE, '1', attempts]);
      assert.deepEqual(await ask({ documentId: 'web~1.0~a' }), dataOf('a'));
    }
    main.behaviour = mirror.behaviour = undefined;
    await eventually('the document', async () => (await ask({ documentId: 'web~1.0~html' })).html);
    await router.waitForLog(/gave no persisted document.*status is 403/);
    assert(!router.log.includes(KEY));
    assert.equal(await metric(router, 'router_hive_document_downloads_total{result="failed"}'), 7);
  });

  await t.test('a subscription and the cache outlast a reload', async (t) => {
    main.documents['web~1.0~posted'] = POSTED;
    const socket = await Socket.ready(t, router, { headers: WEB });
    socket.subscribe('1', undefined, byId('posted'));
    await posts.waitForSubscriptions(1);
    await reconfigure({ allow_arbitrary_documents: true, request_timeout: 3600 }, { traffic_shaping: { router: { timeout: '1h' } } });
    posts.publish({ posted: post(1) });
    assert.deepEqual((await socket.next()).payload, posted(1));
    assert.equal(main.asked('web~1.0~posted'), 1);
  });

  await t.test('beside texts, automatic persisted queries go on, whatever the CDN does', async () => {
    assert.deepEqual(await ask({ query: textOf('text') }), dataOf('text'));
    main.documents[`web~1.0~${sha256('other text')}`] = textOf('hashed');
    assert.deepEqual(await ask(byHash('other text'), WEB), dataOf('hashed'));
    assert.equal(await ask(byId('web~1.0~unknown')), NOT_FOUND);
    for (const [name, behaviour] of [['apq1', undefined], ['apq2', answering(403)], ['apq3', () => {}]]) {
      main.behaviour = mirror.behaviour = behaviour;
      assert.equal(await ask(byHash(textOf(name)), WEB), 'PERSISTED_QUERY_NOT_FOUND');
      assert.deepEqual([await ask(withHash(textOf(name)), WEB), await ask(byHash(textOf(name)), WEB)], [dataOf(name), dataOf(name)]);
      assert.equal(main.asked(`web~1.0~${sha256(textOf(name))}`), 1);
    }
    main.behaviour = mirror.behaviour = undefined;
  });

  await t.test('a manifest comes first, and its safelist judges only texts', async () => {
    const local_manifests = [tempFile('relay.json', JSON.stringify({ 'web~1.0~a': textOf('listed') }))];
    await reconfigure({ allow_arbitrary_documents: true }, { persisted_queries: { enabled: true, local_manifests, safelist: { enabled: true } } });
    const requests = [{ documentId: 'web~1.0~a' }, byId('web~1.0~c1'), { query: textOf('listed') }, { query: textOf('c1') }];
    assert.deepEqual((await router.post(requests)).json.map(gist), [dataOf('listed'), dataOf('c1'), dataOf('listed'), 'QUERY_NOT_IN_SAFELIST']);
    await reconfigure({}, { persisted_queries: { enabled: true, local_manifests } });
    requests.push(byHash(textOf('apq1')));
    assert.deepEqual((await router.post(requests)).json.map(gist), [dataOf('listed'), dataOf('c1'), REQUIRED, REQUIRED, NOT_FOUND]);
  });

  await t.test("another target's documents are its own, and the cache is bounded", async () => {
    await reconfigure({ endpoint: mirror.endpoint, cache_size: 2 });
    assert.equal(await ask({ documentId: 'web~1.0~c1' }), NOT_FOUND);
    const count = mirror.requests.length;
    for (const name of ['x', 'y', 'z', 'x', 'y', 'z']) assert.deepEqual(await ask(publish(name, mirror)), dataOf(name));
    assert(mirror.requests.length > count + 3);
  });

  await t.test("a CDN that hangs is given up at its time-out or at the request's, and does not hold up the exit", async () => {
    hold(main);
    await reconfigure({ request_timeout: '50ms' });
    await eventually('the mirror', async () => (await ask(publish('late', mirror))).late);
    await reconfigure({ request_timeout: 3600 }, { traffic_shaping: { router: { timeout: '50ms' } } });
    assert.equal(await ask(publish('never')), UNAVAILABLE);
    await router.stop();
  });
});

test('the settings of persisted documents', async () => {
  const validate = (plugin, env) => runRouter(['config', 'validate', tempFile('router.yaml', `plugins:\n  hive.persisted_documents: ${plugin}\n`)], { env });
  const env = { HIVE_CDN_ENDPOINT: 'http://127.0.0.1:1/a,http://127.0.0.1:1/b', HIVE_CDN_KEY: KEY };
  const cases = [
    ['', env, 0, /^$/],
    ['{enabled: false}', {}, 0, /^$/],
    ['{connect_timeout: 5}', env, 0, /connect_timeout is not supported and is ignored/],
    ['', {}, 1, /needs endpoint, or HIVE_CDN_ENDPOINT/],
    ['{endpoint: "http://127.0.0.1:1"}', {}, 1, /needs key, or HIVE_CDN_KEY/],
    ['{allow_arbitrary_document: true}', env, 1, /Did you mean "allow_arbitrary_documents"/],
    [`{key: ${KEY}, endpoint: "http://127.0.0.1:1", cache_size: many}`, {}, 1, /cache_size must be a whole number/],
  ];
  for (const [plugin, variables, status, message] of cases) {
    const result = await validate(plugin, variables);
    assert.match(result.stderr, message);
    assert(result.status === status && !(result.stdout + result.stderr).includes(KEY), result.stderr);
  }
});
