// Starman or Puma behind a router, with a record of each request that they ran.
import { readFileSync } from 'node:fs';
import { compose, holdPort, postRequest, ROOT, sleep, startPuma, startRouter, startStarman, tempFile } from '../lib/index.js';
import { ECHO, MUTATION, QUERY } from './echo.js';

export const SERVERS = {
  Starman: (t, options) => startStarman(t, `${ROOT}/tests/e2e/subgraph/ledger.psgi`, options),
  Puma: (t, options) => startPuma(t, `${ROOT}/tests/e2e/subgraph/ledger.ru`, options),
};

/**
 * Gives `{ server, startAgain, send, runs }`. `send(isMutation)` gives `{ id, isMutation, error, askedMs, endMs }`, and
 * `runs()` a `{ id, startMs, endMs }` for each request that the server has run.
 */
export async function startLedger(t, serverName, { msEach, shaping, routerShaping }) {
  const { port, release } = await holdPort(t);
  await release();
  const env = { LEDGER: tempFile('ledger', ''), SECONDS_EACH: String(msEach / 1000) };
  const startAgain = () => SERVERS[serverName](t, { port, env });
  const server = await startAgain();
  const router = await startRouter(t, {
    supergraph: compose({ ledger: { sdl: ECHO.sdl, url: server.url } }),
    config: { include_subgraph_errors: { all: true }, traffic_shaping: { all: shaping, router: routerShaping } },
  });
  const idle = [];
  let count = 0;
  const send = async (isMutation) => {
    const id = `id${count++}`;
    const connection = idle.pop() ?? (await router.connect());
    const askedMs = Date.now();
    const { json } = await connection.exchange(postRequest({ query: isMutation ? MUTATION : QUERY, variables: { text: id } }));
    idle.push(connection);
    const isRight = json.data?.[isMutation ? 'store' : 'echo'] === id;
    return { id, isMutation, error: isRight ? undefined : JSON.stringify(json), askedMs, endMs: Date.now() };
  };
  const runs = () => [...readFileSync(env.LEDGER, 'utf8').matchAll(/(\S+) (\S+) (\S+)\n/g)]
    .map(([, id, start, end]) => ({ id, startMs: start * 1000, endMs: end * 1000 }));
  return { server, startAgain, send, runs };
}

/** Sends `atOnce` requests, and then `perSecond` for `ms` whatever comes of them. Every other is a mutation. */
export async function offer(send, { atOnce = 0, perSecond, ms }) {
  const results = [];
  const startMs = Date.now();
  for (let elapsed = 0; elapsed < ms; elapsed = Date.now() - startMs) {
    while (results.length < atOnce + (perSecond * elapsed) / 1000) results.push(send(results.length % 2 === 1));
    await sleep(2);
  }
  return { startMs, results: await Promise.all(results) };
}
