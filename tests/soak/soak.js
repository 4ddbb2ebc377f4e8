import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { compose, startRouter } from '../e2e/lib/index.js';
import { SDL } from './graph.js';
import { startSubgraphs } from './subgraphs.js';
import { kindOf, MIX } from './traffic.js';

const SAMPLES = 20;
const CONFIG = { traffic_shaping: { subgraphs: { silent: { timeout: '100ms' } } } };

function measure(pid) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const megabytes = (name) => (1024 * Number(status.match(new RegExp(`${name}:\\s*(\\d+)`))[1])) / 1e6;
  return { residentMb: megabytes('VmRSS'), peakMb: megabytes('VmHWM'), descriptors: readdirSync(`/proc/${pid}/fd`).length };
}

/** Sends the mix and checks every answer. Gives the count of each kind, and evenly spaced samples of the process. */
export async function soak(t, { requests, clients, workers, seconds, onSample }) {
  const { origin, mutations } = await startSubgraphs(t);
  const supergraph = compose(Object.fromEntries(Object.entries(SDL).map(([name, sdl]) => [name, { sdl, url: `${origin}/${name}` }])));
  const router = await startRouter(t, { supergraph, config: CONFIG, workers });

  const deadline = performance.now() + 1000 * seconds;
  const counts = {};
  const samples = [];
  let sent = 0;

  const runClient = async () => {
    const connection = await router.connect();
    while (sent < requests) {
      const number = ++sent;
      const kind = kindOf(number);
      counts[kind] = (counts[kind] ?? 0) + 1;
      try {
        assert(performance.now() < deadline, `the run is over its ${seconds} s`);
        await MIX[kind][0](connection, number, router.address);
      } catch (error) {
        sent = requests;
        throw router.child.failure(`request ${number} (${kind}): ${error.message}`);
      }
      if (number % Math.ceil(requests / SAMPLES) === 0) {
        samples.push({ number, ...measure(router.child.pid) });
        onSample?.(samples.at(-1));
      }
    }
  };
  await Promise.all(Array.from({ length: clients }, runClient));

  assert.deepEqual([mutations.length, new Set(mutations).size], [counts.mutation, counts.mutation], 'each mutation runs once');
  return { counts, samples };
}
