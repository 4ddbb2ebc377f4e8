// Each protocol towards subgraphs, against the Node library that defines it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import https from 'node:https';
import net from 'node:net';
import test from 'node:test';
import { Client } from '../lib/client.js';
import { defer, eventually, freePort, startEventSubgraph, startGraph, startSubgraph, tempPath } from '../lib/index.js';
import { COMPLETE, lastCode, subscribe } from './client.js';
import { post, posted, refuseForbidden, User, USERS } from './graph.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { startProxy } from '../subgraph/proxy.js';

const sdlFor = (name) => `
  type Subscription { ${name}(topic: String): Post }
  type Post @shareable { id: Int!, title: String, author: User }
  type User @key(fields: "id") { id: ID! }`;
const operationFor = (name) => `subscription ($topic: String) { posted: ${name}(topic: $topic) { id author { name } } }`;
const startNamed = (t, name, options) => startEventSubgraph(t, { sdl: sdlFor(name), onSubscribe: refuseForbidden, ...options });

const PROTOCOLS = {
  modern: { protocol: 'graphql-transport-ws', target: '/graphql', lost: 'SUBREQUEST_WEBSOCKET_ERROR' },
  legacy: { protocol: 'graphql-ws', target: '/old?v=1', lost: 'SUBREQUEST_WEBSOCKET_ERROR' },
  sse: { protocol: 'sse', target: '/stream', lost: 'SUBREQUEST_HTTP_ERROR' },
  callback: { protocol: 'callback', target: '/graphql' },
};

test('the protocols, from two workers', async (t) => {
  const subgraphs = { users: await startSubgraph(t, { sdl: USERS, resolvers: { User } }) };
  for (const name of Object.keys(PROTOCOLS)) subgraphs[name] = await startNamed(t, name);
  const port = await freePort(t);
  const mode = {
    passthrough: {
      subgraphs: { legacy: { protocol: 'graphql_transport_ws', path: '/old?v=1' }, sse: { protocol: 'sse', path: 'stream' } },
    },
    callback: { public_url: `http://127.0.0.1:${port}/callback/`, heartbeat_interval: '1h', subgraphs: ['callback'] },
  };
  const config = {
    subscription: { mode },
    headers: { all: { request: [{ propagate: { named: 'authorization' } }, { insert: { name: 'x-from', value: 'router' } }] } },
    include_subgraph_errors: { all: true, subgraphs: { legacy: false } },
  };
  const { router } = await startGraph(t, subgraphs, { config, listen: `127.0.0.1:${port}` });

  for (const [name, { protocol, target, lost }] of Object.entries(PROTOCOLS)) {
    const subgraph = subgraphs[name];
    const open = (context, topic, headers) => subscribe(context, router, operationFor(name), { variables: { topic }, headers });

    await t.test(`${protocol}: a burst arrives whole and in order, with fields of another subgraph`, async (t) => {
      const stream = await open(t, 'né "w"', { authorization: 'Bearer a"b', 'x-private': '1' });
      const [source] = await subgraph.waitForSubscriptions(1);
      assert.deepEqual([source.protocol, source.target, source.args], [protocol, target, { topic: 'né "w"' }]);
      assert.deepEqual([source.headers.authorization, source.headers['x-from'], source.headers['x-private']], ['Bearer a"b', 'router', undefined]);
      if (protocol.endsWith('ws')) assert.deepEqual(source.connectionParams, { token: 'Bearer a"b', connectionParams: { token: 'Bearer a"b' } });

      // The first fetch is held until the feed has had to pause.
      const ids = Array.from({ length: 50 }, (_, i) => i);
      subgraphs.users.reset();
      const release = subgraphs.users.hold();
      ids.forEach((id) => source.push(post(id)));
      source.complete();
      await subgraphs.users.waitForRequests(1);
      release();
      assert.deepEqual(await stream.rest(), ids.map(posted));
    });

    await t.test(`${protocol}: an event's errors do not end the stream, and a client that leaves does`, async (t) => {
      const stream = await open(t, 'errors');
      const [source] = await subgraph.waitForSubscriptions(1);
      source.push(new Error('Broken'));
      source.push(post(1));
      const { data, errors } = await stream.next();
      assert.deepEqual([data, errors[0].path], [{ posted: null }, ['posted']]);
      assert.equal(errors[0].message, name === 'legacy' ? 'Subgraph errors redacted' : 'Broken');
      assert.deepEqual(await stream.next(), posted(1));
      stream.close();
      await eventually('the release', () => (name === 'callback' && source.push(post(2)), subgraph.subscriptions.length === 0));
    });

    await t.test(`${protocol}: a refusal reaches the client as the error policy says`, async (t) => {
      const [{ errors }, ...more] = await (await open(t, 'forbidden')).rest();
      assert.deepEqual([errors[0].message, more], [name === 'legacy' ? 'Subgraph errors redacted' : 'Not for you', []]);
    });

    if (!lost) continue;
    await t.test(`${protocol}: a subgraph that dies, or is down, ends the stream`, async (t) => {
      const stream = await open(t, 'dies');
      await subgraph.waitForSubscriptions(1);
      await subgraph.close();
      const [{ errors: [{ message, extensions }] }] = await stream.rest();
      assert.equal(extensions.code, lost);
      assert.match(message, name === 'legacy' ? /^The subscription to a subgraph failed\. Reconnect/ : /closed the connection\. Reconnect/);
      assert.equal(await lastCode(await open(t, 'down')), lost);
    });
  }

  await t.test("a broken character in a callback's event costs only itself", async (t) => {
    const stream = await subscribe(t, router, 'subscription { callback { id title } }');
    const [source] = await subgraphs.callback.waitForSubscriptions(1);
    const { callbackUrl, subscriptionId: id, verifier } = source.callback;
    const payload = { data: { callback: { id: 1, title: '\ud83d café' } } };
    const body = Buffer.from(JSON.stringify({ kind: 'subscription', action: 'next', id, verifier, payload }), 'latin1');
    assert.equal((await fetch(callbackUrl, { method: 'POST', body })).status, 200);
    source.complete();
    assert.deepEqual(await stream.rest(), [{ data: { callback: { id: 1, title: '\ufffd caf\ufffd' } } }]);
    await subgraphs.callback.waitForSubscriptions(0);
  });

  await t.test('a callback counts only with its ID and verifier', async (t) => {
    const stream = await subscribe(t, router, operationFor('callback'));
    const [{ callback }] = await subgraphs.callback.waitForSubscriptions(1);
    const { subscriptionId: id, verifier } = callback;
    assert.deepEqual([callback.callbackUrl, callback.heartbeatIntervalMs], [`http://127.0.0.1:${port}/callback/${id}`, 3_600_000]);
    const send = (more, to = id) => router.post({ kind: 'subscription', action: 'check', id, verifier, ...more }, {}, `/callback/${to}`);
    const next = { action: 'next', payload: { data: { posted: null } } };
    const cases = [
      [401, { ...next, verifier: `${verifier.slice(0, -1)}x` }],
      [401, { ...next, verifier: '' }],
      [404, { ...next, id: 'other' }, 'other'],
      [400, next, 'other'],
      [400, { action: 'next' }],
      [400, { action: 'unknown' }],
      [400, { kind: 'query' }],
      [400, { verifier: null }],
    ];
    for (const [status, more, to] of cases) assert.equal((await send(more, to)).status, status, JSON.stringify(more));
    assert.equal((await router.get(`/callback/${id}`)).status, 405);

    const check = await fetch(callback.callbackUrl, { method: 'POST', body: JSON.stringify({ kind: 'subscription', action: 'check', id, verifier }) });
    assert.deepEqual([check.status, check.headers.get('subscription-protocol'), check.headers.get('content-length')], [204, 'callback/1.0', null]);
    assert.equal((await send({ action: 'complete', errors: [{ message: 'Gone' }] })).status, 202);
    assert.equal((await stream.next()).errors[0].message, 'Gone');
    assert.equal(await stream.next(), COMPLETE);
    assert.equal((await send({})).status, 404);
  });
});

test('a default that the subgraph no longer knows is taken out again', async (t) => {
  const sdl = (name, more) => `input Filter { ${more} text: String limit: Int = 5 }
    type Query { ${name}: Int } type Subscription { ${name}(filter: Filter): String }`;
  const [running, composed, port] = [{}, {}, await freePort(t)];
  for (const name of Object.keys(PROTOCOLS)) {
    running[name] = await startEventSubgraph(t, { sdl: sdl(name, '') });
    composed[name] = { sdl: sdl(name, 'fuzzy: Boolean = true, depth: Int = 2'), url: running[name].url };
  }
  const mode = {
    passthrough: { subgraphs: { legacy: { protocol: 'graphql_transport_ws' }, sse: { protocol: 'sse' } } },
    callback: { public_url: `http://127.0.0.1:${port}/callback`, subgraphs: ['callback'] },
  };
  const { router } = await startGraph(t, composed, { config: { subscription: { mode }, include_subgraph_errors: { all: true } }, listen: `127.0.0.1:${port}` });

  for (const [name, subgraph] of Object.entries(running)) {
    await t.test(name, async (t) => {
      const open = (filter) => subscribe(t, router, `subscription { said: ${name}(filter: ${filter}) }`);
      const stream = await open('{ text: "x" }');
      const [source] = await subgraph.waitForSubscriptions(1);
      assert.deepEqual({ ...source.args.filter }, { text: 'x', limit: 5 });
      source.push('Hi');
      source.complete();
      assert.deepEqual(await stream.rest(), [{ data: { said: 'Hi' } }]);

      const [{ errors }, ...more] = await (await open('{ fuzzy: false }')).rest();
      assert.deepEqual([errors.length, more], [1, []]);
      assert.match(errors[0].message, /"fuzzy" is not defined/);
    });
  }
});

test('ways to a subgraph', async (t) => {
  const authority = createAuthority('test');
  const secure = (names, more) => ({
    scheme: 'https',
    createServer: (handler) => https.createServer({ ...createCertificate(authority, names), ...more }, handler),
  });
  const subgraphs = {
    users: await startSubgraph(t, { sdl: USERS, resolvers: { User } }),
    unix: await startNamed(t, 'unix', { address: { path: tempPath('events.sock') } }),
    mutual: await startNamed(t, 'mutual', secure(undefined, { ca: authority.cert, requestCert: true })),
    proxied: await startNamed(t, 'proxied', secure()),
    misnamed: await startNamed(t, 'misnamed', secure('DNS:elsewhere.invalid')),
    untrusted: await startNamed(t, 'untrusted', secure()),
    apart: await startNamed(t, 'apart'),
  };
  const [proxy, port, identity] = [await startProxy(t), await freePort(t), createCertificate(authority)];
  const trusts = { certificate_authorities: authority.cert };
  const config = {
    include_subgraph_errors: { all: true },
    override_subgraph_url: { mutual: subgraphs.mutual.url.replace('https://127.0.0.1', 'wss://localhost') },
    traffic_shaping: { subgraphs: { proxied: { proxy: proxy.url.replace('//', '//me:secret@') } } },
    tls: {
      subgraph: {
        subgraphs: {
          mutual: { ...trusts, client_authentication: { certificate_chain: identity.cert, key: identity.key } },
          proxied: trusts,
          misnamed: trusts,
        },
      },
    },
    subscription: {
      mode: {
        passthrough: { subgraphs: { proxied: { protocol: 'sse' } } },
        callback: { public_url: `http://127.0.0.1:${port}/a/b`, listen: `127.0.0.1:${port}`, path: '/a/b', subgraphs: ['apart'] },
      },
    },
  };
  const { router } = await startGraph(t, subgraphs, { config });

  for (const name of ['unix', 'mutual', 'proxied', 'apart']) {
    await t.test(name, async (t) => {
      const stream = await subscribe(t, router, `subscription { posted: ${name} { title } }`);
      const [source] = await subgraphs[name].waitForSubscriptions(1);
      const title = 'é'.repeat(100_000);
      source.push({ title });
      source.complete();
      assert.deepEqual(await stream.rest(), [{ data: { posted: { title } } }]);
    });
  }

  await t.test('the proxy was asked for a tunnel', () => {
    const asked = proxy.requests.map(({ url, headers }) => [url, headers['proxy-authorization']]);
    assert.deepEqual(asked, [[`127.0.0.1:${subgraphs.proxied.port}`, `Basic ${btoa('me:secret')}`]]);
  });

  await t.test('a certificate of another name or authority is refused', async (t) => {
    for (const [name, reason] of [['misnamed', /TLS failed: IP address mismatch/], ['untrusted', /TLS failed: unable to get local issuer/]]) {
      const [{ errors }] = await (await subscribe(t, router, operationFor(name))).rest();
      assert.match(errors[0].message, reason);
    }
  });

  await t.test('callbacks have their listener to themselves', async () => {
    const listener = Object.assign(new Client(), { address: { host: '127.0.0.1', port } });
    const responses = [listener.post({}, {}, '/a/b/c'), router.post({}, {}, '/a/b/c'), listener.get('/health'), listener.post({ query: '{ me { id } }' })];
    assert.deepEqual((await Promise.all(responses)).map(({ status }) => status), [400, 404, 404, 404]);
  });
});

test('a crowd of subscribers takes turns at TLS handshakes, and holds up no other subgraph', async (t) => {
  const [CROWD, AT_ONCE] = [100, 64];
  const authority = createAuthority('test');
  const secure = { scheme: 'https', createServer: (handler) => https.createServer(createCertificate(authority), handler) };
  const [slow, other] = [await startNamed(t, 'slow', secure), await startNamed(t, 'other', secure)];
  // Holds each connection, with what it has sent, until the test passes it on.
  const held = [];
  const door = net.createServer((socket) => held.push(socket.on('error', () => {})));
  await once(door.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => (door.close(), held.forEach((socket) => socket.destroy())));
  const config = {
    override_subgraph_url: { slow: `https://127.0.0.1:${door.address().port}/graphql` },
    tls: { subgraph: { all: { certificate_authorities: authority.cert } } },
  };
  const users = await startSubgraph(t, { sdl: USERS, resolvers: { User } });
  const { router } = await startGraph(t, { users, slow, other }, { config, workers: 1 });
  const greeted = () => held.filter((socket) => socket.bytesRead > 0);

  for (let i = 0; i < CROWD; i++) subscribe(t, router, operationFor('slow'), { variables: { topic: `${i}` } }).catch(() => {});
  await eventually('all to connect', () => held.length === CROWD && greeted().length >= AT_ONCE);
  await subscribe(t, router, operationFor('other'));
  await other.waitForSubscriptions(1);
  assert.equal(greeted().length, AT_ONCE);

  const failed = greeted().slice(0, 10);
  for (const socket of failed) socket.destroy();
  await eventually('failures to make way', () => greeted().length === AT_ONCE + failed.length);
  for (const socket of held.filter((each) => !failed.includes(each))) socket.pipe(net.connect(slow.port, '127.0.0.1').on('error', () => {})).pipe(socket);
  await slow.waitForSubscriptions(CROWD - failed.length);
});
