// A real cluster of three primaries and a replica, with a password and TLS.
import assert from 'node:assert/strict';
import test from 'node:test';
import { PASSWORD, createTls, startPair } from './tools.js';
import { assertCacheIsShared } from '../cache/sidecars.js';
import { ME, verdictOf } from '../limits/tools.js';
import { eventually, freePort, runRouter, startRedis, startRouter, tempFile } from '../lib/index.js';

const RANGES = [[0, 5460], [5461, 10922], [10923, 16383]];
const idOf = (node) => node.call('CLUSTER', 'MYID')[0];
const errorCount = (nodes, code) =>
  nodes.reduce((sum, node) => sum + Number(new RegExp(`errorstat_${code}:count=(\\d+)`).exec(node.call('INFO', 'errorstats').join())?.[1] ?? 0), 0);

async function startCluster(t, tls) {
  const settings = {
    'cluster-enabled': 'yes', 'tls-cluster': 'yes', 'tls-replication': 'yes', masterauth: PASSWORD, 'repl-diskless-sync-delay': 0,
    'cluster-require-full-coverage': 'no', 'cluster-allow-replica-migration': 'no', 'cluster-announce-ip': '127.0.0.1',
  };
  const nodes = await Promise.all([0, 1, 2, 3].map(async () => {
    const bus = await freePort(t);
    const args = Object.entries({ ...settings, 'cluster-port': bus }).flatMap(([name, value]) => [`--${name}`, String(value)]);
    return Object.assign(await startRedis(t, { password: PASSWORD, tls, args }), { bus });
  }));
  nodes.forEach((node, i) => {
    node.call('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
    if (RANGES[i]) node.call('CLUSTER', 'ADDSLOTSRANGE', ...RANGES[i]);
  });
  nodes.forEach((node, i) => nodes.slice(0, i).forEach(({ port, bus }) => node.call('CLUSTER', 'MEET', '127.0.0.1', port, bus)));
  await eventually('the replica', () => nodes[3].call('CLUSTER', 'REPLICATE', idOf(nodes[0]))[0] === 'OK');
  const isWhole = (node) => /cluster_state:ok.*cluster_slots_ok:16384/.test(node.call('CLUSTER', 'INFO').join());
  await eventually('the cluster', () => nodes.every(isWhole) && nodes[3].call('INFO', 'replication').includes('master_link_status:up'));
  return nodes;
}

test('a cluster', async (t) => {
  const tls = createTls();
  const [nodes, pair, gone] = await Promise.all([startCluster(t, tls.server), startPair(t), freePort(t)]);
  const primaries = nodes.slice(0, 3);
  const redis = { url: `rediss-cluster://:${PASSWORD}@127.0.0.1:${nodes[0].port}`, tls: tls.client, timeout: '20s' };

  await t.test('each key goes straight to its node, also by a hash tag, and past a seed that is down', async () => {
    const url = `rediss-cluster://:${PASSWORD}@127.0.0.1:${gone}?node=127.0.0.1:${nodes[1].port}`;
    for (const namespace of ['{tag}', 'a{}{b}', '}{', 'plain']) {
      await pair.configure({ redis: { ...redis, url, namespace } });
      await pair.assertSharedLimits(2);
    }
    await eventually('keys on each node', async () => (await pair.assertSharedLimits(), primaries.every((node) => node.call('KEYS', 'plain:*').length > 0)));
    await pair.awaitSharedQuery();
    assert.equal(errorCount(nodes, 'MOVED'), 0);
  });

  await t.test('the response cache and its channel find their nodes too', async (t) => {
    await assertCacheIsShared(t, redis);
    assert.equal(errorCount(nodes, 'MOVED'), 0);
  });

  await t.test("several of Apollo Router's urls are a cluster, and need to fit together", async () => {
    const urls = primaries.map(({ url }) => url);
    const apq = (more) => ({ apq: { router: { cache: { redis: { urls, password: PASSWORD, tls: tls.client, timeout: '20s', namespace: 'own', ...more } } } } });
    await pair.configure(apq());
    await pair.awaitSharedQuery();
    assert(primaries.some((node) => node.call('KEYS', 'own:apq:*').length > 0));
    await (await startRouter(t, { supergraph: pair.supergraph, config: apq({ required_to_start: true }) })).stop();
    const { stderr } = await runRouter(['config', 'validate', tempFile('router.yaml', JSON.stringify(apq({ urls: [urls[0], 'redis://127.0.0.1'] })))]);
    assert.match(stderr, /is ignored\. Several URLs must have the same scheme/);
  });

  await t.test('while a slot moves, ASK and then MOVED are followed, and each request counts once', async () => {
    const key = 'moving:rate:router';
    const [slot] = nodes[0].call('CLUSTER', 'KEYSLOT', key);
    const index = RANGES.findIndex(([, last]) => slot <= last);
    const [source, target] = [nodes[index], nodes[index === 1 ? 2 : 1]];
    await pair.configure({ redis: { ...redis, namespace: 'moving' }, traffic_shaping: { router: { global_rate_limit: { capacity: 100, interval: '1h' } } } });
    const send = async () => assert.deepEqual((await Promise.all([1, 2, 3, 4].map(() => pair.first.post(ME)))).map(verdictOf), Array(4).fill('ok'));
    await send();
    assert.deepEqual([source.call('GET', key), source.call('DEL', key)], [['4'], ['1']]);

    target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', idOf(source));
    source.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', idOf(target));
    await send();
    assert.deepEqual([errorCount([source], 'ASK'), errorCount(nodes, 'MOVED')], [4, 0]);

    for (const node of [target, ...primaries]) node.call('CLUSTER', 'SETSLOT', slot, 'NODE', idOf(target));
    await send();
    assert(errorCount([source], 'MOVED') > 0);
    assert.deepEqual(target.call('GET', key), ['8']);
    assert.doesNotMatch(pair.first.log, /refused a command/);
  });

  await t.test('when the only node that the URL names dies, its replica takes over', async () => {
    await pair.configure({ redis });
    await pair.awaitSharedLimits();
    const from = pair.first.log.length;
    await nodes[0].stop();
    await eventually('the loss', async () => {
      assert.equal(verdictOf(await pair.first.post(ME, pair.fresh())), 'ok');
      return pair.first.log.slice(from).includes('Redis is not available');
    });
    nodes[3].call('CLUSTER', 'FAILOVER', 'TAKEOVER');
    const count = () => Number(nodes[3].call('DBSIZE')[0]);
    const before = count();
    await eventually('new keys on the replica', async () => (await pair.awaitSharedLimits(), count() > before));
    await pair.awaitSharedQuery();
    assert.doesNotMatch(pair.first.log, /s3cret/);
  });
});
