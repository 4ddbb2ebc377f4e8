// What clients see of a router that has more to do, or to hold, than it can.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { assertEcho, assertRefusal, echoRequest, startEcho } from '../lib/echo.js';
import { eventually, faults, httpRequest, postRequest, sleep, within } from '../lib/index.js';
import { BINARY } from '../lib/router.js';
import { openSession, post } from './http2.js';
import { Socket } from './socket.js';

const MIB = 1 << 20;
const RELEASE = { skip: /sanitize|thread/.test(BINARY) && 'a sanitizer has its own allocator' };
const CHEAP = { query: '{ __typename }' };

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
const ask = (query) => postRequest({ query });
const proc = (router, file) => readFileSync(`/proc/${router.child.pid}/${file}`, 'utf8');
const statOf = (router) => proc(router, 'stat').split(') ')[1].split(' ');
const budget = (size, more) => ({ limits: { max_memory: size, ...more } });
const blobOf = (length) => Buffer.from(JSON.stringify({ data: { blob: 'b'.repeat(length) } }));

async function connectMany(router, count) {
  const connections = [];
  while (connections.length < count) connections.push(...(await times(Math.min(250, count - connections.length), () => router.connect())));
  return connections;
}

async function assertAlive(router) {
  const probe = await router.connect();
  assert.equal((await probe.exchange(httpRequest('GET', '/health?live'))).status, 200);
  probe.close();
}

/** All that `send` writes reaches the router at once. */
async function whilePaused(router, send) {
  router.child.signal('SIGSTOP');
  try {
    await eventually('the router to stop', () => statOf(router)[0] === 'T');
    await send();
  } finally {
    router.child.signal('SIGCONT');
  }
}

/** A rate limit passes the first operations to start, which shows their order without a clock. */
async function startCounting(t, capacity) {
  const config = { batching: { enabled: true }, traffic_shaping: { router: { global_rate_limit: { capacity, interval: '1h' } } } };
  return (await startEcho(t, { config, workers: 1 })).router;
}

/** Resolves once Node has handed the session's frames to the kernel. */
const flushed = () => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));

test('2,000 clients are all served within 80 MiB', RELEASE, async (t) => {
  const { router, front, back } = await startEcho(t, { config: budget('80MiB'), workers: 1 });
  const blob = blobOf(60_000);
  // Each request holds its first answer until the router has started all that it will.
  const held = [];
  const lull = setTimeout(() => held.splice(0).forEach((send) => send({ data: { other: 'other' } })), 100);
  front.behave(({ send }) => (lull.refresh(), send(blob)));
  back.behave(({ send }) => (lull.refresh(), void held.push(send)));
  const connections = await connectMany(router, 2000);
  const request = ask('{ blob(length: 1) other }');
  await whilePaused(router, () => Promise.all(connections.map((each) => each.write(request))));
  const statuses = await Promise.all(connections.map(async (each) => (await each.readResponse()).status));
  assert.equal(statuses.filter((status) => status !== 200).length, 0);
});

test('requests that hang do not keep memory from the others', async (t) => {
  const { router, back } = await startEcho(t, { config: budget('16MiB'), workers: 1 });
  back.behave(faults.hang);
  const connections = await connectMany(router, 60);
  await Promise.all(connections.map((each) => each.write(ask('{ other }'))));
  assertEcho(await router.exchange(echoRequest()));
  assert(connections.every((each) => each.socket.bytesRead === 0));
});

test('protocols share a backlog evenly', async (t) => {
  const count = 60;
  const router = await startCounting(t, 2 * count);
  const connections = await connectMany(router, count);
  const sessions = await times(count, () => openSession(t, router));
  await Promise.all(connections.map((each) => each.exchange(postRequest(CHEAP))));
  const answers = [];
  await whilePaused(router, async () => {
    for (let i = 0; i < count; i++) {
      await connections[i].write(postRequest(CHEAP));
      answers.push(post(sessions[i], JSON.stringify(CHEAP)));
      await flushed();
    }
  });
  const served = (await Promise.all(answers)).filter(({ status }) => status === 200).length;
  assert(Math.abs(served - count / 2) <= 3, `HTTP/2 had ${served} of the first ${count} turns`);
});

test('a client with costly operations waits behind one without', async (t) => {
  // Small to send, so that all are read at once; none is cached, and none reaches a subgraph.
  const doubling = Array.from({ length: 9 }, (_, i) => `fragment F${i} on Item { a: self { ...F${i + 1} } b: self { ...F${i + 1} } }`).join(' ');
  const costly = Array.from({ length: 30 }, (_, i) => ({ query: `{ n${i}: item { ...F0 } } ${doubling} fragment F9 on Item { id }` }));
  const senders = {
    async 'HTTP/2'(context, router) {
      const session = await openSession(context, router);
      return () => costly.forEach((body) => post(session, JSON.stringify(body)).catch(() => {}));
    },
    async WebSocket(context, router) {
      const socket = await Socket.ready(context, router);
      return () => costly.forEach(({ query }, i) => socket.subscribe(String(i), query));
    },
    async 'a batch'(_, router) {
      const connection = await router.connect();
      return () => connection.write(postRequest(costly));
    },
  };
  for (const [name, prepare] of Object.entries(senders)) {
    await t.test(name, async (context) => {
      const router = await startCounting(context, 8);
      const send = await prepare(context, router);
      const other = await Socket.ready(context, router);
      await whilePaused(router, async () => {
        await send();
        await flushed();
        other.subscribe('q', CHEAP.query);
        await flushed();
      });
      assert.deepEqual((await other.next()).payload, { data: { __typename: 'Query' } });
    });
  }
});

test('a client that has closed, or half-closed', async (t) => {
  const { router, front } = await startEcho(t);
  async function hang(leave) {
    let isCancelled = false;
    const connection = await router.connect();
    const asked = new Promise((resolve) => front.behaveOnce(({ socket }) => resolve(socket.once('close', () => (isCancelled = true)))));
    await connection.write(echoRequest());
    await within('a fetch', asked);
    await leave(connection);
    // Well before the request's own time-out.
    await eventually('the fetch to be cancelled', () => isCancelled, 15_000);
  }
  const firstByte = (connection) => eventually('a byte', () => connection.socket.bytesRead > 0, 15_000);

  await t.test('cancels its query by closing', () => hang((connection) => connection.close()));
  await t.test('cancels it by closing one half after the other', () => hang(async (connection) => {
    connection.halfClose();
    await firstByte(connection);
    connection.close();
  }));
  await t.test('gets a whole answer after the first bytes', async () => {
    const release = front.hold();
    const connection = await router.connect();
    connection.socket.end(echoRequest());
    await firstByte(connection);
    release();
    assertEcho(await connection.readResponse());
  });
});

test('5,000 connections that have sent 35 bytes leave room for requests', async (t) => {
  const { router } = await startEcho(t, { config: { ...budget('16MiB', { max_connections: 6000 }), server: { http: { header_read_timeout: '1m' } } } });
  const request = Buffer.from(postRequest(CHEAP));
  const connections = await connectMany(router, 5000);
  await Promise.all(connections.map((each) => each.write(request.subarray(0, 35))));
  await assertAlive(router);
  assertEcho(await router.exchange(echoRequest()));
  for (const each of [connections[0], connections.at(-1)]) assert.equal((await each.exchange(request.subarray(35))).status, 200);
});

test('liveness holds', async (t) => {
  await t.test('with the budget spent', async (context) => {
    const { router } = await startEcho(context, { config: budget('8MiB'), workers: 1 });
    // Unfinished bodies and then heads, of each size until one is refused.
    const unfinished = (length) => Buffer.from(echoRequest('x'.repeat(length))).subarray(0, -1);
    for (const bytes of [unfinished(500_000), unfinished(30_000), unfinished(1000), 'POST /graphql']) {
      const held = [];
      while (held.every((each) => each.socket.bytesRead === 0)) {
        held.push(await router.connect());
        await held.at(-1).write(bytes);
        await assertAlive(router);
      }
    }
    assertRefusal(await router.exchange(echoRequest('x'.repeat(100_000))), 503, 'MEMORY_LIMIT_EXCEEDED', /Try again later/);
  });
  await t.test('with all connections taken', async (context) => {
    const { router } = await startEcho(context, { config: { limits: { max_connections: 2 } } });
    for (const each of await connectMany(router, 2)) assertEcho(await each.exchange(echoRequest()));
    await eventually('a probe that is quick enough', () => assertAlive(router).then(() => true, () => false), 15_000);
    assertRefusal(await router.get('/graphql?query={__typename}'), 503, 'CONNECTION_LIMIT_EXCEEDED');
  });
});

test('a request that can never fit is not told to try again', async (t) => {
  const { router } = await startEcho(t, { config: budget('8MiB', { http_max_request_bytes: '64MiB' }) });
  const rows = {
    'a body': () => router.exchange(echoRequest('x'.repeat(12e6))),
    'a body over HTTP/2': async () => post(await openSession(t, router), JSON.stringify({ ...CHEAP, variables: { x: 'x'.repeat(12e6) } })),
    'an answer': () => router.exchange(ask('{ blob(length: 12000000) }')),
    'a response': () => router.exchange(ask('{ items(count: 200) { detail(length: 100000) } }')),
    'an answer and its response together': () => router.exchange(ask('{ blob(length: 3500000) }')),
  };
  for (const [name, send] of Object.entries(rows)) {
    await t.test(name, async () => assertRefusal(await send(), 503, 'MEMORY_LIMIT_EXCEEDED', /can ever give it \(limits\.max_memory\)\. Ask for less\.$/));
  }
});

test('resident memory stays within 15% of the budget with 16 workers', RELEASE, async (t) => {
  const { router, front, back } = await startEcho(t, { config: budget('80MiB'), workers: 16 });
  back.behave(({ send }) => sleep(250).then(() => send({ data: { other: 'other' } })));
  // Waves of answers of one size after another, each more than the budget holds. They may be shed.
  for (const [length, count] of [[240_000, 400], [1_000_000, 100]]) {
    front.behave(faults.reply(blobOf(length)));
    for (const { status } of await times(count, () => router.exchange(ask('{ blob(length: 1) other }')))) assert([200, 503].includes(status));
  }
  const peak = Number(proc(router, 'status').match(/VmHWM:\s*(\d+)/)[1]) / 1024;
  assert(peak > 40 && peak <= 80 * 1.15, `the peak was ${peak} MiB`);
});

test('the budget respects a limit on address space', RELEASE, async (t) => {
  const config = { traffic_shaping: { all: { http_client: 'curl' } } };
  const { router, front } = await startEcho(t, { config, workers: 4, wrapper: ['prlimit', `--as=${400 * MIB}`] });
  assert(Number((await router.waitForLog(/"memory_bytes":(\d+)/))[1]) < 100 * MIB);
  front.behave(faults.reply(blobOf(8_000_000)));
  for (const { status } of await times(24, () => router.exchange(ask('{ blob(length: 1) }')))) assert([200, 503].includes(status));
  assert.equal((await router.exchange(ask('{ blob(length: 1) }'))).status, 200);
});

test('large answers reuse their pages under a small budget', RELEASE, async (t) => {
  const { router, front } = await startEcho(t, { config: budget('80MiB'), workers: 4 });
  front.behave(faults.reply(blobOf(8_000_000)));
  const connection = await router.connect();
  const faultsSoFar = () => Number(statOf(router)[7]);
  // A stall of the machine lets unused memory go back, so the best of several counts.
  const counts = [];
  for (let i = 0; i < 8; i++) {
    const before = faultsSoFar();
    await connection.exchange(ask('{ blob(length: 1) }'));
    counts.push(faultsSoFar() - before);
  }
  assert(Math.min(...counts) < 50, `page faults: ${counts}`);
});
