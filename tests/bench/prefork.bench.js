// Latency in front of default Starman and Puma, beside Apollo Gateway; then what `connection_reuse: auto` costs
// against a server that needs no such care. Usage: node prefork.bench.js [prefork|reuse]
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { Client } from '../e2e/lib/client.js';
import { defer, ROOT, startRouter, tempFile } from '../e2e/lib/index.js';
import { Child } from '../e2e/lib/process.js';
import { runClients, SERVERS, supergraphFor } from '../e2e/subgraph/prefork.js';

const APOLLO = `${ROOT}/tests/bench/apollo`;
const PREFORK_MS = 3000;
const ROUND_MS = 500;
const ROUNDS = 9;

async function startNode(t, ...args) {
  const env = { PATH: process.env.PATH, NODE_ENV: 'production', APOLLO_TELEMETRY_DISABLED: 'true' };
  const child = new Child([process.execPath, ...args], { env });
  defer(t, () => {
    child.killGroup();
    return child.waitForExit();
  });
  const [, port] = await child.waitForLog(/listening at http:\/\/[\d.]+:(\d+)\//);
  return Object.assign(new Client(), { address: { host: '127.0.0.1', port: Number(port) } });
}

const routerWith = (reuse) => (t, supergraph) => startRouter(t, { supergraph, config: { traffic_shaping: { all: { connection_reuse: reuse } } } });
const GATEWAYS = {
  'router, auto (default)': routerWith('auto'),
  'router, never': routerWith('never'),
  'router, always': routerWith('always'),
  'Apollo Gateway': (t, supergraph) => startNode(t, `${APOLLO}/gateway.js`, tempFile('supergraph.graphql', supergraph)),
};

async function load(gateways, clients, durationMs) {
  const end = performance.now() + durationMs;
  const latencies = (await runClients(gateways, clients, () => performance.now() > end)).flat();
  return latencies.sort((a, b) => a - b);
}

const quantile = (sorted, share) => sorted[Math.floor((sorted.length - 1) * share)];
const median = (values) => quantile([...values].sort((a, b) => a - b), 0.5);
const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);

async function measurePrefork(t, server, startGateway, clients) {
  const gateways = await Promise.all(clients.map(() => startGateway(t, supergraphFor(server))));
  for (const gateway of gateways) await load([gateway], [1], 300);
  const latencies = await load(gateways, clients, PREFORK_MS);
  return [(latencies.length * 1000) / PREFORK_MS, ...[0.5, 0.99, 1].map((share) => quantile(latencies, share))].map(Math.round);
}

async function comparePrefork() {
  if (!existsSync(`${APOLLO}/node_modules`)) execFileSync('npm', ['ci', '--ignore-scripts'], { cwd: APOLLO, stdio: 'inherit' });
  printRow('Server', 'Gateway', 'Replicas', 'Requests/s', 'Median ms', 'p99 ms', 'Slowest ms');
  for (const [serverName, startServer] of Object.entries(SERVERS)) {
    await outsideTest(async (t) => {
      const server = await startServer(t);
      for (const [name, startGateway] of Object.entries(GATEWAYS)) {
        for (const clients of [[32], [16, 16]]) {
          printRow(serverName, name, clients.length, ...(await outsideTest((inner) => measurePrefork(inner, server, startGateway, clients))));
        }
      }
    });
  }
}

/** The routers take turns, so that they share the machine's noise. */
async function measureReuse(t, clients) {
  const server = await startNode(t, `${ROOT}/tests/bench/event-server.js`);
  const accepted = async () => (await server.get('/')).json;
  const [always, auto] = await Promise.all(['always', 'auto'].map((reuse) => routerWith(reuse)(t, supergraphFor(server))));
  const rounds = [];
  for (let round = 0; round <= ROUNDS; round++) {
    const full = (await load([always], [clients], ROUND_MS)).length;
    const before = await accepted();
    const count = (await load([auto], [clients], ROUND_MS)).length;
    rounds.push({ full, count, connections: (await accepted()) - before - 1 });
  }
  const typical = (pick) => Math.round(median(rounds.slice(1).map(pick)));
  const perSecond = (name) => typical((round) => (round[name] * 1000) / ROUND_MS);
  return [perSecond('full'), perSecond('count'), `${typical(({ full, count }) => (100 * count) / full)}%`, perSecond('connections')];
}

async function compareReuse() {
  printRow('Clients', 'always, requests/s', 'auto, requests/s', 'Share', 'auto, new connections/s');
  for (const clients of [1, 8, 32, 128]) printRow(clients, ...(await outsideTest((t) => measureReuse(t, clients))));
}

const [part] = process.argv.slice(2);
if (part !== 'reuse') await comparePrefork();
if (part !== 'prefork') await compareReuse();
