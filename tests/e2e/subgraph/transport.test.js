// The contract that every way of reaching a subgraph keeps.
import assert from 'node:assert/strict';
import http2 from 'node:http2';
import https from 'node:https';
import test from 'node:test';
import { deflateSync, gzipSync } from 'node:zlib';
import { eventually, faults, postRequest, sleep, tempPath } from '../lib/index.js';
import { createAuthority, createCertificate } from './certificates.js';
import { QUERY, startEcho, times } from './echo.js';
import { startProxy } from './proxy.js';

const LIMIT = 1_500_000;
const authority = createAuthority('test');
const identity = createCertificate(authority);
const tls = { subgraph: { all: { certificate_authorities: authority.cert } } };
const secure = (module, method) => ({
  scheme: 'https',
  createServer: (handler) => module[method]({ ...identity, keepAliveTimeout: 0 }, handler),
});
const socketFile = () => ({ address: { path: tempPath('subgraph.sock') } });

const TRANSPORTS = {
  'HTTP/1.1': () => ({}),
  'a unix socket': () => ({ server: socketFile() }),
  libcurl: () => ({ shaping: { http_client: 'curl' } }),
  'libcurl on a unix socket': () => ({ server: socketFile(), shaping: { http_client: 'curl' } }),
  'cleartext HTTP/2': () => ({ server: { createServer: http2.createServer }, shaping: { experimental_http2: 'http2only' }, version: '2.0' }),
  'HTTP/1.1 over TLS': () => ({ server: secure(https, 'createServer') }),
  'HTTP/2 over TLS': () => ({ server: secure(http2, 'createSecureServer'), version: '2.0' }),
  "TLS through a proxy's tunnel": async (t) => ({ server: secure(https, 'createServer'), shaping: { proxy: (await startProxy(t)).url } }),
  'libcurl, HTTP/1.1 over TLS': () => ({ server: secure(https, 'createServer'), shaping: { http_client: 'curl' } }),
  'libcurl, HTTP/2 over TLS': () => ({ server: secure(http2, 'createSecureServer'), shaping: { http_client: 'curl' }, version: '2.0' }),
  "HTTP/2 through a proxy's tunnel": async (t) => ({
    server: secure(http2, 'createSecureServer'),
    shaping: { proxy: (await startProxy(t)).url },
    version: '2.0',
  }),
};

const answerWith = (text) => JSON.stringify({ data: { echo: text } });
const compressed = (name, compress, text) => faults.reply(compress(answerWith(text)), 200, { 'content-encoding': name });
const streamed = (body, pieces) => ({ response }) => {
  response.writeHead(200, { 'content-type': 'application/json' });
  const size = Math.ceil(body.length / pieces);
  for (let at = 0; at < body.length; at += size) response.write(body.slice(at, at + size));
  response.end();
};

const CONTRACT = {
  async 'sends a POST of JSON with the forwarded headers'({ subgraph, echo, version }) {
    assert.equal(await echo('Zoë 🙂', { 'x-user': 'ada', 'x-empty': '' }), 'Zoë 🙂');
    const [{ headers, httpVersion, body }] = subgraph.requests;
    assert.equal(httpVersion, version);
    assert.equal(headers['content-type'], 'application/json');
    assert.equal(headers['content-length'], String(body.length));
    assert.deepEqual([headers['x-user'], headers['x-empty'], headers.expect], ['ada', '', undefined]);
  },

  async "passes on the answer's headers"({ subgraph, router }) {
    subgraph.behaveOnce(faults.edit(() => {}, 200, { 'set-cookie': ['a=1', 'b=2'] }));
    const response = await router.post({ query: QUERY });
    assert.match(String(response.headers['set-cookie']), /a=1.*b=2/);
  },

  async 'reuses its connection'({ subgraph, echo }) {
    await echo();
    const before = subgraph.connections;
    for (let i = 0; i < 5; i++) assert.equal(await echo(), 'hello');
    assert.equal(subgraph.connections, before);
  },

  async 'carries large bodies both ways'({ echo }) {
    const text = 'abcdefghij'.repeat(130_000);
    assert.ok((await echo(text)) === text);
  },

  async 'keeps concurrent answers apart'({ subgraph, echo }) {
    const release = subgraph.hold();
    const answers = times(20, (index) => echo(`text ${index}`));
    await subgraph.waitForRequests(20);
    release();
    assert.deepEqual(await answers, await times(20, (index) => `text ${index}`));
  },

  async 'reads an answer of unknown length, after an interim one'({ subgraph, echo }) {
    subgraph.behaveOnce((exchange) => {
      exchange.response.writeEarlyHints({ link: '</a>; rel=preload' });
      streamed(answerWith('in pieces'), 9)(exchange);
    });
    assert.equal(await echo(), 'in pieces');
  },

  async 'decompresses answers'({ subgraph, echo }) {
    subgraph.behaveOnce(compressed('gzip', gzipSync, 'one'), compressed('deflate', deflateSync, 'two'));
    subgraph.behaveOnce(compressed('gzip', Buffer.from, 'three'), compressed('compress', Buffer.from, 'four'));
    assert.equal(await echo(), 'one');
    assert.equal(await echo(), 'two');
    assert.match(await echo(), /not valid gzip/);
    assert.match(await echo(), /Content-Encoding/);
  },

  async 'refuses an answer past the limit, however it comes'({ subgraph, echo }) {
    const text = 'x'.repeat(LIMIT);
    for (const behaviour of [faults.reply(answerWith(text)), streamed(answerWith(text), 9), compressed('gzip', gzipSync, text)]) {
      subgraph.behaveOnce(behaviour);
      assert.match((await echo()).slice(0, 200), /larger than the limit of 1500000 bytes/);
    }
    assert.equal(await echo(), 'hello');
  },

  async 'reports an answer that is cut short'({ subgraph, echo, drop }) {
    subgraph.behave(({ response }) => response.writeHead(200, { 'content-length': 99 }).write('{"data":', () => setImmediate(drop)));
    assert.match(await echo(), /^SUBREQUEST_HTTP_ERROR/);
  },

  async 'sends a query again when a kept connection dies under it'({ subgraph, echo, drop }) {
    await echo();
    subgraph.behaveOnce(drop);
    assert.equal(await echo(), 'hello');
    assert.equal(subgraph.requests.length, 3);
  },

  async 'sends it on a new connection, however many kept ones are stale'({ subgraph, echo, drop, version }) {
    const release = subgraph.hold();
    const answers = times(20, () => echo());
    await subgraph.waitForRequests(20);
    release();
    await answers;
    const kept = subgraph.connections;
    subgraph.behave(async ({ request, socket, execute, send }) => {
      if (request.connection > kept) return send(await execute());
      return version === '2.0' ? drop() : socket.destroy();
    });
    assert.equal(await echo(), 'hello');
    subgraph.behave();
    drop();
    assert.equal(await echo(), 'hello');
  },

  async 'never sends a mutation twice'({ subgraph, store, drop }) {
    await store();
    subgraph.behaveOnce(drop);
    assert.match(await store(), /^SUBREQUEST_HTTP_ERROR/);
    assert.equal(await store(), 'hello');
    assert.equal(subgraph.requests.length, 3);
  },

  async 'gives a mutation a new connection in place of one that has been idle, but keeps one of HTTP/2'({ subgraph, echo, store, version }) {
    await echo();
    const before = subgraph.connections;
    await sleep(150);
    assert.equal(await store(), 'hello');
    assert.equal(subgraph.connections, before + (version === '2.0' ? 0 : 1));
    await eventually('one open connection', () => subgraph.openConnections === 1);
  },

  async 'lets go of a request whose client has left'({ subgraph, router, echo }) {
    let isClosed = false;
    subgraph.behaveOnce(({ response }) => response.on('close', () => (isClosed = true)));
    const client = await router.connect();
    client.socket.write(postRequest({ query: QUERY }));
    await subgraph.waitForRequests(1);
    client.socket.resetAndDestroy();
    await eventually('the request to be closed', () => isClosed, 10_000);
    assert.equal(await echo(), 'hello');
  },

  async 'reports a subgraph that is down, and finds it again'({ subgraph, echo, store }) {
    await subgraph.close();
    assert.match(await echo(), /^SUBREQUEST_HTTP_ERROR/);
    await subgraph.listen();
    assert.equal(await store(), 'hello');
  },
};

const reset = (code) => ({ response }) => response.stream.close(code);

const HTTP2_CONTRACT = {
  async 'sends a mutation whose stream was refused again, on a new connection'({ subgraph, store }) {
    await store();
    subgraph.behaveOnce(reset(http2.constants.NGHTTP2_REFUSED_STREAM), reset(http2.constants.NGHTTP2_REFUSED_STREAM));
    assert.equal(await store(), 'hello');
    const [, ...tries] = subgraph.requests.map(({ connection }) => connection);
    assert.deepEqual([tries.length, new Set(tries).size], [3, 3]);
  },

  async "sends again what is above a GOAWAY's last id, and nothing else"({ subgraph, store }) {
    let answerFirst;
    subgraph.behaveOnce(({ execute, send }) => (answerFirst = async () => send(await execute())));
    subgraph.behaveOnce(({ response: { stream } }) => stream.session.goaway(0, stream.id - 2));
    const first = store('first');
    await subgraph.waitForRequests(1);
    assert.equal(await store('second'), 'second');
    await answerFirst();
    assert.equal(await first, 'first');
    assert.deepEqual(subgraph.requests.map(({ variables }) => variables.text), ['first', 'second', 'second']);
  },

  async 'does so too if the connection has no other stream, and ends at once'({ subgraph, store }) {
    await store();
    subgraph.behaveOnce(({ response: { stream: { session, id } } }) => {
      session.goaway(0, id - 2);
      setImmediate(() => subgraph.closeConnections());
    });
    assert.equal(await store(), 'hello');
    assert.equal(subgraph.requests.length, 3);
  },

  async 'never sends a mutation again that a GOAWAY covers, or that was reset for another reason'({ subgraph, store, drop }) {
    const leave = ({ response: { stream } }) => {
      stream.session.goaway(0, stream.id);
      setImmediate(drop);
    };
    for (const behaviour of [leave, reset(http2.constants.NGHTTP2_INTERNAL_ERROR), reset(http2.constants.NGHTTP2_HTTP_1_1_REQUIRED)]) {
      await store();
      subgraph.reset();
      subgraph.behaveOnce(behaviour);
      assert.match(await store(), /^SUBREQUEST_HTTP_ERROR/);
      assert.equal(subgraph.requests.length, 1);
    }
  },

  async 'gives up on a server that refuses every stream'({ subgraph, store }) {
    subgraph.behave(reset(http2.constants.NGHTTP2_REFUSED_STREAM));
    assert.match(await store(), /refused the HTTP\/2 stream/);
    assert.ok(subgraph.requests.length <= 10, `${subgraph.requests.length} tries`);
  },

  async 'passes over trailers'({ subgraph, echo }) {
    subgraph.behaveOnce(({ response }) => {
      response.addTrailers({ 'content-encoding': 'gzip' });
      response.end(answerWith('trailed'));
    });
    assert.equal(await echo(), 'trailed');
  },
};

for (const [name, describe] of Object.entries(TRANSPORTS)) {
  test(name, async (t) => {
    const { server, shaping, version = '1.1' } = await describe(t);
    const config = {
      tls,
      limits: { max_subgraph_response_bytes: LIMIT },
      headers: { all: { request: [{ propagate: { matching: 'x-.*' } }], response: [{ propagate: { named: 'set-cookie' } }] } },
    };
    const graph = await startEcho(t, { server, shaping: { connection_reuse: 'always', restart_grace: '0s', ...shaping }, config, workers: 1 });
    const drop = () => graph.subgraph.closeConnections();
    for (const [clause, check] of Object.entries({ ...CONTRACT, ...(version === '2.0' && HTTP2_CONTRACT) })) {
      graph.subgraph.reset();
      await t.test(clause, () => check({ ...graph, version, drop }));
    }
  });
}
