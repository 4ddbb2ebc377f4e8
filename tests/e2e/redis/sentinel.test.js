// Failover among real servers: by sentinels, and between the addresses of one name.
import assert from 'node:assert/strict';
import test from 'node:test';
import { PASSWORD, createTls, startPair } from './tools.js';
import { assertCacheIsShared } from '../cache/sidecars.js';
import { eventually, freePort, runRouter, startRedis, startRouter, tempFile } from '../lib/index.js';
import { needing } from '../shipping/tools.js';

const keyCount = (server) => Number(server.call('-n', 2, 'DBSIZE')[0]);

async function withSentinels(t) {
  const tls = createTls();
  const secure = { tls: tls.server, args: ['--tls-replication', 'yes'] };
  const data = { ...secure, password: PASSWORD, args: [...secure.args, '--masterauth', PASSWORD, '--repl-diskless-sync-delay', '0'] };
  const [old, pair, gone] = await Promise.all([startRedis(t, data), startPair(t), freePort(t)]);
  const heir = await startRedis(t, { ...data, args: [...data.args, '--replicaof', '127.0.0.1', old.port] });
  await eventually('the replica', () => old.call('INFO', 'replication').some((line) => line.includes('state=online')));
  const watch = (quorum) => [`monitor shop 127.0.0.1 ${old.port} ${quorum}`, `auth-pass shop ${PASSWORD}`];
  const sentinel = await startRedis(t, { ...secure, password: 'w@tch&', sentinel: [...watch(1), 'down-after-milliseconds shop 60000'] });
  const query = `sentinelServiceName=shop&sentinelPassword=${encodeURIComponent('w@tch&')}`;
  const url = `rediss-sentinel://:${PASSWORD}@127.0.0.1:${gone}/2?node=127.0.0.1:${sentinel.port}&${query}`;
  const redis = { url, tls: tls.client, timeout: '20s' };

  await t.test('the first request finds the primary, past a sentinel that is down', async () => {
    await pair.configure({ redis });
    await pair.assertSharedLimits();
    await pair.awaitSharedQuery();
    assert(keyCount(old) > 0);
  });

  await t.test('so do the response cache and its channel', (t) => assertCacheIsShared(t, redis));

  await t.test('required_to_start waits for the primary, and says what is wrong', async () => {
    await (await startRouter(t, { supergraph: pair.supergraph, config: { redis: { ...redis, required_to_start: true } } })).stop();
    await Promise.all([
      ['Name=shop', 'Name=other', /knows no primary by that sentinelServiceName/],
      ['Password=w', 'Password=x', /WRONGPASS/],
      [`:${PASSWORD}@`, `:${PASSWORD}x@`, new RegExp(`:${old.port}.*WRONGPASS`)],
    ].map(async ([right, wrong, message]) => {
      const config = tempFile('router.yaml', JSON.stringify({ redis: { ...redis, url: url.replace(right, wrong), required_to_start: true } }));
      const { status, stdout, stderr } = await runRouter(['-s', pair.first.files.supergraph, '-c', config, '--listen', '127.0.0.1:0']);
      assert.equal(status, 1);
      assert.match(stdout + stderr, message);
      assert.doesNotMatch(stdout + stderr, /s3cret|tch/);
    }));
  });

  await t.test('a failover that leaves the old primary running', async () => {
    await eventually('a failover', () => sentinel.call('SENTINEL', 'failover', 'shop')[0] === 'OK');
    await pair.first.waitForLog(new RegExp(`Redis has a new primary.*:${heir.port}`));
    await eventually('the old primary to be left', () => !old.call('CLIENT', 'LIST').some((line) => line.includes(' db=2 ') && line.includes('flags=N')));
    const before = keyCount(heir);
    await pair.assertSharedLimits();
    assert.equal(keyCount(heir), before + 1);
  });

  await t.test('without sentinels, the primary stays in use', async () => {
    const from = pair.first.log.length;
    await sentinel.stop();
    await pair.first.waitForLog(new RegExp(`not available.*:${sentinel.port}`), from);
    await pair.assertSharedLimits();
  });
}

async function withDeadPrimary(t) {
  const data = { password: PASSWORD, args: ['--masterauth', PASSWORD, '--repl-diskless-sync-delay', '0'] };
  const [old, pair, gone] = await Promise.all([startRedis(t, data), startPair(t), freePort(t)]);
  const heir = await startRedis(t, { ...data, args: [...data.args, '--replicaof', '127.0.0.1', old.port] });
  await eventually('the replica', () => old.call('INFO', 'replication').some((line) => line.includes('state=online')));
  const sentinel = await startRedis(t, { sentinel: [`monitor shop 127.0.0.1 ${old.port} 1`, `auth-pass shop ${PASSWORD}`] });
  const url = (port) => `redis-sentinel://127.0.0.1:${port}/2?sentinelServiceName=shop`;
  const common = { password: PASSWORD, timeout: '20s' };
  await pair.configure({ redis: { url: url(sentinel.port), ...common }, apq: { router: { cache: { redis: { urls: [url(gone), url(sentinel.port)], ...common } } } } });
  await pair.assertSharedLimits();
  await eventually('the sentinel to know the replica', () => sentinel.call('SENTINEL', 'replicas', 'shop').join().includes('master-link-status,ok'));

  await old.stop();
  sentinel.call('SENTINEL', 'set', 'shop', 'down-after-milliseconds', 1000, 'failover-timeout', 5000);
  await pair.awaitSharedLimits();
  await pair.awaitSharedQuery();
  assert(heir.call('-n', 2, 'KEYS', 'apq:*').length > 0);
}

const OWN_MOUNTS = ['unshare', '--map-root-user', '--mount'];

async function withAddresses(t) {
  const hosts = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
  const table = tempFile('hosts', hosts.map((host) => `${host} redis.test\n`).join(''));
  const wrapper = [...OWN_MOUNTS, 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', table];
  const port = await freePort(t);
  const [pair, first] = await Promise.all([startPair(t, { wrapper, env: { RESOLV_MULTI: 'on' } }), startRedis(t, { host: hosts[1], port })]);

  await t.test('one that refuses is passed over', async () => {
    await pair.configure({ redis: { url: `redis://redis.test:${port}/2`, timeout: '20s' } });
    await pair.assertSharedLimits();
  });

  const second = await startRedis(t, { host: hosts[2], port });
  await t.test('one that has become a replica is left', async () => {
    first.call('REPLICAOF', hosts[2], port);
    await pair.awaitSharedLimits();
    assert(keyCount(second) > 0);
  });

  await t.test('one that dies is left', async () => {
    await second.stop();
    first.call('REPLICAOF', 'NO', 'ONE');
    first.call('FLUSHALL');
    await pair.awaitSharedLimits();
    assert(keyCount(first) > 0);
  });
}

// Each has its own servers, and mostly waits.
test('failover', { concurrency: true }, (t) => Promise.all([
  t.test('sentinels, with passwords and TLS', withSentinels),
  t.test("a primary that dies, watched by a sentinel that wants no password, in Apollo Router's keys too", withDeadPrimary),
  t.test("a name's addresses", needing([...OWN_MOUNTS, 'true'], 'needs user namespaces'), withAddresses),
]));
