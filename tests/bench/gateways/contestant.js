// One gateway process under one workload: start, warm-up, measured rounds.
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { countPerRequest, underCallgrind } from './callgrind.js';
import { gateways } from './contestants/index.js';
import { runLoad } from './load.js';
import { exchangeJson, freePort, waitUntilReady } from './loopback.js';
import { startProcess } from './processes.js';
import { cpuMicroseconds, kernelShare, peakRssMb, rssMb } from './usage.js';

const SETTLE_MS = 200;
const COUNTING_SECONDS = 2;

export class Contestant {
  #arena;
  #directory;
  #port;
  #process;
  #nextNumber = 1;
  #lastResponse;

  // arena: { workload, options, directory, backend, template, connections, check }, shared by all contestants.
  constructor(name, arena) {
    this.#arena = arena;
    this.#directory = `${arena.directory}/gateway-${name}`;
    this.record = { name, peer: gateways[name].peer, rounds: [] };
  }

  async start({ profile } = {}) {
    const { workload, options, backend } = this.#arena;
    const directory = this.#directory;
    mkdirSync(directory, { recursive: true });
    const port = (this.#port = await freePort());
    const { command, env } = gateways[this.record.name].prepare({ ...backend, port, directory, options, workload, profile });

    this.#process = startProcess(profile ? underCallgrind(profile, command) : command, {
      core: options.cores.gateway,
      logFile: `${directory}/output.log`,
      env: { HOME: directory, ...env },
    });
    const started = performance.now();
    await waitUntilReady(this.#process, () => exchangeJson(port, '/graphql', { query: '{__typename}' }));
    this.record.startMs = performance.now() - started;
    await sleep(SETTLE_MS);
    this.record.idleRssMb = rssMb(this.#process.pid);

    // Alone and first, so nothing can have been cached or shared: the yardstick for the rounds.
    this.record.first = await this.#run({ connections: 1, seconds: 1, count: 1 });
    this.record.firstResponse = this.#lastResponse;
  }

  async warmUp() {
    const { options, connections } = this.#arena;
    await this.#run({ connections, seconds: options.warmup });
  }

  async measureRound() {
    const { options, connections } = this.#arena;
    this.record.rounds.push(await this.#run({ connections, seconds: options.duration }));
    this.record.peakRssMb = peakRssMb(this.#process.pid);
    this.record.kernelShare = kernelShare(this.#process.pid);
  }

  // Runs the gateway under callgrind from start to stop. Gives its instructions and system calls per request.
  async count() {
    const { workload, options, connections } = this.#arena;
    const profile = `${options.profiles ?? this.#directory}/${workload}-${this.record.name}.callgrind`;
    try {
      await this.start({ profile });
      await this.#run({ connections, seconds: options.warmup });
      const load = async () => (await this.#run({ connections, seconds: COUNTING_SECONDS })).requests;
      return await countPerRequest(this.#process.pid, profile, load);
    } finally {
      await this.stop();
    }
  }

  async fail(error) {
    this.record.failure = [error.message, this.#process?.logTail()].filter(Boolean).join('\n');
    await this.stop();
  }

  async stop() {
    await this.#process?.stop();
  }

  // Loads the gateway, checks its answers and returns the figures, per client request.
  async #run(limits) {
    const { backend, template, check } = this.#arena;
    const target = { port: this.#port, template, firstNumber: this.#nextNumber, directory: this.#directory };

    const before = await backend.counters();
    const cpuBefore = cpuMicroseconds(this.#process.pid);
    const load = await runLoad({ ...target, ...limits });
    const cpu = cpuMicroseconds(this.#process.pid) - cpuBefore;
    const after = await backend.counters();

    this.#nextNumber += load.requests;
    this.#lastResponse = load.samples.at(-1)?.response;
    load.samples.forEach(check);
    if (load.failed > 0) throw new Error(`${load.failed} responses had errors or a status other than 200`);

    const perRequest = (counter) => (after[counter] - before[counter]) / load.requests;
    return {
      requests: load.requests,
      cpuUs: cpu / load.requests,
      rps: load.requests / load.seconds,
      busy: cpu / 1e6 / load.seconds,
      p50Ms: load.p50Ms,
      p99Ms: load.p99Ms,
      responseBytes: load.responseBytes / load.requests,
      fetches: perRequest('requests'),
      fetchMisses: perRequest('misses'),
      fetchBytesOut: perRequest('requestBytes'),
      fetchBytesIn: perRequest('responseBytes'),
      representations: perRequest('representations'),
    };
  }
}
