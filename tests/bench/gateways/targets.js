// What the router is held to. A target whose gateways or workloads did not run is left out.
import { figure, percent } from './report.js';
import { median } from './summary.js';

export const SPEEDUPS = { heavy: 10, small: 7, single: 6, wide: 6, list10k: 5, cold: 4 };
const SHARE_OF_LIMIT = 0.8;
const TENFOLD_COST = 11;
const IDLE_MB = 16;
const HEAVY_PEAK_MB = 32;
const START_MS = 30;

const times = (value) => `${figure(value)}×`;
const megabytes = (value) => `${figure(value)} MB`;
const milliseconds = (value) => `${figure(value)} ms`;

function target(title, value, format, { least, most }) {
  if (!Number.isFinite(value) || (least ?? most) === undefined) return [];
  const wanted = `${least ? 'at least' : 'at most'} ${format(least ?? most).replace(/\.0+\b/, '')}`;
  return [{ title, measured: format(value), wanted, holds: least ? value >= least : value <= most }];
}

// Returns [{ title, measured, wanted, holds }].
export function judgeTargets(workloads) {
  const router = Object.fromEntries(workloads.map(({ name, gateways }) => [name, gateways.router]));
  const runs = Object.entries(router);
  const ofEach = (key) => runs.map(([, run]) => run[key]);
  const latencyShares = workloads.map(({ gateways }) => gateways.router.p99Ms / gateways.grafbase?.p99Ms);
  return [
    ...runs.flatMap(([name, run]) => target(`${name} against Grafbase`, run.speedup, times, { least: SPEEDUPS[name] })),
    ...runs.flatMap(([name, run]) => target(`${name}, share of the limit's speed`, run.share, percent, { least: SHARE_OF_LIMIT })),
    ...target("p99 latency as a share of Grafbase's, at worst", Math.max(...latencyShares), percent, { most: 1 }),
    ...target('CPU time of wide10k against wide', router.wide10k?.cpuUs / router.wide?.cpuUs, times, { most: TENFOLD_COST }),
    ...target('resident memory when idle', Math.max(...ofEach('idleRssMb')), megabytes, { most: IDLE_MB }),
    ...target('resident memory at the peak of heavy', router.heavy?.peakRssMb, megabytes, { most: HEAVY_PEAK_MB }),
    ...target('from exec to the first answer, median', median(ofEach('startMs')), milliseconds, { most: START_MS }),
  ];
}
