// Many fetches at once over TLS and HTTP/2, by the router's own client and by libcurl.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import { text as readText } from 'node:stream/consumers';
import test from 'node:test';
import { compose, defer, eventually, postRequest, startEventSubgraph, startRouter } from '../lib/index.js';
import { startNginx } from '../lib/nginx.js';
import { post, POSTS, USERS } from '../subscriptions/graph.js';
import { createAuthority, createCertificate } from './certificates.js';
import { ECHO, MUTATION, times } from './echo.js';

const IS_SANITIZED = /\/(sanitize|thread)\//.test(process.env.ROUTER ?? '');
const authority = createAuthority('test');
const identity = createCertificate(authority);
const configFor = (client, more) => ({
  tls: { subgraph: { all: { certificate_authorities: authority.cert } } },
  traffic_shaping: { all: { http_client: client, restart_grace: '0s' } },
  include_subgraph_errors: { all: true },
  ...more,
});

async function listen(t, server) {
  const sockets = [];
  await once(server.on('connection', (socket) => sockets.push(socket)).listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { host: `127.0.0.1:${server.address().port}`, sockets };
}

for (const client of ['auto', 'curl']) {
  test(`http_client ${client}: 6,000 mutations through nginx, which sends GOAWAY every 1,000, each run once`, async (t) => {
    const [CLIENTS, EACH] = [60, 100];
    const runs = [];
    const { host } = await listen(t, http.createServer({ keepAliveTimeout: 0 }, async (request, response) => {
      const { text } = JSON.parse(await readText(request)).variables;
      runs.push(text);
      response.setHeader('content-type', 'application/json').end(JSON.stringify({ data: { store: text } }));
    }));
    const location = 'proxy_pass http://app; proxy_http_version 1.1; proxy_set_header connection ""; add_header x-connection $connection;';
    const upstream = `keepalive_requests 1000; upstream app { server ${host}; keepalive 100; }`;
    const { url } = await startNginx(t, location, { identity, http2: true, http: upstream });
    const config = configFor(client, { headers: { all: { response: [{ propagate: { named: 'x-connection' } }] } } });
    const router = await startRouter(t, { supergraph: compose({ echo: { sdl: ECHO.sdl, url } }), config });

    const connections = new Set();
    await times(CLIENTS, async (index) => {
      const connection = await router.connect();
      for (let i = 0; i < EACH; i++) {
        const text = `${index} ${i}`;
        const { json, headers } = await connection.exchange(postRequest({ query: MUTATION, variables: { text } }));
        assert.deepEqual(json, { data: { store: text } });
        connections.add(headers['x-connection']);
      }
    });
    assert.deepEqual([runs.length, new Set(runs).size], [CLIENTS * EACH, CLIENTS * EACH]);
    assert.ok(connections.size >= 6 && connections.size <= 20, `${connections.size} connections`);
  });

  test(`http_client ${client}: one event to 1,500 subscribers, each with a fetch, takes few connections and fits 80 MiB`, async (t) => {
    const SUBSCRIBERS = 1500;
    const posts = await startEventSubgraph(t, { sdl: POSTS });
    const users = await listen(t, http2.createSecureServer({ ...identity, settings: { maxConcurrentStreams: 100 } }, async (request, response) => {
      // What a broken stream costs shows in the events below, beside the router's log.
      await readText(request).catch(() => {});
      const user = { id: '1', name: `seen by ${request.headers['x-viewer']}.` };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ data: { _entities: [user] } }));
    }));
    const router = await startRouter(t, {
      supergraph: compose({ posts, users: { sdl: USERS, url: `https://${users.host}/` } }),
      config: configFor(client, {
        subscription: { deduplication: { all: { enabled: true } } },
        limits: { max_memory: '80MiB' },
        headers: { subgraphs: { users: { request: [{ propagate: { named: 'x-viewer' } }] } } },
      }),
    });

    const received = Array(SUBSCRIBERS).fill('');
    for (let first = 0; first < SUBSCRIBERS; first += 100) {
      await times(100, async (offset) => {
        const { socket } = await router.connect();
        const viewer = first + offset;
        socket.on('data', (bytes) => (received[viewer] += bytes));
        socket.write(postRequest({ query: 'subscription { posted { author { name } } }' }, { accept: 'text/event-stream', 'x-viewer': viewer }));
        await once(socket, 'data');
      });
    }
    await posts.waitForSubscriptions(1);
    posts.publish({ posted: post(1) });
    await eventually('an event for each', () => received.every((text) => text.includes('data: ')));
    for (const [viewer, text] of received.entries()) assert.match(text, new RegExp(`seen by ${viewer}\\.`));

    const peakMiB = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${router.child.pid}/status`, 'utf8'))[1] / 1024;
    t.diagnostic(`${users.sockets.length} connections, ${peakMiB.toFixed(0)} MiB`);
    assert.ok(users.sockets.length <= 20, `${users.sockets.length} connections`);
    assert.ok(IS_SANITIZED || peakMiB <= 80, `${peakMiB} MiB`);
  });
}
