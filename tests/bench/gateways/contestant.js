// One gateway process under one workload: start, warm-up, measured rounds.
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { countPerRequest, underCallgrind } from './callgrind.js';
import { gateways } from './contestants/index.js';
import { runLoads } from './load.js';
import { exchangeJson, freePort, waitUntilReady } from './loopback.js';
import { startProcess } from './processes.js';
import { checkProduction, EXPORT_DELAY_MS } from './production.js';
import { cpuMicroseconds, kernelShare, peakRssMb, rssMb } from './usage.js';

const MIN_COMPRESSED_BYTES = 1024;
const REQUESTS_FOR_A_TRACE = 200;
const SETTLE_MS = 200;
const COUNTING_SECONDS = 2;

export class Contestant {
  #arena;
  #directory;
  #port;
  #process;
  #nextNumber = 1;
  #lastResponse;
  #totals = { requests: 0, fetches: 0, withTenant: 0, uncompressedSamples: 0 };

  // arena: { workload, options, directory, backend, template, connections, rate, check, production, beside, isShared }, shared by all.
  constructor(name, arena) {
    this.#arena = arena;
    this.#directory = `${arena.directory}/gateway-${name}`;
    this.record = { name, peer: gateways[name].peer, rounds: [] };
  }

  async start({ profile } = {}) {
    const { workload, options, backend, production, isShared } = this.#arena;
    const directory = this.#directory;
    mkdirSync(directory, { recursive: true });
    const port = (this.#port = await freePort());
    const { command, env } = gateways[this.record.name].prepare({ ...backend, port, directory, options, workload, profile, production, isShared });

    this.#process = startProcess(profile ? underCallgrind(profile, command) : command, {
      core: options.cores.gateway,
      logFile: `${directory}/output.log`,
      env: { HOME: directory, ...env },
    });
    const started = performance.now();
    await waitUntilReady(this.#process, () => exchangeJson(port, '/graphql', { query: '{__typename}' }, production && { authorization: production.authorization }));
    this.record.startMs = performance.now() - started;
    await sleep(SETTLE_MS);
    this.record.idleRssMb = rssMb(this.#process.pid);

    // Alone and first, so nothing can have been cached or shared: the yardstick for the rounds.
    this.record.first = await this.#run({ connections: 1, seconds: 1, count: 1 });
    this.record.firstResponse = this.#lastResponse;
  }

  async warmUp() {
    await this.#runAll(this.#arena.options.warmup);
  }

  async measureRound() {
    this.record.rounds.push(await this.#runAll(this.#arena.options.duration));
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

  // All gateways share the collector, so it is watched only once the others have sent what they had.
  async checkProduction() {
    const settledSpanBytes = async () => (await sleep(3 * EXPORT_DELAY_MS).then(this.#arena.backend.counters)).spanBytes;
    const before = await settledSpanBytes();
    await this.#run({ connections: 1, seconds: 10, count: REQUESTS_FOR_A_TRACE });
    const spanBytes = (await settledSpanBytes()) - before;
    await checkProduction(this.#port, { ...this.#totals, spanBytes, logLines: this.#process.logLines() });
  }

  async fail(error) {
    this.record.failure = [error.message, this.#process?.logTail()].filter(Boolean).join('\n');
    await this.stop();
  }

  async stop() {
    await this.#process?.stop();
  }

  #runAll(seconds) {
    const { connections, rate, beside } = this.#arena;
    return this.#run({ connections, rate, seconds }, beside);
  }

  // Loads the gateway, checks its answers and returns the figures, per client request. The work for the requests
  // `beside` those counts too, but their latencies do not.
  async #run(limits, beside) {
    const { backend, template, check, production } = this.#arena;
    const directory = this.#directory;
    const target = { port: this.#port, template, firstNumber: this.#nextNumber, directory, headers: production?.headers, ...limits };
    const targets = beside ? [target, { ...target, ...beside, directory: `${directory}/beside` }] : [target];

    const before = await backend.counters();
    const cpuBefore = cpuMicroseconds(this.#process.pid);
    const loads = await runLoads(targets);
    const cpu = cpuMicroseconds(this.#process.pid) - cpuBefore;
    const after = await backend.counters();

    const [load] = loads;
    this.#nextNumber += load.requests;
    this.#lastResponse = load.samples.at(-1)?.response;
    for (const { samples, failed, requests } of loads) {
      samples.forEach(check);
      if (failed > 0) throw new Error(`${failed} responses had errors or a status other than 200`);
      this.#totals.requests += requests;
      this.#totals.uncompressedSamples += samples.filter(({ response, isCompressed }) => !isCompressed && response.length > MIN_COMPRESSED_BYTES).length;
    }
    this.#totals.fetches += after.requests - before.requests;
    this.#totals.withTenant += after.withTenant - before.withTenant;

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
