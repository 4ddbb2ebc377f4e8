// What the router is held to. A target whose gateways or workloads did not run is left out.
import { figure, percent } from './report.js';
import { median, peersOf } from './summary.js';

const SPEEDUPS = { heavy: 7, small: 4.5, single: 6, wide: 9, list10k: 6, cold: 10, blocks: 7, perl: 6, inline: 10, shared: 2, production: 4, 'production-single': 4 };
const SHARES_OF_LIMIT = { heavy: 0.85, small: 0.85, wide: 0.85 };
const TENFOLD_COST = 11;
const MEMORY_PER_ANSWER = 8;
const IDLE_MB = 16;
const HEAVY_PEAK_MB = 32;
const MIXED_P99_MS = 10;
const START_MS = 30;

const times = (value) => `${figure(value)}×`;
const megabytes = (value) => `${figure(value)} MB`;
const milliseconds = (value) => `${figure(value)} ms`;

function target(title, value, format, { least, most }) {
  if (!Number.isFinite(value) || (least ?? most) === undefined) return [];
  const wanted = `${least ? 'at least' : 'at most'} ${format(least ?? most).replace(/\.0+\b|(?<=\.\d)0\b/, '')}`;
  return [{ title, measured: format(value), wanted, holds: least ? value >= least : value <= most }];
}

// Returns [{ title, measured, wanted, holds }].
export function judgeTargets(workloads) {
  const router = Object.fromEntries(workloads.map(({ name, gateways }) => [name, gateways.router]));
  const runs = Object.entries(router);
  const ofEach = (key) => runs.map(([, run]) => run[key]);
  const worstShare = (key) => Math.max(...workloads.flatMap(({ gateways }) => peersOf(gateways).map((peer) => gateways.router[key] / peer[key])));
  const tenfold = (large, small) => target(`CPU time of ${large} against ${small}`, router[large]?.cpuUs / router[small]?.cpuUs, times, { most: TENFOLD_COST });
  // Smaller answers are lost in the memory that does not depend on them.
  const memoryPerAnswer = workloads
    .filter(({ gateways }) => gateways.router.responseBytes > 1e6)
    .map(({ connections, gateways: { router: run } }) => ((run.peakRssMb - run.idleRssMb) * 2 ** 20) / (connections * run.responseBytes));
  return [
    ...runs.flatMap(([name, run]) => target(`${name} against the fastest peer`, run.speedup, times, { least: SPEEDUPS[name] })),
    ...runs.flatMap(([name, run]) => target(`${name}, share of the hand-written gateway's speed`, run.share, percent, { least: SHARES_OF_LIMIT[name] })),
    ...target("p99 latency as a share of any peer's, at worst", worstShare('p99Ms'), percent, { most: 1 }),
    ...target('p99 latency of the small queries in mixed', router.mixed?.p99Ms, milliseconds, { most: MIXED_P99_MS }),
    ...target("peak memory as a share of any peer's, at worst", worstShare('peakRssMb'), percent, { most: 1 }),
    ...target('memory for each answer of over 1 MB against its size, at worst', Math.max(...memoryPerAnswer), times, { most: MEMORY_PER_ANSWER }),
    ...tenfold('wide10k', 'wide'),
    ...tenfold('blocks20k', 'blocks'),
    ...target('resident memory when idle', Math.max(...ofEach('idleRssMb')), megabytes, { most: IDLE_MB }),
    ...target('resident memory at the peak of heavy', router.heavy?.peakRssMb, megabytes, { most: HEAVY_PEAK_MB }),
    ...target('from exec to the first answer, median', median(ofEach('startMs')), milliseconds, { most: START_MS }),
  ];
}
