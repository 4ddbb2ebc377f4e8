// Redis as the cache's second level, and as the carrier of invalidations.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, freePort, runRouter, sleep, startRedis, startRouter, tempFile } from '../lib/index.js';
import { reconfigure } from '../limits/tools.js';
import { metric } from '../process/versions.js';
import { answer, cacheConfig, delayed, PUBLIC, startCatalog } from './catalog.js';
import { awaitCutOff, awaitHeard, invalidate, SIDECAR, startLink } from './sidecars.js';

const RULES = { Product: PUBLIC, 'Query.product': PUBLIC, 'Query.whoami': { ttl: '5m' }, 'Query.settings': { ...PUBLIC, ttl: '1s' } };
const PATIENT = { fetch_timeout: '30s', invalidate_timeout: '30s', namespace: 'shop', password: 's3cret' };

const settings = (link, { redis, cache, ...more } = {}) => ({
  rules: RULES,
  all: { ...SIDECAR.all, stale_if_error: '1m', redis: { urls: [link.url], ...PATIENT, ...redis } },
  cache: { ...SIDECAR.cache, ...cache },
  ...SIDECAR.more,
  ...more,
});

test('two sidecars', async (t) => {
  const redis = await startRedis(t, { password: 's3cret' });
  const [linkA, linkB] = await Promise.all([startLink(t, redis), startLink(t, redis)]);
  const { router: a, products, db, supergraph } = await startCatalog(t, settings(linkA));
  const startSidecar = (link, more) => startRouter(t, { supergraph, config: cacheConfig(settings(link, more)) });
  const b = await startSidecar(linkB);
  const awaitInTouch = () => Promise.all([a, b].map((router) => awaitCutOff(router, 0)));

  let serial = 0;
  const addProduct = () => String(db.products.push({ id: String(100 + ++serial), name: 'old' }) && 100 + serial);
  const nameAt = async (router, id) => (await router.data(`{ product(id: ${id}) { name } }`)).product.name;
  const rename = (router, id, name) => router.data(`mutation { rename(id: ${id}, name: "${name}") { name } }`);
  const fetches = async (work) => {
    const before = products.requests.length;
    await work();
    return products.requests.length - before;
  };
  const sets = () => Number(/cmdstat_set:calls=(\d+)/.exec(redis.call('INFO', 'commandstats').join())?.[1] ?? 0);
  const stored = async (work) => {
    const before = sets();
    await work();
    await eventually('an entry in Redis', () => sets() > before);
  };
  const shareProduct = async () => {
    const id = addProduct();
    await awaitInTouch();
    await stored(() => nameAt(a, id));
    return id;
  };

  await t.test('one serves what the other has fetched, with the time that is left', async () => {
    const id = await shareProduct();
    assert.equal(await fetches(() => nameAt(b, id)), 0);
    assert.equal(await metric(b, 'router_response_cache_redis_reads_total{subgraph_name="products",result="hit"}'), 1);
    const { headers } = await b.post({ query: `{ product(id: ${id}) { name } }` });
    assert.match(headers['cache-control'], /^max-age=(2[4-9]\d|300),public$/);
    const [entry, ...others] = redis.call('KEYS', '*').filter((key) => key !== 'shop:cache:invalidations');
    assert.deepEqual(others, []);
    assert.match(entry, /^shop:cache:[0-9a-f]{64}$/);
    assert(Math.abs(redis.call('TTL', entry)[0] - 330) <= 30);
  });

  await t.test('a value that is no entry is a miss', async () => {
    for (const value of ['short', '~'.repeat(200)]) {
      const before = redis.call('KEYS', '*');
      const id = await shareProduct();
      redis.call('SET', redis.call('KEYS', '*').find((key) => !before.includes(key)), value);
      assert.equal(await fetches(async () => assert.equal(await nameAt(b, id), 'old')), 1);
    }
  });

  await t.test('a private entry serves only its caller there', async () => {
    const whoami = async (router, cookie) => (await router.data('{ whoami }', {}, { cookie })).whoami;
    await stored(() => whoami(a, 'ada'));
    assert.equal(await fetches(() => whoami(b, 'ada')), 0);
    assert.equal(await whoami(b, 'bob'), 'bob');
  });

  await t.test('concurrent misses still make one fetch', async () => {
    const id = addProduct();
    products.behaveOnce(async (exchange) => answer()(await sleep(50, exchange)));
    assert.equal(await fetches(() => Promise.all(Array.from({ length: 8 }, () => nameAt(b, id)))), 1);
  });

  await t.test('an expired entry in Redis does not displace the answer that renews it', async () => {
    const query = '{ settings { theme } }';
    const reads = () => Number(/cmdstat_get:calls=(\d+)/.exec(redis.call('INFO', 'commandstats').join())[1]);
    await stored(() => b.data(query));
    await sleep(1000);
    const slow = delayed();
    products.behaveOnce(slow.behaviour);
    assert.equal(await fetches(async () => {
      const first = b.data(query);
      await slow.arrived;
      const before = reads();
      const second = b.data(query);
      await eventually('its read', () => reads() > before);
      await sleep(20);
      slow.release();
      await Promise.all([first, second]);
    }), 1);
  });

  await t.test('writes and invalidations reach the other, and routers that start later', async () => {
    const [written, invalidated, untouched] = [await shareProduct(), await shareProduct(), await shareProduct()];
    for (const id of [written, invalidated]) await nameAt(b, id);
    await rename(a, written, 'new');
    db.products.find(({ id }) => id === invalidated).name = 'new';
    await invalidate(a, [{ kind: 'entity', subgraph: 'products', type: 'Product', key: { id: invalidated } }]);
    await awaitHeard(a, linkB);
    const later = await startSidecar(redis);
    await awaitCutOff(later, 0);
    for (const router of [later, b]) {
      assert.deepEqual([await nameAt(router, written), await nameAt(router, invalidated)], ['new', 'new']);
      assert.equal(await fetches(() => nameAt(router, untouched)), 0);
    }
    await later.stop();
  });

  await t.test('what a fetch under way stores in Redis after a write is not served', async () => {
    const id = addProduct();
    const slow = delayed();
    products.behaveOnce(slow.behaviour);
    const reading = nameAt(b, id);
    await slow.arrived;
    linkA.withholds = (bytes) => bytes.includes('EVAL');
    await rename(a, id, 'new');
    await stored(async () => (slow.release(), assert.equal(await reading, 'old')));
    const withheld = await a.data(`{ product(id: ${id}) { name } }`, {}, { 'cache-control': 'no-store' });
    assert.equal(withheld.product.name, 'new');
    linkA.mend();
    await awaitHeard(a, linkB);
    assert.equal(await nameAt(b, id), 'new');
  });

  await t.test('a full Redis still carries invalidations', async () => {
    const id = await shareProduct();
    await nameAt(b, id);
    redis.call('CONFIG', 'SET', 'maxmemory', 1);
    await rename(a, id, 'new');
    await awaitHeard(a, linkB);
    redis.call('CONFIG', 'SET', 'maxmemory', 0);
    assert.equal(await nameAt(b, id), 'new');
  });

  await t.test('a reload keeps entries, and a miss does not wait long for a slow Redis', async () => {
    const id = await shareProduct();
    await nameAt(b, id);
    await reconfigure(b, cacheConfig(settings(linkB, { cache: { ttl_without_redis: '1h' } })));
    assert.equal(await fetches(() => nameAt(b, id)), 0);
    await reconfigure(b, cacheConfig(settings(linkB, { redis: { fetch_timeout: '20ms', insert_timeout: '1m' } })));
    linkB.withholds = (bytes) => bytes.includes('GET');
    const failed = () => metric(b, 'router_response_cache_redis_reads_total{subgraph_name="products",result="failed"}');
    const before = await failed();
    assert.equal(await nameAt(b, addProduct()), 'old');
    assert.equal(await failed(), before + 1);
    linkB.mend();
  });

  await t.test('cut off, a router drops what it has, keeps little, and sends its writes later', async () => {
    await reconfigure(b, cacheConfig(settings(linkB, { cache: { ttl_without_redis: '1h' } })));
    const [theirs, own] = [await shareProduct(), await shareProduct()];
    await nameAt(b, theirs);
    linkB.cut();
    await awaitCutOff(b);
    await rename(a, theirs, 'new');
    assert.equal(await nameAt(b, theirs), 'new');
    assert.equal(await fetches(() => nameAt(b, theirs)), 0);
    await reconfigure(b, cacheConfig(settings(linkB, { cache: { ttl_without_redis: '50ms' } })));
    await rename(a, theirs, 'newer');
    await sleep(51);
    assert.equal(await nameAt(b, theirs), 'newer');

    await rename(b, own, 'new');
    assert.equal(await nameAt(a, own), 'old');
    linkB.mend();
    await awaitHeard(b, linkA);
    assert.deepEqual([await nameAt(a, own), await nameAt(b, own)], ['new', 'new']);
  });

  await t.test('a Redis that goes back to a snapshot brings no old entry back', async () => {
    const id = await shareProduct();
    redis.call('SAVE');
    await rename(a, id, 'new');
    await awaitHeard(a, linkB);
    await redis.stop();
    await redis.start();
    await awaitHeard(a, linkB);
    await awaitInTouch();
    await awaitHeard(b, linkA);
    const later = await startSidecar(redis);
    assert.equal(await nameAt(later, id), 'new');
    await later.stop();
  });

  await t.test('a long stream, even of something else, is read to its end', async () => {
    const id = addProduct();
    await nameAt(b, id);
    redis.call('EVAL', "for i = 1, 2500 do redis.call('XADD', KEYS[1], '*', 'what', 'ever') end", 1, 'shop:cache:invalidations');
    await rename(a, id, 'new');
    await awaitHeard(a, linkB);
    assert.equal(await nameAt(b, id), 'new');
    linkB.cut();
    await awaitCutOff(b);
    linkB.mend();
    await awaitInTouch();
  });

  await t.test('a mutation that timed out keeps its type out of the other\'s cache', async () => {
    await awaitInTouch();
    const id = addProduct();
    products.behaveOnce(({ send }) => send('', 504));
    await a.query(`mutation { rename(id: ${id}, name: "late") { name } }`);
    await awaitHeard(a, linkB);
    assert.equal(await nameAt(b, id), 'old');
    db.products.at(-1).name = 'late';
    assert.equal(await nameAt(b, id), 'late');
  });
});

test('Apollo Router\'s settings, a Redis for each subgraph, and the shared one', async (t) => {
  const [first, second, gone] = await Promise.all([startRedis(t, { password: 's3cret' }), startRedis(t), freePort(t)]);
  const all = { redis: { urls: [first.url], password: 's3cret', timeout: '30s', invalidate_timeout: '30s', ttl: '90s', pool_size: 5, required_to_start: true } };
  const apollo = { enabled: true, subgraph: { all, subgraphs: { stock: { redis: { urls: [second.url], namespace: 'stock' } } } } };
  const { router, products, stock, supergraph } = await startCatalog(t, {}, { config: { preview_entity_cache: apollo, ...SIDECAR.more } });
  for (const subgraph of [products, stock]) subgraph.behave(answer({ 'cache-control': 'public' }));
  await awaitCutOff(router, 0);
  const { headers } = await router.post({ query: '{ product(id: 1) { count } }' });
  assert.match(headers['cache-control'], /^max-age=([3-8]\d|90),public$/);
  await eventually('an entry in each', () => first.call('KEYS', 'cache:*').length === 2 && second.call('KEYS', 'stock:cache:*').length === 1);

  await reconfigure(router, cacheConfig({ rules: RULES, redis: { url: second.url, namespace: 'shared' }, ...SIDECAR.more }));
  let id = 0;
  await eventually('an entry in the shared one', async () => (await router.data(`{ product(id: ${++id}) { name } }`), second.call('KEYS', 'shared:cache:*').length > 1));

  const configWith = (redis) => tempFile('router.yaml', JSON.stringify(cacheConfig({ all: { redis } })));
  const unusable = await runRouter(['config', 'validate', configWith({ urls: ['memcached://127.0.0.1'] })]);
  assert.match(unusable.stderr, /nothing is cached.*subgraph\.all\.redis cannot be used\. The URL must start with redis:/);

  const config = configWith({ urls: [`redis://127.0.0.1:${gone}`], required_to_start: true });
  const { status, stdout, stderr } = await runRouter(['--supergraph', tempFile('s.graphql', supergraph), '--config', config, '--listen', '127.0.0.1:0']);
  assert.equal(status, 1);
  assert.match(stdout + stderr, /is not available, and required_to_start is set/);
});
