// The life of a connection to a subgraph: its handshake, its pings, its age, and the name that it is made to.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import test from 'node:test';
import { defer, eventually, sleep } from '../lib/index.js';
import { metric, METRICS } from '../process/versions.js';
import { createAuthority, createCertificate } from './certificates.js';
import { startEcho, times } from './echo.js';

const authority = createAuthority('test');
const identity = createCertificate(authority);
const stranger = createCertificate(createAuthority('other'));
const config = { ...METRICS, tls: { subgraph: { all: { certificate_authorities: authority.cert } } } };

/** For `startEcho`. `listeners` are for the server's events. */
function secure(create, options, listeners = {}) {
  function createServer(handler) {
    const server = create({ ...identity, keepAliveTimeout: 0, ...options }, handler);
    for (const [event, listener] of Object.entries(listeners)) server.on(event, listener);
    return server;
  }
  return { server: { scheme: 'https', createServer }, config, workers: 1 };
}

/** Passes connections on to `relay.port`. While `isStalled`, new ones wait; `cut` silences those that are open. */
async function startRelay(t) {
  const sockets = [];
  const waiting = [];
  const join = (socket) => {
    const onward = net.connect({ host: '127.0.0.1', port: relay.port, noDelay: true }).on('error', () => socket.destroy());
    sockets.push(onward);
    socket.pipe(onward).pipe(socket);
  };
  const server = net.createServer({ noDelay: true }, (socket) => {
    sockets.push(socket.on('error', () => {}));
    if (relay.isStalled) waiting.push(socket);
    else join(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const relay = {
    waiting,
    url(own) {
      relay.port = Number(new URL(own).port);
      return `https://127.0.0.1:${server.address().port}/graphql`;
    },
    release() {
      relay.isStalled = false;
      waiting.splice(0).forEach(join);
    },
    cut: () => sockets.forEach((socket) => socket.unpipe().resume()),
  };
  return relay;
}

const CASES = {
  async 'sessions are resumed'(t) {
    for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
      const resumed = [];
      const secureConnection = (socket) => resumed.push(socket.isSessionReused());
      const { echo } = await startEcho(t, { ...secure(https.createServer, { maxVersion }, { secureConnection }), shaping: { connection_reuse: 'never' } });
      for (let i = 0; i < 3; i++) assert.equal(await echo(), 'hello');
      assert.deepEqual(resumed, [false, true, true]);
    }
  },

  async 'handshakes under way are bounded, and calls take the connections that come free'(t) {
    for (const client of ['auto', 'curl']) {
      const relay = await startRelay(t);
      const { subgraph, echo } = await startEcho(t, { ...secure(https.createServer), url: relay.url, shaping: { http_client: client, connection_reuse: 'always' } });
      await echo();
      relay.isStalled = true;
      const release = subgraph.hold();
      const answers = times(60, () => echo());
      await eventually('16 handshakes', () => relay.waiting.length >= 16);
      await sleep(100);
      assert.equal(relay.waiting.length, 16);
      release();
      if (client === 'curl') relay.release();
      assert.deepEqual(await answers, Array(60).fill('hello'));
    }
  },

  async 'a handshake that hangs does not hold up the calls that come after it'(t) {
    const relay = await startRelay(t);
    const { echo } = await startEcho(t, { ...secure(http2.createSecureServer), url: relay.url, shaping: { timeout: '9s' } });
    relay.isStalled = true;
    const first = echo();
    await eventually('a handshake', () => relay.waiting.length === 1);
    relay.isStalled = false;
    assert.deepEqual(await Promise.all([first, echo()]), ['hello', 'hello']);
  },

  async 'a silent connection is pinged, and is given up if it stays silent'(t) {
    let pings = 0;
    const relay = await startRelay(t);
    const session = (own) => own.on('ping', () => pings++);
    const shaping = { experimental_http2_keep_alive_interval: '30ms', experimental_http2_keep_alive_timeout: '2s' };
    const { subgraph, store } = await startEcho(t, { ...secure(http2.createSecureServer, {}, { session }), url: relay.url, shaping });
    subgraph.behaveOnce(() => {});
    const answer = store();
    await eventually('pings', () => pings >= 3 && subgraph.requests.length === 1);
    relay.cut();
    assert.match(await answer, /did not answer a ping/);
    assert.equal(await store(), 'hello');
    assert.deepEqual([subgraph.connections, subgraph.requests.length], [2, 2]);
  },

  async 'after a long silence, a mutation keeps a connection that answers and passes by one that is dead'(t) {
    const relay = await startRelay(t);
    const { subgraph, store } = await startEcho(t, { ...secure(http2.createSecureServer), url: relay.url, shaping: { timeout: '9s' } });
    await store();
    await sleep(1100);
    assert.equal(await store(), 'hello');
    const [{ connection: kept }, second] = subgraph.requests;
    assert.equal(second.connection, kept);
    relay.cut();
    await sleep(1100);
    assert.equal(await store(), 'hello');
    assert.deepEqual([subgraph.requests.length, subgraph.requests.at(-1).connection > kept], [3, true]);
  },

  async 'busy connections are replaced at their maximum age, and no mutation suffers'(t) {
    for (const [options, shaping] of [[{}], [{}, { http_client: 'curl' }], [secure(https.createServer)], [secure(http2.createSecureServer)]]) {
      const { subgraph, store } = await startEcho(t, { workers: 1, ...options, shaping: { max_connection_age: '100ms', connection_reuse: 'always', ...shaping } });
      let count = 0;
      const end = Date.now() + 30_000;
      await times(2, async () => {
        for (; subgraph.connections < 4 && Date.now() < end; count++) assert.equal(await store(), 'hello');
      });
      assert.deepEqual([subgraph.connections >= 4, subgraph.requests.length], [true, count]);
      await eventually('the old ones to close', () => subgraph.openConnections <= 2);
    }
  },

  async 'a server may change its protocol'(t) {
    const relay = await startRelay(t);
    const old = await startEcho(t, { ...secure(https.createServer), url: relay.url });
    const oldPort = relay.port;
    const { subgraph } = await startEcho(t, secure(http2.createSecureServer));
    for (const [port, server] of [[oldPort, old.subgraph], [subgraph.port, subgraph], [oldPort, old.subgraph]]) {
      relay.port = port;
      server.reset();
      assert.deepEqual(await times(5, () => old.echo()), Array(5).fill('hello'));
      assert.equal(server.requests.length, 5);
      server.closeConnections();
      await eventually('no connections', async () => (await metric(old.router, 'router_subgraph_open_connections{')) === 0);
    }
  },

  async 'a mutation whose handshake failed is known not to have run'(t) {
    const servers = [secure(https.createServer, stranger), secure(https.createServer, { requestCert: true, ca: authority.cert })];
    for (const [options, client] of servers.flatMap((server) => [[server, 'auto'], [server, 'curl']])) {
      const { subgraph, store } = await startEcho(t, { ...options, shaping: { http_client: client, retry: { max_attempts: 2, backoff: '1ms' } } });
      assert.match(await store(), /certificate/);
      assert.deepEqual([subgraph.connections, subgraph.requests.length], [2, 0]);
    }
  },

  async 'a server that does not speak HTTP/2 in clear text is named so'(t) {
    const { echo } = await startEcho(t, { shaping: { experimental_http2: 'http2only' } });
    assert.match(await echo(), /does not speak HTTP\/2/);
  },
};

test('connections', { concurrency: true }, (t) => Promise.all(Object.entries(CASES).map(([name, run]) => t.test(name, run))));
