// Under deduplicate_query, equal queries share one execution and its written response.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, faults, postRequest } from '../lib/index.js';
import { LABEL, labelsOf, startStore } from './store.js';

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
