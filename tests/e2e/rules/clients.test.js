// Who is asking: the request's id and the client's address, and the header rules that carry them.
import assert from 'node:assert/strict';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { openSession, post as postOver } from '../inbound/http2.js';
import { Socket } from '../inbound/socket.js';
import { eventually, faults, runRouter, startRouter, startShop, tempPath } from '../lib/index.js';
import { hangUp } from '../process/versions.js';
import { subscribe } from '../subscriptions/client.js';
import { post, posted, POSTED, startPosts } from '../subscriptions/graph.js';
import { decodeBatch, startCollector } from '../telemetry/collector.js';

const ME = '{ me { name } }';
const JOIN = '{ me { reviews { body } } }';
const UUID = /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/;
const insert = (name, source) => ({ insert: { name, ...source } });
const ID = insert('x-request-id', { from_request: 'id' });
const FACTS = ['client_ip', 'scheme', 'host', 'operation_name', 'subgraph'].map((word) => insert(`x-${word.replace('_', '-')}`, { from_request: word }));
const loggedRequests = (router) => router.log.split('\n').filter((line) => line.includes('"message":"Request"')).map((line) => JSON.parse(line));

test('behind trusted proxies', async (t) => {
  const collector = await startCollector(t);
  const config = {
    server: { trusted_proxies: ['127.0.0.1', '10.0.0.0/9', 'fd00::/8'] },
    batching: { enabled: true },
    headers: { all: { request: [ID, ...FACTS, { propagate: { matching: '^x-' } }], response: [ID, insert('x-op', { from_request: 'operation_name', default: 'none' })] } },
    telemetry: { access_log: true, exporters: { tracing: { otlp: { enabled: true, protocol: 'http', endpoint: collector.url, batch_processor: { scheduled_delay: '10ms' } } } } },
  };
  const { router, subgraphs: { accounts, reviews } } = await startShop(t, { config });
  const sent = () => accounts.requests.at(-1).headers;

  await t.test('one id goes to each subgraph, the response, the log and the span', async () => {
    const { headers } = await router.post({ query: `query Mine ${JOIN}` }, { 'x-forwarded-for': '203.0.113.9' });
    const id = headers['x-request-id'];
    assert.match(id, UUID);
    assert.deepEqual([sent()['x-request-id'], reviews.requests[0].headers['x-request-id']], [id, id]);
    assert.deepEqual([sent()['x-subgraph'], reviews.requests[0].headers['x-subgraph'], sent()['x-operation-name'], headers['x-op']], ['accounts', 'reviews', 'Mine', 'Mine']);
    await router.waitForLog(new RegExp(`"request_id":"${id}","client_ip":"203.0.113.9"`));
    await eventually('the span', () => collector.requests.some((request) => decodeBatch(request).spans.some(({ attributes }) => attributes['request.id'] === id && attributes['client.address'] === '203.0.113.9')));
  });
  await t.test("the client's own counts if it is sane", async () => {
    for (const id of ['abc-123_X', 'a'.repeat(200)]) assert.equal((await router.post({ query: ME }, { 'X-Request-ID': id })).headers['x-request-id'], id);
    for (const id of ['', 'a b', 'a"', '<b>', '*/', 'é', 'a'.repeat(201), ['a', 'b']]) {
      await router.data(ME, {}, { 'x-request-id': id });
      assert.match(sent()['x-request-id'], UUID);
    }
  });
  await t.test('a response has it without any fetch', async () => {
    for (const body of ['{', { query: '{ nope }' }, { query: '{ __typename }' }, [{ query: ME }, { query: ME }]]) {
      const { headers } = await router.post(body);
      assert.match(headers['x-request-id'], UUID);
      assert.equal(headers['x-op'], 'none');
    }
  });
  await t.test('the address is the rightmost that is no trusted proxy', async () => {
    const cases = [
      [undefined, '127.0.0.1'],
      ['1.1.1.1, 2.2.2.2', '2.2.2.2'],
      ['1.1.1.1, 2.2.2.2, 10.127.0.1, fd00::1', '2.2.2.2'],
      ['1.1.1.1, 10.128.0.1', '10.128.0.1'],
      [['1.1.1.1', '2.2.2.2,', '10.0.0.1'], '2.2.2.2'],
      ['10.0.0.2, 10.0.0.1', '10.0.0.2'],
      ['"1.1.1.1, 2.2.2.2:443', '2.2.2.2'],
      ['[2001:DB8::1]:443', '2001:db8::1'],
      ['1.1.1.1, ::ffff:10.0.0.1', '1.1.1.1'],
      ['1.1.1.1, unknown, 10.0.0.1', '10.0.0.1'],
    ];
    for (const [hops, expected] of cases) {
      await router.data(ME, {}, { 'x-client-ip': 'forged', ...(hops && { 'x-forwarded-for': hops }) });
      assert.equal(sent()['x-client-ip'], expected, hops);
    }
  });
  await t.test('over HTTP/2 and a WebSocket too', async () => {
    const headers = { 'x-forwarded-for': '2.2.2.2', 'x-forwarded-proto': 'https', 'x-forwarded-host': 'shop.test' };
    const socket = await Socket.ready(t, router, { headers });
    const ids = new Set();
    for (const ask of [async () => postOver(await openSession(t, router), JSON.stringify({ query: ME }), headers), () => socket.data(ME), () => socket.data(ME)]) {
      await ask();
      assert.deepEqual([sent()['x-client-ip'], sent()['x-scheme'], sent()['x-host']], ['2.2.2.2', 'https', 'shop.test']);
      ids.add(sent()['x-request-id']);
    }
    assert.equal(ids.size, 3);
  });
});

test('nobody else is believed, and a unix socket has no address', async (t) => {
  const forged = { host: 'a.test', 'x-forwarded-for': '2.2.2.2', 'x-forwarded-proto': 'https', 'x-forwarded-host': 'b.test', 'x-client-ip': 'forged' };
  const headers = { all: { request: [...FACTS, { propagate: { named: 'x-client-ip' } }] } };
  const telemetry = { access_log: true, request_id: 'always', client_ip: 'never' };
  const { router, supergraph, subgraphs: { accounts } } = await startShop(t, { config: { headers, telemetry, server: { trusted_proxies: ['10.0.0.0/8', 'unix'] } } });
  const sent = () => ['x-client-ip', 'x-scheme', 'x-host'].map((name) => accounts.requests.at(-1).headers[name]);
  await router.data(ME, {}, forged);
  assert.deepEqual(sent(), ['127.0.0.1', 'http', 'a.test']);
  await router.waitForLog(/request_id/);
  assert.deepEqual(loggedRequests(router).map((line) => [UUID.test(line.request_id), line.client_ip]), [[true, undefined]]);

  for (const [proxies, expected] of [[['unix'], ['2.2.2.2', 'https', 'b.test']], [['0.0.0.0/0', '::/0'], [undefined, 'http', 'a.test']]]) {
    const path = tempPath('router.sock');
    await (await startRouter(t, { supergraph, listen: path, address: { path }, config: { headers, server: { trusted_proxies: proxies } } })).data(ME, {}, forged);
    assert.deepEqual(sent(), expected);
  }
});

test('a limit by address comes before the token is looked at', async (t) => {
  const config = {
    server: { trusted_proxies: ['127.0.0.0/8'] },
    authentication: authentication({ url: keySetFile(createKey('HS256')) }),
    traffic_shaping: { router: { client_rate_limit: { capacity: 2, interval: '1h', client_ip: true } } },
  };
  const { router } = await startShop(t, { config });
  const statuses = [];
  for (const hops of ['1.1.1.1', '9.9.9.9, 1.1.1.1', '1.1.1.1', '1.1.1.2', '2001:db8::1', '2001:db8::2', '2001:db8::3', '2001:db8:0:1::1']) {
    statuses.push((await router.post({ query: ME }, { 'x-forwarded-for': hops, ...bearer('bad') })).status);
  }
  assert.deepEqual(statuses, [401, 401, 429, 401, 401, 401, 429, 401]);
  const socket = await Socket.open(t, router, { headers: { 'x-forwarded-for': '1.1.1.1' } });
  socket.send({ type: 'connection_init' });
  await socket.closed();
  assert.match(socket.ending.reason, /too many requests/);
});

test('a cookie becomes a header, also one that the request itself has set', async (t) => {
  const request = [insert('authorization', { from_cookie: 'token', prefix: 'Bearer ' }), insert('x-key', { value: 'k', prefix: 'Key ' })];
  const { router, subgraphs: { accounts, reviews } } = await startShop(t, { config: { headers: { all: { request, response: [{ propagate: { named: 'set-cookie' } }] } } } });
  for (const [cookie, expected] of [['a=1; token=t1; token=t2', 'Bearer t1'], [['a=1', 'token="t3"'], 'Bearer t3'], ['xtoken=1; a=token=2', undefined], ['token=', undefined]]) {
    await router.data(ME, {}, { Cookie: cookie, authorization: 'forged' });
    assert.deepEqual([accounts.requests.at(-1).headers.authorization, accounts.requests.at(-1).headers['x-key']], [expected, 'Key k']);
  }
  const { headers } = await router.get(`/?query=${encodeURIComponent(ME)}`, { cookie: 'token=t', 'apollo-require-preflight': '1' });
  assert.deepEqual([headers.vary.includes('cookie'), headers['cache-control']], [true, 'private']);
  accounts.behaveOnce(faults.edit(() => {}, 200, { 'set-cookie': 'token=new' }));
  await router.data(JOIN, {}, { Cookie: 'token=old' });
  assert.equal(reviews.requests[0].headers.authorization, 'Bearer new');
});

test('the id keeps no fetches apart, under any name, unless another rule sets that too', async (t) => {
  const config = {
    response_cache: { enabled: true, subgraph: { all: { rules: { Query: { ttl: '1h' } } } } },
    headers: {
      all: { request: [insert('x-trace', { from_request: 'id', prefix: 'id=' }), { propagate: { named: 'x-request-id', rename: 'x-correlation' } }] },
      subgraphs: { reviews: { request: [insert('x-trace', { from_cookie: 'user' })] } },
    },
  };
  const { router, subgraphs: { accounts, reviews } } = await startShop(t, { config });
  for (const id of ['a', 'b']) await router.data('{ me { name } reviews { body } }', {}, { 'x-request-id': id, cookie: `user=${id}` });
  assert.deepEqual([accounts.requests.length, reviews.requests.length], [1, 2]);
});

test('nor subscriptions, which keep theirs over a reload', async (t) => {
  const { posts, supergraph } = await startPosts(t);
  const router = await startRouter(t, { supergraph, config: { subscription: { deduplication: { all: { enabled: true } } }, headers: { all: { request: [insert('x-trace', { from_request: 'id' }), ...FACTS] } } } });
  const streams = [await subscribe(t, router, POSTED), await subscribe(t, router, POSTED)];
  await posts.waitForSubscriptions(1);
  await hangUp(router);
  posts.publish({ posted: post(1) });
  for (const stream of streams) assert.deepEqual(await stream.next(), posted(1));
  assert.equal(posts.subscriptionsOpened, 1);
});

test('faults in these settings are named', async () => {
  const config = {
    server: { trusted_proxies: ['10.0.0.0/33', 'proxy.test'] },
    headers: { all: { request: [insert('a', { from_request: 'ip' }), insert('b', { from_cookie: 'a', from_request: 'id' }), insert('c', { from_cookie: 'a', prefix: 'a\nb' })] } },
  };
  const { status, stderr } = await runRouter(['config', 'validate', '-'], { input: JSON.stringify(config) });
  assert.equal(status, 1);
  for (const pattern of [/trusted_proxies\[0\] must be an IP/, /trusted_proxies\[1\]/, /from_request must be .*client_ip/, /one source/, /line break/]) assert.match(stderr, pattern);
});
