// A long run of mixed traffic on loopback, after which the router's memory must be small and flat.
//   --requests N  a tenth of them are operations never seen before
//   --clients N, --workers N
//   --seconds N   the run fails rather than take longer
import assert from 'node:assert/strict';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { readOptions } from '../e2e/lib/options.js';
import { soak } from './soak.js';

const MAX_PEAK_MB = 64;
const MAX_GROWTH_MB = 2;
// A shorter run may spend its second quarter still filling the operation cache.
const REQUESTS_TO_SETTLE = 400_000;

const options = readOptions({ requests: 1_000_000, clients: 32, workers: 2, seconds: 1800 });

function onSample({ number, residentMb, descriptors }) {
  const seconds = (performance.now() / 1000).toFixed(0);
  console.log(`${String(number).padStart(9)} requests ${seconds.padStart(5)} s ${residentMb.toFixed(1).padStart(6)} MB resident ${descriptors} descriptors`);
}

const { counts, samples } = await outsideTest((t) => soak(t, { ...options, onSample }));

function meanOfQuarter(index) {
  const part = samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4);
  return part.reduce((sum, { residentMb }) => sum + residentMb, 0) / part.length;
}

const growthMb = meanOfQuarter(3) - meanOfQuarter(1);
const { peakMb } = samples.at(-1);
console.log(`Every answer was right: ${Object.entries(counts).map(([kind, count]) => `${count} ${kind}`).join(', ')}.`);
console.log(`Resident memory peaked at ${peakMb.toFixed(1)} MB, and grew by ${growthMb.toFixed(1)} MB from the second quarter to the last.`);

assert(peakMb < MAX_PEAK_MB, `the peak must be under ${MAX_PEAK_MB} MB`);
if (options.requests < REQUESTS_TO_SETTLE) console.log(`Growth is not judged below ${REQUESTS_TO_SETTLE} requests.`);
else assert(growthMb < MAX_GROWTH_MB, `the growth must be under ${MAX_GROWTH_MB} MB`);
