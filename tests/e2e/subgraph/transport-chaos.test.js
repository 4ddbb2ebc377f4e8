// Failing connections, time-outs and vanishing clients all at once, with several workers: nobody gets another's
// answer, and no mutation arrives twice. The sanitizers judge the rest.
import assert from 'node:assert/strict';
import http2 from 'node:http2';
import https from 'node:https';
import test from 'node:test';
import { eventually, faults, postRequest, sleep } from '../lib/index.js';
import { createAuthority, createCertificate } from './certificates.js';
import { QUERY, startEcho, times } from './echo.js';

const CLIENTS = 12;
const ROUNDS = Number(process.env.CHAOS_ROUNDS ?? 15);

const authority = createAuthority('test');
const identity = createCertificate(authority);
const config = { tls: { subgraph: { all: { certificate_authorities: authority.cert } } } };
const relayed = { max_connections: 4, deduplicate_query: true, retry: { max_attempts: 2, backoff: '1ms' } };
const SETUPS = {
  'HTTP/1.1': {},
  'HTTP/1.1 through the relay': { shaping: relayed },
  libcurl: { shaping: { http_client: 'curl' } },
  'cleartext HTTP/2': { server: { createServer: http2.createServer }, shaping: { experimental_http2: 'http2only' } },
  'HTTP/2 over TLS': { server: { scheme: 'https', createServer: (handler) => http2.createSecureServer(identity, handler) } },
  'HTTP/1.1 over TLS': { server: { scheme: 'https', createServer: (handler) => https.createServer(identity, handler) } },
};

const correct = faults.edit(() => {});
const after = (ms) => (exchange) => sleep(ms).then(() => correct(exchange));

for (const [name, { server, shaping }] of Object.entries(SETUPS)) {
  test(name, async (t) => {
    const { subgraph, router, echo, store } = await startEcho(t, { server, config, shaping: { timeout: '150ms', ...shaping }, workers: 3 });
    const troubles = [after(5), ({ response }) => response.destroy(), after(20), () => subgraph.closeConnections(), after(200)];
    let count = 0;
    subgraph.behave((exchange) => (++count % 7 ? correct : troubles[(count / 7) % troubles.length])(exchange));

    await times(CLIENTS, async (client) => {
      for (let round = 0; round < ROUNDS; round++) {
        const kind = (client + round) % 4;
        const text = kind === 0 ? `mutation ${client} ${round}` : `query ${client % 3} ${round}`;
        if (kind === 3) {
          const connection = await router.connect();
          await connection.write(postRequest({ query: QUERY, variables: { text } }));
          await sleep(round % 3);
          connection.reset();
        } else {
          assert.match(await (kind === 0 ? store : echo)(text), new RegExp(`^(${text}$|SUBREQUEST_|GATEWAY_TIMEOUT)`));
        }
      }
    });

    const mutations = subgraph.requests.map(({ text }) => text).filter((text) => /mutation \d/.test(text));
    assert.ok(mutations.length > 0);
    assert.equal(new Set(mutations).size, mutations.length);
    subgraph.reset();
    await eventually('a good answer', async () => (await echo()) === 'hello');
  });
}
