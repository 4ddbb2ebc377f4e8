// What TLS and HTTP/2 add to the router's CPU time for a small request with one fetch, on warm connections. The
// subgraph is a fixed answer behind nginx. Fails if the default for https:// costs twice as much as clear text.
import assert from 'node:assert/strict';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { compose, startRouter, tempFile, tempPath } from '../e2e/lib/index.js';
import { startNginx } from '../e2e/lib/nginx.js';
import { Child } from '../e2e/lib/process.js';
import { createAuthority, createCertificate } from '../e2e/subgraph/certificates.js';
import { cpuMicroseconds } from './gateways/usage.js';

const [ROUNDS, REQUESTS] = [5, 2000];
const MAX_RATIO = 2;
const ANSWER = '{"data":{"hello":"world"}}';

const authority = createAuthority('bench');
const identity = createCertificate(authority);
const CASES = {
  'clear text': {},
  'TLS, HTTP/1.1': { server: { identity }, isBounded: true },
  'TLS, HTTP/2': { server: { identity, http2: true }, isBounded: true },
  'TLS, HTTP/1.1, libcurl': { server: { identity }, client: 'curl' },
  'TLS, HTTP/2, libcurl': { server: { identity, http2: true }, client: 'curl' },
};

async function start(t, { server, client = 'auto' }) {
  // A bare `return` would not read the request, and over HTTP/2 would say so in a record of its own.
  const socket = tempPath('app.sock');
  const http = `keepalive_requests 1000000;
    upstream app { server unix:${socket}; keepalive 64; keepalive_requests 1000000; }
    server { listen unix:${socket}; default_type application/json; return 200 '${ANSWER}'; }`;
  const { url } = await startNginx(t, 'proxy_pass http://app; proxy_http_version 1.1; proxy_set_header connection "";', { ...server, http });
  const config = {
    tls: { subgraph: { all: { certificate_authorities: authority.cert } } },
    traffic_shaping: { all: { http_client: client, connection_reuse: 'always' } },
  };
  return startRouter(t, { supergraph: compose({ hello: { sdl: 'type Query { hello: String }', url } }), config, workers: 1 });
}

const body = tempFile('body.json', JSON.stringify({ query: '{ hello }' }));

async function microsecondsPerRequest(router, clients) {
  const before = cpuMicroseconds(router.child.pid);
  const load = new Child(['h2load', '--h1', `-n${REQUESTS}`, `-c${clients}`, '-H', 'content-type: application/json', '-d', body, router.url]);
  await load.waitForExit();
  assert.match(load.stdout, new RegExp(`${REQUESTS} 2xx[^]*\\(${REQUESTS * ANSWER.length}\\) data`));
  return (cpuMicroseconds(router.child.pid) - before) / REQUESTS;
}

const median = (numbers) => numbers.sort((a, b) => a - b)[numbers.length >> 1];

await outsideTest(async (t) => {
  const cases = await Promise.all(Object.entries(CASES).map(async ([name, setup]) => ({ name, ...setup, router: await start(t, setup) })));
  console.log('| Clients | Fetch | CPU µs a request | Times clear text |\n|---|---|---|---|');
  for (const clients of [1, 50]) {
    const samples = cases.map(() => []);
    // The first round warms up.
    for (let round = 0; round <= ROUNDS; round++) {
      for (const [index, { router }] of cases.entries()) samples[index].push(await microsecondsPerRequest(router, clients));
    }
    const costs = samples.map((all) => median(all.slice(1)));
    for (const [index, { name, isBounded }] of cases.entries()) {
      const ratio = costs[index] / costs[0];
      console.log(`| ${clients} | ${name} | ${costs[index].toFixed(1)} | ${ratio.toFixed(2)} |`);
      if (isBounded && ratio >= MAX_RATIO) process.exitCode = 1;
    }
  }
  assert.ok(!process.exitCode, 'TLS costs too much');
});
