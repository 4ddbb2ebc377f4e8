import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import test from 'node:test';
import { ME, assertBadConfigs, metered, reconfigure, tally, verdictOf } from './tools.js';
import { defer, eventually, holdPort, runRouter, startRedis, startRouter, startShop, tempFile } from '../lib/index.js';
import { scrape } from '../telemetry/metrics.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';

const RATE = 'REQUEST_RATE_LIMITED';
const PASSWORD = 's3cret@:/';
const hourly = (capacity, more) => ({ capacity, interval: '1h', ...more });
const byKey = (capacity) => ({ router: { client_rate_limit: hourly(capacity, { header: 'x-api-key' }) } });

test('two routers, of two workers each, share limits through Redis', async (t) => {
  const [redis, { router: first, subgraphs, supergraph }] = await Promise.all([
    startRedis(t, { password: PASSWORD }),
    startShop(t, { config: metered({}) }),
  ]);
  const second = await startRouter(t, { supergraph, config: metered({}) });
  const routers = [first, second];
  const url = `redis://:${encodeURIComponent(PASSWORD)}@localhost:${redis.port}`;
  const as = (key, router = first) => router.post(ME, { 'x-api-key': key });
  const commands = async (result) => (await scrape(first)).get('router_redis_commands_total', { result });
  let from;
  const configure = (settings, traffic, targets = routers) => Promise.all(targets.map(async (router) => {
    await reconfigure(router, metered({}));
    if (router === first) from = first.log.length;
    await reconfigure(router, metered({ redis: { url, timeout: '50s', ...settings }, traffic_shaping: traffic }));
  }));
  let probes = 0;
  /** Until a request of a new client is counted there. */
  const awaitUse = (server, namespace) => eventually('Redis to be used', async () => {
    assert.equal(verdictOf(await as(`probe ${probes++}`)), 'ok');
    return server.call('KEYS', `${namespace}:*`).length > 0;
  });
  const awaitOutage = async (reason) => {
    assert.deepEqual(await tally(3, () => as('x')), { ok: 2, [RATE]: 1 });
    await first.waitForLog(new RegExp(`Redis is not available.*${reason}`), from);
  };

  await t.test("the router's limit and a subgraph's", async () => {
    await configure({ namespace: 'shop' }, { router: { global_rate_limit: hourly(9) }, all: { global_rate_limit: hourly(4) } });
    const responses = await Promise.all(Array.from({ length: 20 }, (_, i) => routers[i % 2].post(ME)));
    const count = (status, verdict) => responses.filter((response) => response.status === status && verdictOf(response) === verdict).length;
    assert.deepEqual([count(200, 'ok'), count(200, RATE), count(503, RATE)], [4, 5, 11]);
    assert.equal(subgraphs.accounts.requests.length, 4);
    assert(responses.every((response) => verdictOf(response) === 'ok' || response.headers['retry-after'] > 3000));
    assert.deepEqual(redis.call('KEYS', '*').sort(), ['shop:rate:router', 'shop:rate:subgraph:accounts']);
    assert(redis.call('TTL', 'shop:rate:router')[0] > 3000);
  });

  await t.test("a client's, whose name Redis is not told, and whose refusals cost the others nothing", async () => {
    await configure({ url: `${url}/3` }, { router: { ...byKey(3).router, global_rate_limit: hourly(100) } });
    assert.deepEqual(await tally(10, (i) => as('token-a', routers[i % 2])), { ok: 3, [RATE]: 7 });
    assert.equal(verdictOf(await as('token-b', second)), 'ok');
    assert.match(redis.call('-n', 3, 'KEYS', '*').sort().join(), /^(rate:client:[0-9a-f]{32},){2}rate:router$/);
    await eventually('refunds', () => redis.call('-n', 3, 'GET', 'rate:router')[0] === '4');
  });

  await t.test('while Redis hangs, workers go on, and a client may leave', async () => {
    await configure({ namespace: 'hang' }, byKey(5), [first]);
    redis.freeze();
    const waiting = [as('a'), as('a'), as('a')];
    const leaving = await first.connect();
    leaving.socket.write(`GET /graphql?query={me{id}} HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n\r\n`);
    await eventually('four requests to wait', async () => (await scrape(first)).get('http_server_active_requests') === 4);
    assert.deepEqual(await tally(4, () => first.get('/health')), { ok: 4 });
    leaving.socket.resetAndDestroy();
    await eventually('one to leave', async () => (await scrape(first)).get('http_server_active_requests') === 3);
    redis.thaw();
    assert.deepEqual((await Promise.all(waiting)).map(verdictOf), ['ok', 'ok', 'ok']);
  });

  await t.test('past the time-out each router counts for itself, and stops asking', async () => {
    await configure({ namespace: 'slow', timeout: '200ms' }, byKey(2), [first]);
    redis.freeze();
    await awaitOutage('time-out');
    const notSent = await commands('not_sent');
    await eventually('commands to be turned away', async () => verdictOf(await as(`probe ${probes++}`)) === 'ok' && await commands('not_sent') > notSent);
    redis.thaw();
    await awaitUse(redis, 'slow');
  });

  await t.test('when Redis dies, a router goes on from the shared count, and later reconnects', async () => {
    await configure({ namespace: 'down' }, byKey(5));
    assert.deepEqual([await tally(3, () => as('a', second)), await tally(1, () => as('a'))], [{ ok: 3 }, { ok: 1 }]);
    await redis.stop();
    assert.deepEqual(await tally(4, () => as('a')), { ok: 1, [RATE]: 3 });
    await redis.start();
    await awaitUse(redis, 'down');
  });

  await t.test('a wrong password is reported before any request, and no password is logged', async () => {
    await configure({ password: 's3cret?' }, byKey(2), [first]);
    await first.waitForLog(/WRONGPASS/, from);
    await awaitOutage('WRONGPASS');
    assert.doesNotMatch(first.log, /s3cret/);
  });

  await t.test('a user, over a unix socket; a command that is refused leaves the limit in force', async () => {
    redis.call('ACL', 'SETUSER', 'gateway', 'on', '>pw', '~user:*', '+eval', '+get', '+incr', '+decr', '+pttl', '+pexpire');
    await configure({ url: `unix://${redis.socket}`, username: 'gateway', password: 'pw', namespace: 'user' }, byKey(2), [first]);
    await awaitUse(redis, 'user');
    redis.call('ACL', 'SETUSER', 'gateway', '-eval');
    assert.deepEqual(await tally(3, () => as('x')), { ok: 2, [RATE]: 1 });
    assert.equal(await commands('error'), 2);
    const metrics = await scrape(first);
    assert.equal(metrics.get('apollo_router_cache_redis_errors_total', { error_type: 'unknown' }), 2);
    assert.ok(metrics.get('apollo_router_cache_redis_commands_executed_total') > 2 && metrics.get('apollo_router_cache_redis_clients') > 0);
  });

  await t.test('a server that is not Redis', async () => {
    const server = createServer((socket) => socket.on('error', () => {}).resume().end('$99999999999\r\n'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    defer(t, () => server.close());
    await configure({ url: `redis://127.0.0.1:${server.address().port}` }, byKey(2), [first]);
    await awaitOutage('not one that Redis would give');
  });

  await t.test('TLS, with certificates on both sides', async () => {
    const authority = createAuthority('redis');
    const { key, cert } = createCertificate(authority, 'IP:127.0.0.1');
    const secure = await startRedis(t, { tls: { certFile: tempFile('cert', cert), keyFile: tempFile('key', key), caFile: authority.certFile } });
    const identity = { client_authentication: { certificate_chain: cert, key } };
    const tls = { certificate_authorities: authority.cert, ...identity };
    await configure({ url: secure.url, tls: identity }, byKey(2), [first]);
    await awaitOutage('certificate is not accepted');
    await configure({ url: `rediss://localhost:${secure.port}`, tls }, byKey(2), [first]);
    await awaitOutage('hostname mismatch');
    await configure({ url: secure.url, tls }, byKey(3));
    assert.deepEqual(await tally(8, (i) => as('a', routers[i % 2])), { ok: 3, [RATE]: 5 });
  });

  await t.test('required_to_start', async () => {
    await startRouter(t, { supergraph, config: { redis: { url, required_to_start: true } } });
    const { port } = await holdPort(t);
    const config = { apq: { router: { cache: { redis: { urls: [`redis://127.0.0.1:${port}`], required_to_start: true } } } } };
    const { status, stdout, stderr } = await runRouter(['-s', first.files.supergraph, '-c', tempFile('router.yaml', JSON.stringify(config)), '--listen', '127.0.0.1:0']);
    assert.equal(status, 1);
    assert.match(stdout + stderr, /is not available, and required_to_start/);
  });
});

test('settings that cannot work are refused', () => assertBadConfigs([
  [{ redis: { url: 'redis-ring://:s3cret@127.0.0.1' } }, /must start with redis:/],
  [{ redis: { url: 'redis-cluster://:s3cret@127.0.0.1/1' } }, /only the database 0/],
  [{ redis: { url: 'redis-cluster://:s3cret@127.0.0.1?node=127.0.0.1:x' } }, /URL is not valid/],
  [{ redis: { url: 'redis-sentinel://:s3cret@127.0.0.1' } }, /needs the name.*sentinelServiceName/],
  [{ redis: { url: 'redis-sentinel://127.0.0.1?sentinelServiceName=a&sentinelpassword=s3cret' } }, /for sentinels sentinelServiceName/],
  [{ redis: { url: 'redis://127.0.0.1?node=127.0.0.1:1' } }, /for a cluster or sentinels/],
  [{ redis: { url: 'redis://:s3cret@127.0.0.1/cache' } }, /database's number/],
  [{ redis: { url: 'redis://127.0.0.1', tls: { certificate_authorities: createAuthority('redis').cert } } }, /rediss:/],
]));
