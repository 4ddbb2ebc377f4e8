// Under deduplicate_query, equal queries share one execution and its written response.
import assert from 'node:assert/strict';
import test from 'node:test';
import { startWhoami } from '../auth/application.js';
import { setting, startCoprocessor } from '../coprocessor/mock.js';
import { eventually, faults, postRequest, startSubgraph } from '../lib/index.js';
import { LABEL, labelsOf, startStore, STOCK } from './store.js';

const SHARING = { all: { deduplicate_query: true, ignored_headers: ['x-trace'] } };
const SHARED = 'router_deduplicated_operations_total';

async function start(t, shaping = {}, config = {}) {
  const store = await startStore(t, {}, { traffic_shaping: { ...SHARING, ...shaping }, ...config });
  /** The first client's last fetch is held until all the others have come. */
  store.together = async ([first, ...others], behaviour, meanwhile) => {
    store.catalog.reset();
    store.stock.reset();
    let release;
    const released = new Promise((resolve) => (release = resolve));
    store.stock.behave((exchange) => released.then(() => (behaviour ?? faults.edit(() => {}))(exchange)));
    const responses = [first()];
    await store.stock.waitForRequests(1);
    await meanwhile?.before?.();
    responses.push(...others.map((client) => client()));
    await store.waitFor('http_server_active_requests', responses.length);
    await meanwhile?.after?.();
    release();
    return Promise.all(responses);
  };
  return store;
}

test('equal queries', async (t) => {
  const { router, catalog, stock, ask, together, count, waitFor } = await start(t);

  await t.test('share the fetches that had already ended, and are each counted', async () => {
    const clients = [1, 2, 3].map((id) => ask('a', { 'x-request-id': id, 'x-trace': id, 'user-agent': id }));
    const responses = await together(clients, faults.edit(() => {}, 200, { 'x-request-id': '1', 'x-region': 'north' }));
    assert.deepEqual(labelsOf(responses), ['label a', 'label a', 'label a']);
    assert.deepEqual(responses.map(({ headers }) => [headers['x-request-id'], headers['x-region']]), [['1', 'north'], [undefined, 'north'], [undefined, 'north']]);
    assert.deepEqual([catalog.requests.length, stock.requests.length], [1, 1]);
    assert.deepEqual([await count(SHARED), await count('router_graphql_requests_total', { result: 'ok' })], [2, 3]);
  });

  await t.test('share errors', async () => {
    const [first, second] = await together([ask('bad'), ask('bad')]);
    assert.equal(first.json.errors[0].message, 'No label.');
    assert.equal(second.text, first.text);
    assert.equal(await count('router_graphql_requests_total', { result: 'errors' }), 2);
  });

  await t.test('do not share with other variables, literals or forwarded headers', async () => {
    const viewer = (cookie, id = 'a') => () => router.post({ query: `{ product(id: "${id}") { label viewer } }` }, { cookie });
    const responses = await together([viewer('ada'), viewer('bob'), viewer('ada', 'b'), ask('a'), ask('b')]);
    assert.deepEqual(responses.map(({ json }) => Object.values(json.data.product).join()), ['label a,ada', 'label a,bob', 'label b,ada', 'label a', 'label b']);
  });

  await t.test('do not share a cookie', async () => {
    let sessions = 0;
    const responses = await together([ask('a'), ask('a'), ask('a')], (exchange) => faults.edit(() => {}, 200, { 'set-cookie': `sid=${++sessions}` })(exchange));
    assert.deepEqual(responses.map(({ headers }) => String(headers['set-cookie'])).sort(), ['sid=1', 'sid=2', 'sid=3']);
  });

  await t.test('do not share across a mutation', async () => {
    await together([ask('a'), ask('a')], undefined, { before: () => router.data('mutation { touch(id: "a") { id } }') });
    assert.deepEqual([catalog.requests.length, stock.requests.length], [3, 2]);
  });

  await t.test('go on when the first client leaves, and stop when all have', async () => {
    const request = postRequest({ query: LABEL, variables: { id: 'a' } });
    const [first, second, third] = await Promise.all([1, 2, 3].map(() => router.connect()));
    const [, response] = await together([() => first.write(request), ask('a')], undefined, { after: () => first.reset() });
    assert.deepEqual([...labelsOf([response]), catalog.requests.length, stock.requests.length], ['label a', 1, 1]);

    let isCancelled = false;
    stock.behave(({ socket }) => socket.on('close', () => (isCancelled = true)));
    await second.write(request);
    await stock.waitForRequests(2);
    await third.write(request);
    await waitFor('http_server_active_requests', 2);
    second.reset();
    third.reset();
    await eventually('the fetch to be cancelled', () => isCancelled);
    await waitFor('http_server_active_requests', 0);
  });
});

test("each query that would share counts towards the router's and the subgraph's limits", async (t) => {
  const rate = { global_rate_limit: { capacity: 2, interval: '1h' } };
  for (const shaping of [{ router: rate }, { subgraphs: { stock: rate } }]) {
    const { ask, stock } = await start(t, shaping);
    const release = stock.hold();
    const responses = [1, 2, 3].map(ask('a'));
    await Promise.race(responses);
    release();
    const codes = (await Promise.all(responses)).map(({ json }) => json.errors?.[0].extensions.code);
    assert.deepEqual(codes.sort(), ['REQUEST_RATE_LIMITED', undefined, undefined]);
  }
});

test('under the response cache', async (t) => {
  const coprocessor = await startCoprocessor(t);
  coprocessor.on({ RouterRequest: ({ headers }) => setting({ user: headers.user?.[0] })() });
  const rules = { Query: { ttl: '1h', scope: 'public' }, Product: { ttl: '2h', scope: 'public' }, 'Product.viewer': { scope: 'private' } };
  const { router, catalog, stock, ask, together, count, waitFor } = await start(t, {}, {
    response_cache: { enabled: true, cdn_invalidation: { enabled: true }, subgraph: { all: { rules, private_id: 'user', stale_if_error: '1m' } } },
    coprocessor: { url: coprocessor.url, timeout: '30s', router: { request: { headers: true, context: 'all' } } },
  });
  const sharedIn = async (work) => -(await count(SHARED)) + (await work().then(() => count(SHARED)));
  /** A client is active before its hook has returned, so this waits until it shares the held fetch. */
  const joined = (total) => ({ after: () => waitFor('router_subgraph_deduplicated_requests_total', total) });
  const told = ({ headers }) => [headers['cache-control'].replace(/max-age=3[56]\d\d/, 'an hour'), headers.vary, headers['cache-tag']];

  await t.test('each is told what a hit and a fetch allow', async () => {
    await router.data('{ product(id: "a") { count } }');
    const shared = await sharedIn(async () => {
      const responses = await together([1, 2, 3].map(() => ask('a', { 'x-shop': 'north' })), faults.edit(() => {}, 200, { vary: 'x-shop' }), joined(2));
      assert.deepEqual([labelsOf(responses), catalog.requests.length], [Array(3).fill('label a'), 0]);
      assert.match(told(responses[0]).join(' '), /^an hour,public .*x-shop.* subgraph-catalog,subgraph-stock,/);
      assert.deepEqual(responses.map(told), Array(3).fill(told(responses[0])));
    });
    assert.equal(shared, 2);
  });

  await t.test('a hit is no request of a follower either', async () => {
    assert.equal(await count('router_subgraph_deduplicated_requests_total', { subgraph_name: 'catalog' }), 0);
    assert.equal(await count('http_client_request_duration_seconds_count', { subgraph_name: 'catalog' }), 1);
  });

  await t.test('a private entry reaches only its private_id', async () => {
    const view = (user, more = '') => () => router.post({ query: `{ product(id: "p") { viewer } ${more} }` }, { user });
    for (const viewer of ['ada', 'bob']) await together([view(viewer)], faults.reply({ data: { _entities: [{ viewer, id: 'p' }] } }));
    const responses = await together(['ada', 'bob', 'ada'].map((user) => view(user, 'ping')), undefined, joined(3));
    assert.deepEqual(responses.map((response) => [response.json.data.product.viewer, told(response)[0]]), ['ada', 'bob', 'ada'].map((user) => [user, 'an hour,private']));
  });

  await t.test('a query that comes after a write does not join', async () => {
    const before = () => router.data('mutation { touch(id: "w") { id } }');
    const shared = await sharedIn(() => together([ask('w'), ask('w')], undefined, { before, after: () => stock.waitForRequests(2) }));
    assert.equal(shared, 0);
  });
});

test('under rules, sessions and demand control', async (t) => {
  const canary = await startSubgraph(t, STOCK);
  canary.behave(faults.reply({ data: { _entities: [{ label: 'canary', id: 'a' }] } }));
  const routes = [{ when: { exists: { request_header: 'canary' } }, url: canary.url }];
  const { ask, together, count } = await start(t, { subgraphs: { stock: { routes, pass_status: [401], pass_extensions: ['warnings'] } } }, {
    authentication: { router: { external: { url: (await startWhoami(t)).url } } },
    demand_control: { enabled: true, mode: 'enforce', strategy: { static_estimated: { list_size: 1, max: 100 } }, response_headers: true },
  });

  await t.test('each gets the status, the extensions and the cost', async () => {
    const responses = await together([ask('a'), ask('a')], faults.edit((result) => ({ ...result, extensions: { warnings: ['old'] } }), 401));
    assert.deepEqual(responses.map(({ status, json, headers }) => [status, json.extensions, headers['apollo-cost-actual']]), Array(2).fill([401, { warnings: ['old'] }, '2']));
    assert.equal(await count(SHARED), 1);
  });

  await t.test('but none the response from another route', async () => {
    let routed;
    await together([ask('a')], undefined, { before: async () => (routed = await ask('a', { canary: 1 })()) });
    assert.deepEqual(labelsOf([routed]), ['canary']);
  });
});
