// The router under more load than it can serve, on the gateways' `heavy` workload. See docs/overload.md.
// Usage: make bench ONLY=backlog ARGS="[--router PATH] [--parts backlog,pause,shares,planning,pages]"
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import http2 from 'node:http2';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import { enterIsolation } from './gateways/isolation.js';
import { runLoads } from './gateways/load.js';
import { exchangeJson, freePort, HOST, waitUntilReady } from './gateways/loopback.js';
import { startProcess } from './gateways/processes.js';
import { startSubgraphs } from './gateways/subgraphs/index.js';
import { requestTemplate } from './gateways/template.js';
import { cpuMicroseconds, peakRssMb } from './gateways/usage.js';
import { workloads } from './gateways/workloads.js';

const SECONDS = 2;
const PAUSE_MS = 100;

const { values } = parseArgs({
  options: { router: { type: 'string', default: 'build/router' }, parts: { type: 'string', default: 'backlog,pause,shares,planning,pages' } },
});
const { status, cores } = enterIsolation();
if (!cores) process.exit(status);

const directory = mkdtempSync(join(tmpdir(), 'bench-'));
process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
const [bodyFile, configFile] = ['body.json', 'router.yaml'].map((name) => join(directory, name));
let backend, template;

async function useWorkload(name) {
  await backend?.stop();
  backend = await startSubgraphs(workloads[name].graph(), { delay: 0, cores }, directory);
  template = requestTemplate(workloads[name].operation);
  writeFileSync(bodyFile, template);
}

const round = (number, digits = 0) => Number(number.toFixed(digits));
const load = async (port, connections, seconds, rate) => (await runLoads([{ port, template, firstNumber: 1, directory, connections, seconds, rate }]))[0];
const faultsOf = (pid) => Number(readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ')[7]);
const h2load = (port, ...args) =>
  promisify(execFile)('h2load', [...args, '-H', 'content-type: application/json', '-d', bodyFile, `http://${HOST}:${port}/graphql`]);

async function withRouter({ workers = 1, budget = 0 }, use) {
  const port = await freePort();
  writeFileSync(configFile, JSON.stringify({ limits: { max_memory: budget } }));
  const flags = ['--supergraph', backend.supergraphFile, '--config', configFile, '--listen', `${HOST}:${port}`, '--workers', String(workers)];
  const router = startProcess([resolve(values.router), ...flags], { core: cores.gateway, logFile: join(directory, 'router.log') });
  try {
    await waitUntilReady(router, () => exchangeJson(port, '/graphql', { query: '{__typename}' }));
    await load(port, 2, 0.3);
    return await use(port, router.pid);
  } finally {
    await router.stop();
  }
}

const parts = {
  // The load stops at the first failure.
  async backlog() {
    const rows = [];
    for (const [clients, workers, budget] of [[64, 1, '80MiB'], [2000, 1, '80MiB'], [2000, 1, 0], [2000, 4, '80MiB']]) {
      rows.push(await withRouter({ workers, budget }, async (port, pid) => {
        const [before, faultsBefore] = [cpuMicroseconds(pid), faultsOf(pid)];
        const { requests, failed, seconds } = await load(port, clients, 2 * SECONDS);
        const cpuUs = round((cpuMicroseconds(pid) - before) / requests);
        const faults = round((faultsOf(pid) - faultsBefore) / requests, 1);
        return { clients, workers, budget: budget || 'default', failed, 'CPU µs': cpuUs, faults, rps: round(requests / seconds), 'peak MiB': round(peakRssMb(pid)) };
      }));
    }
    return rows;
  },

  // At 80% of capacity. The median is low only if the backlog lasted for less than half of the run: a second.
  async pause() {
    const rows = [];
    for (let run = 0; run < 3; run++) {
      rows.push(await withRouter({}, async (port, pid) => {
        const { requests, seconds } = await load(port, 64, 1);
        const rate = round((0.8 * requests) / seconds);
        const running = load(port, 2000, SECONDS, rate);
        await sleep(300);
        process.kill(pid, 'SIGSTOP');
        await sleep(PAUSE_MS);
        process.kill(pid, 'SIGCONT');
        const { failed, p50Ms, p99Ms } = await running;
        return { 'offered rps': rate, failed, 'p50 ms': round(p50Ms, 1), 'p99 ms': round(p99Ms, 1) };
      }));
    }
    return rows;
  },

  shares() {
    const clients = { 'HTTP/1.1, 200 connections': ['--h1', '-c200'], 'HTTP/2, 200 connections': ['-c200'], 'HTTP/2, 4 × 50 streams': ['-c4', '-m50'] };
    return withRouter({}, (port) => Promise.all(Object.entries(clients).map(async ([name, args]) => {
      const { stdout } = await h2load(port, ...args, `-D${SECONDS}`);
      return { clients: name, rps: round(stdout.match(/(\d+) 2xx/)[1] / SECONDS) };
    })));
  },

  planning() {
    const fragments = Array.from({ length: 10 }, (_, i) => `fragment F${i} on User { ${['a', 'b'].map((key) => `${key}: reviews { author { ...F${i + 1} } }`).join(' ')} }`);
    const costly = (n) => ({ query: `{ n${n}: user(id: "none") { ...F0 } } ${fragments.join(' ')} fragment F10 on User { id }` });
    return withRouter({}, async (port) => {
      const session = http2.connect(`http://${HOST}:${port}`);
      const started = performance.now();
      const answers = Array.from({ length: 30 }, (_, n) => new Promise((done) => {
        session.request({ ':method': 'POST', ':path': '/graphql', 'content-type': 'application/json' }).end(JSON.stringify(costly(n))).on('close', done).resume();
      }));
      await sleep(5);
      const asked = performance.now();
      await exchangeJson(port, '/graphql', { query: '{__typename}' });
      const waitedMs = round(performance.now() - asked, 1);
      await Promise.all(answers);
      session.close();
      return [{ 'ms for 30 costly operations': round(performance.now() - started), 'ms for another client': waitedMs }];
    });
  },

  async pages() {
    const rows = [];
    for (const workload of ['wide', 'blocks', 'list10k']) {
      await useWorkload(workload);
      for (const budget of [0, '80MiB']) {
        rows.push(await withRouter({ budget }, async (port, pid) => {
          const before = faultsOf(pid);
          const { requests, failed } = await load(port, workloads[workload].connections, 1);
          return { workload, budget: budget || 'default', failed, 'page faults a request': round((faultsOf(pid) - before) / requests, 1) };
        }));
      }
    }
    return rows;
  },
};

for (const name of values.parts.split(',')) {
  await useWorkload('heavy');
  console.log(name);
  console.table(await parts[name]());
}
await backend.stop();
