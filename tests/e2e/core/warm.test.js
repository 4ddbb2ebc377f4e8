// What a warm request must not do, and how connections are spread. Only the release build recycles its memory.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { ROOT, eventually, httpRequest, postRequest, startShop, tempFile } from '../lib/index.js';
import { byHash, withHash } from '../lib/persisted.js';
import { CONFIG as USAGE } from '../usage/desk.js';

const WORKERS = 3;
const RUN_LENGTH = 60;
const MAX_RUNS = 10;

const JOIN = 'query Join($id: ID!) { user(id: $id) { name reviews { body author { name } } } }';
const REQUESTS = {
  'a query over three hops': (i) => postRequest({ query: JOIN, variables: { id: String(1 + (i % 2)) } }),
  'a mutation': (i) => postRequest({ query: 'mutation($name: String!) { rename(id: 1, name: $name) { name } }', variables: { name: `Zoë ${i}` } }),
  'a persisted query': (i) => postRequest((i === 0 ? withHash : byHash)(JOIN, { variables: { id: '1' } })),
  'a GET': () => httpRequest('GET', `/graphql?query=${encodeURIComponent('{ me { name } }')}`, { 'content-type': 'application/json' }),
};

/** How many sockets each event loop of the process watches, by the loop's own descriptor. */
function watchedByLoop(pid) {
  const targetOf = (fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return ''; // closed meanwhile
    }
  };
  const watched = (loop) => [...readFileSync(`/proc/${pid}/fdinfo/${loop}`, 'utf8').matchAll(/^tfd:\s*(\d+)/gm)].map(([, fd]) => fd);
  const loops = readdirSync(`/proc/${pid}/fd`).filter((fd) => targetOf(fd).includes('eventpoll'));
  return new Map(loops.map((loop) => [loop, watched(loop).filter((fd) => targetOf(fd).startsWith('socket:')).length]));
}

async function startCounted(t, config) {
  const file = tempFile('counts', Buffer.alloc(16));
  const env = { LD_PRELOAD: join(ROOT, 'build/release/call_counter.so'), CALL_COUNTS: file };
  const { router } = await startShop(t, { env, config, workers: WORKERS });
  const counts = () => {
    const bytes = readFileSync(file);
    return { allocations: Number(bytes.readBigUInt64LE(0)), locks: Number(bytes.readBigUInt64LE(8)) };
  };
  async function callsDuring(action) {
    const before = counts();
    await action();
    const after = counts();
    return { allocations: after.allocations - before.allocations, locks: after.locks - before.locks };
  }
  return { router, callsDuring };
}

async function testWarmRequests(t, { router, callsDuring }) {
  for (const [name, request] of Object.entries(REQUESTS)) {
    await t.test(`${name} allocates nothing and takes no lock, once warm`, async () => {
      const connection = await router.connect();
      async function run() {
        for (let i = 0; i < RUN_LENGTH; i++) {
          const { status, json } = await connection.exchange(request(i));
          assert.deepEqual([status, Object.keys(json)], [200, ['data']]);
        }
      }
      // The first run warms up. So does one after a stall of the machine, since unused memory is given back.
      let calls;
      for (let i = 0; i < MAX_RUNS && calls?.allocations !== 0; i++) calls = await callsDuring(run);
      assert.deepEqual(calls, { allocations: 0, locks: 0 });
    });
  }
}

test('with default settings', async (t) => {
  const { router, callsDuring } = await startCounted(t);

  await t.test('connections spread evenly, also after uneven closing', async () => {
    async function open() {
      const connection = await router.connect();
      await connection.exchange(postRequest({ query: '{ __typename }' }));
      return connection;
    }
    const idle = watchedByLoop(router.child.pid);
    const loads = () => [...watchedByLoop(router.child.pid)].map(([fd, count]) => count - (idle.get(fd) ?? 0)).filter((load) => load > 0);

    const connections = [];
    for (let i = 0; i < 4 * WORKERS; i++) connections.push(await open());
    assert.deepEqual(loads(), [4, 4, 4]);

    connections.filter((_, i) => i % WORKERS === 0).forEach((connection) => connection.close());
    await eventually('one loop to be empty', () => loads().length === WORKERS - 1);
    await Promise.all([open(), open(), open(), open()]);
    assert.deepEqual(loads(), [4, 4, 4]);
  });

  await testWarmRequests(t, { router, callsDuring });

  await t.test('the counter does see allocations and locks', async () => {
    assert.ok((await callsDuring(() => router.connect().then((each) => each.exchange(REQUESTS['a GET']())))).allocations > 0);
    assert.ok((await callsDuring(() => router.stop())).locks > 0);
  });
});

test('with usage and metrics', async (t) => testWarmRequests(t, await startCounted(t, USAGE)));
