// Entity fetches of different clients that wait for a busy subgraph leave as one request.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, faults, postRequest, sleep, startSubgraph } from '../lib/index.js';
import { times } from '../subgraph/echo.js';
import { idsOf, LABEL, labelsOf, startStore, STOCK } from './store.js';

const ONE_PLACE = { merge_entity_fetches: true, max_connections: 1 };
const PUBLIC = { response_cache: { subgraph: { all: { rules: { Product: { scope: 'public' }, 'Product.viewer': { scope: 'private' } } } } } };
const as = (name) => ({ cookie: `user=${name}` });

test('with equal headers', async (t) => {
  const { router, stock, ask, whileBusy, count, waitFor } = await startStore(t, { ...ONE_PLACE, ignored_headers: ['x-trace'] }, {
    plugins: { 'experimental.expose_query_plan': true },
  });
  const post = (query, headers) => () => router.post({ query }, headers);

  await t.test('one request has each representation once, whatever the names and the ignored headers', async () => {
    const { responses, requests } = await whileBusy([
      ask('a', { 'x-request-id': '1', 'x-trace': '1' }),
      post('query Other { product(id: "b") { name: label } }', { 'x-request-id': '2', 'apollo-expose-query-plan': 'true' }),
      post('{ products(ids: ["c", "a", "gone"]) { label } }', { 'x-trace': '3' }),
    ], faults.edit(() => {}, 200, { 'x-request-id': '1', 'x-region': 'north' }));
    assert.deepEqual(requests.map(idsOf), [['a', 'b', 'c', 'gone']]);
    assert.deepEqual(responses.map(({ json }) => json.data), [
      { product: { label: 'label a' } },
      { product: { name: 'label b' } },
      { products: [{ label: 'label c' }, { label: 'label a' }, { label: null }] },
    ]);
    assert.deepEqual(responses.map(({ headers }) => [headers['x-request-id'], headers['x-region']]), [['1', 'north'], [undefined, 'north'], [undefined, 'north']]);
    assert.equal(responses[1].json.extensions.queryTrace.requests[1].merged_fetches, 3);
    assert.equal(await count('router_merge_requests_total'), 1);
    assert.equal(await count('router_merge_fetches_total'), 3);
    assert.equal(await count('router_merge_entities_total', { subgraph_name: 'stock', type: 'Product' }), 5);
  });

  await t.test('other selections and arguments go beside each other', async () => {
    const withPrefix = (id, prefix) => () => router.post({ query: 'query($id: ID!, $p: String) { product(id: $id) { label(prefix: $p) } }', variables: { id, p: prefix } });
    const { responses, requests } = await whileBusy([withPrefix('a', 'x'), post('{ product(id: "bb") { count } }'), withPrefix('a', 'y'), withPrefix('c', 'x')]);
    assert.deepEqual(requests.map(idsOf), [['a', 'c', 'bb', 'a']]);
    assert.deepEqual(responses.map(({ json }) => json.data.product), [{ label: 'x a' }, { count: 2 }, { label: 'y a' }, { label: 'x c' }]);
  });

  await t.test('an error reaches only the clients of its entity, at their own paths', async () => {
    const { responses, requests } = await whileBusy([ask('a'), ask('bad'), post('{ products(ids: ["b", "c", "bad"]) { label } }')]);
    assert.equal(requests.length, 1);
    assert.deepEqual(responses.map(({ json }) => json.errors?.map(({ message, path }) => [message, ...path])), [
      undefined, [['No label.', 'product', 'label']], [['No label.', 'products', 2, 'label']],
    ]);
  });

  const failures = {
    'an error without a path': faults.reply({ data: null, errors: [{ message: 'Bad id.' }] }),
    'a null list': faults.reply({ data: { _entities: null }, errors: [{ message: 'Bad id.', path: ['_entities'] }] }),
    'status 500': faults.reply('<html>', 500),
    'status 401': faults.edit(() => {}, 401),
    'broken JSON': faults.reply('{"data":{"_entities":[{"label":'),
    'too many entities': faults.edit(({ data }) => void data._entities.push(null)),
  };
  for (const [name, failure] of Object.entries(failures)) {
    await t.test(`after ${name}, each asks for itself`, async () => {
      const { responses, requests } = await whileBusy([ask('a'), ask('b')], failure);
      assert.deepEqual(responses.map(({ json }) => json), [{ data: { product: { label: 'label a' } } }, { data: { product: { label: 'label b' } } }]);
      assert.deepEqual(requests.map((request) => idsOf(request).join()).sort(), ['a', 'a,b', 'b']);
    });
  }

  await t.test('entities in another order go to their own clients, and a null is not taken by its place', async () => {
    const { responses, requests } = await whileBusy([ask('gone'), ask('a'), ask('b')], faults.edit(({ data }) => void data._entities.reverse()));
    assert.deepEqual(labelsOf(responses), [null, 'label a', 'label b']);
    assert.deepEqual(requests.map(idsOf), [['gone', 'a', 'b'], ['gone']]);
  });

  await t.test('a cookie serves one client', async () => {
    const { responses, requests } = await whileBusy([ask('a'), ask('b')], faults.edit(() => {}, 200, { 'set-cookie': 'sid=1' }));
    assert.deepEqual(responses.map(({ headers }) => Boolean(headers['set-cookie'])), [true, false]);
    assert.deepEqual(requests.map(idsOf), [['a', 'b'], ['b']]);
  });

  await t.test('other headers keep fetches apart', async () => {
    const { responses, requests } = await whileBusy([ask('a', as('ada')), ask('b', as('bob')), ask('c', as('ada'))]);
    assert.deepEqual(labelsOf(responses), ['label a', 'label b', 'label c']);
    assert.deepEqual(requests.map((request) => [request.headers.cookie, ...idsOf(request)]), [['user=ada', 'a', 'c'], ['user=bob', 'b']]);
  });

  await t.test('fetches below mutations are not merged', async () => {
    stock.reset();
    const release = stock.hold();
    const answers = times(4, (id) => router.data(`mutation { touch(id: "${id}") { label } }`));
    await waitFor('router_subgraph_queued_requests', 3);
    release();
    await answers;
    assert.deepEqual(stock.requests.map((request) => idsOf(request).length), [1, 1, 1, 1]);
  });

  await t.test('the client whose headers were sent may leave', async () => {
    const connection = await router.connect();
    const leaver = () => connection.write(postRequest({ query: LABEL, variables: { id: 'a' } }));
    const { responses, requests } = await whileBusy([leaver, ask('b')], async (exchange) => {
      connection.reset();
      await waitFor('http_server_active_requests', 1);
      exchange.send(await exchange.execute());
    });
    assert.deepEqual(labelsOf(responses.slice(1)), ['label b']);
    assert.equal(requests.length, 1);
  });
});

test('with public types', async (t) => {
  const { router, ask, whileBusy } = await startStore(t, ONE_PLACE, PUBLIC);

  await t.test('callers share a request, but not its headers', async () => {
    const reply = faults.edit(() => {}, 200, { 'x-user': 'ada', 'set-cookie': 'sid=ada' });
    const { responses, requests } = await whileBusy([ask('a', as('ada')), ask('b', as('bob'))], reply);
    assert.deepEqual(labelsOf(responses), ['label a', 'label b']);
    assert.deepEqual(responses.map(({ headers }) => [headers['x-user'], Boolean(headers['set-cookie'])]), [['ada', true], [undefined, false]]);
    assert.equal(requests.length, 1);
  });

  await t.test('nor its errors', async () => {
    const denial = faults.edit(({ data }) => ({ data: { _entities: [data._entities[0], null] }, errors: [{ message: 'Ada may not.', path: ['_entities', 1] }] }));
    const { responses, requests } = await whileBusy([ask('a', as('ada')), ask('b', as('bob'))], denial);
    assert.deepEqual(responses.map(({ json }) => json.errors), [undefined, undefined]);
    assert.deepEqual([requests[1].headers.cookie, ...labelsOf(responses)], ['user=bob', 'label a', 'label b']);
  });

  await t.test('nor an answer that varies on what they differ in', async () => {
    const speaks = (language) => ({ 'x-language': language });
    const reply = faults.edit(() => {}, 200, { vary: 'X-Language' });
    const { requests } = await whileBusy([ask('a', speaks('de')), ask('b', { ...speaks('de'), ...as('bob') }), ask('c', speaks('fr'))], reply);
    assert.deepEqual(requests.map(idsOf), [['a', 'b', 'c'], ['c']]);
  });

  await t.test('a private field keeps them apart', async () => {
    const viewer = (name) => () => router.post({ query: '{ product(id: "a") { label viewer } }' }, as(name));
    const { responses } = await whileBusy([viewer('ada'), viewer('bob'), viewer('eve')]);
    assert.deepEqual(responses.map(({ json }) => json.data.product.viewer), ['user=ada', 'user=bob', 'user=eve']);
  });
});

test('a merged request keeps to max_entities_per_request and batch_entity_fetches', async (t) => {
  const { router, ask, whileBusy } = await startStore(t, { ...ONE_PLACE, max_entities_per_request: 2, batch_entity_fetches: false });
  const { requests } = await whileBusy([ask('a'), () => router.post({ query: '{ product(id: "d") { count } }' }), ask('b'), ask('c')]);
  assert.deepEqual(requests.map(idsOf), [['a', 'b'], ['d'], ['c']]);
});

test('fetches that take different routes are not merged', async (t) => {
  const canary = await startSubgraph(t, STOCK);
  const routes = [{ when: { exists: { request_header: 'canary' } }, url: canary.url }];
  const { stock, ask, waitFor } = await startStore(t, { ...ONE_PLACE, routes });
  const releases = [stock.hold(), canary.hold()];
  const answers = Promise.all([...'abc'].flatMap((id) => [ask(id)(), ask(`canary ${id}`, { canary: '1' })()]));
  await Promise.all([stock.waitForRequests(1), canary.waitForRequests(1)]);
  await waitFor('router_merge_waiting_fetches', 4);
  for (const release of releases) release();
  await answers;
  assert.deepEqual([stock, canary].map(({ requests }) => requests.flatMap(idsOf).sort()), [['a', 'b', 'c'], ['canary a', 'canary b', 'canary c']]);
});

test('the cache keeps the tags of merged entities apart', async (t) => {
  const response_cache = { enabled: true, subgraph: { subgraphs: { stock: { rules: { Product: { ttl: '1h', scope: 'public' } } } } } };
  const { router, stock, ask, whileBusy } = await startStore(t, ONE_PLACE, { response_cache });
  const tagged = faults.edit((result) => ({ ...result, extensions: { apolloEntityCacheTags: [['first'], ['second']] } }));
  assert.equal((await whileBusy([ask('a', as('ada')), ask('b', as('bob'))], tagged)).requests.length, 1);
  stock.reset();
  const invalidation = [{ kind: 'cache_tag', subgraphs: ['stock'], cache_tag: 'second' }];
  stock.behaveOnce(faults.edit((result) => ({ ...result, extensions: { invalidation } })));
  await router.data('{ ping }');
  assert.deepEqual(labelsOf([await ask('a')(), await ask('b')()]), ['label a', 'label b']);
  assert.deepEqual(stock.requests.slice(1).map(idsOf), [['b']]);
});

test("one client's entity that hangs does not time the others out", async (t) => {
  const { stock, ask, count } = await startStore(t, { merge_entity_fetches: true, max_connections: 3, timeout: '4s' });
  for (let round = 0; round < 4; round++) await ask('usual')();
  // Three requests take the places, so that the next two are merged.
  const release = stock.hold();
  const first = times(3, (id) => ask(String(id))());
  await stock.waitForRequests(7);
  const answers = Promise.all([ask('a')(), ask('slow')()]);
  await eventually('two to wait', async () => (await count('router_merge_waiting_fetches')) === 2 || (await count('router_merge_fetches_total')) === 2);
  stock.behave(async ({ request, execute, send }) => idsOf(request).includes('slow') || send(await execute()));
  release();
  await first;
  const [good, slow] = await answers;
  assert.deepEqual([...labelsOf([good]), slow.json.errors[0].extensions.code], ['label a', 'GATEWAY_TIMEOUT']);
});

test('without max_connections', async (t) => {
  const CLIENTS = 24;
  const crowd = (ask, rounds) => times(CLIENTS, async (client) => {
    for (let round = 0; round < rounds; round++) assert.deepEqual(labelsOf([await ask(`${client}-${round}`)()]), [`label ${client}-${round}`]);
  });

  await t.test('a subgraph whose answers slow down as more are sent is busy', async (inner) => {
    const { stock, ask, count } = await startStore(inner, { merge_entity_fetches: true });
    let worker = Promise.resolve();
    stock.behave(({ execute, send }) => (worker = worker.then(() => sleep(15)).then(async () => send(await execute()))));
    await eventually('merging', () => crowd(ask, 2).then(() => count('router_merge_fetches_total')));
  });

  await t.test('one that is only slow is sent everything at once', async (inner) => {
    const { stock, ask } = await startStore(inner, { merge_entity_fetches: true });
    for (let round = 1; round <= 2; round++) {
      const release = stock.hold();
      const answers = crowd(ask, 1);
      await stock.waitForRequests(round * CLIENTS);
      await sleep(500);
      release();
      await answers;
    }
  });
});
