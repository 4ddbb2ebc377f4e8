// Successes against offered load in front of Starman, with and without `max_connections`. Prints a chart, and draws
// it in build/bench/overload.svg.
import { mkdirSync, writeFileSync } from 'node:fs';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { ROOT } from '../e2e/lib/index.js';
import { offer, startLedger } from '../e2e/subgraph/ledger.js';

const [WORKERS, MS_EACH, TIMEOUT_MS] = [5, 50, 1000];
const [SETTLING_MS, MEASURED_MS] = [1000, 3000];
const LOADS = [0.5, 0.9, 1.25, 2, 5, 10];
const SERIES = [
  { name: `max_connections: ${WORKERS}`, colour: '#0969da', shaping: { max_connections: WORKERS } },
  { name: 'no max_connections', colour: '#bc4c00', shaping: {} },
];

const start = (t, shaping) => startLedger(t, 'Starman', { msEach: MS_EACH, shaping: { ...shaping, timeout: `${TIMEOUT_MS}ms` } });

function successesPerSecond(results, startMs) {
  const isMeasured = ({ error, endMs }) => !error && endMs >= startMs + SETTLING_MS && endMs < startMs + SETTLING_MS + MEASURED_MS;
  return (results.filter(isMeasured).length * 1000) / MEASURED_MS;
}

/** With one client for each of Starman's workers, so that nothing waits. */
async function measureCapacity(t) {
  const { send } = await start(t, { connection_reuse: 'always' });
  const results = [];
  const startMs = Date.now();
  await Promise.all(Array.from({ length: WORKERS }, async () => {
    while (Date.now() < startMs + SETTLING_MS + MEASURED_MS) results.push(await send(false));
  }));
  return successesPerSecond(results, startMs);
}

/** An overload begins with the backlog that it would build in time. */
async function measure(t, shaping, load, capacity) {
  const { send, runs } = await start(t, shaping);
  const atOnce = load > 1 ? (capacity * TIMEOUT_MS) / 1000 : 0;
  const { startMs, results } = await offer(send, { atOnce, perSecond: load * capacity, ms: SETTLING_MS + MEASURED_MS });
  const ran = new Set(runs().map(({ id }) => id));
  const mutations = results.filter(({ id, isMutation }) => isMutation && ran.has(id));
  return { load, share: successesPerSecond(results, startMs) / capacity, ran: mutations.length, misreported: mutations.filter(({ error }) => error).length };
}

function draw(series) {
  const x = (load) => Math.round(70 + (540 * Math.log(load / LOADS[0])) / Math.log(LOADS.at(-1) / LOADS[0]));
  const y = (share) => Math.round(250 - 200 * share);
  const text = (left, top, anchor, words, colour = '#1f2328') => `<text x="${left}" y="${top}" text-anchor="${anchor}" fill="${colour}">${words}</text>`;
  return [
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 300" width="640" font-family="sans-serif" font-size="13">',
    '<rect width="640" height="300" fill="#fff"/>',
    text(20, 24, 'start', 'Successes, as a share of capacity'),
    text(340, 292, 'middle', 'Offered load, as a multiple of capacity'),
    ...[0, 0.25, 0.5, 0.75, 1].map((share) => `<path d="M70 ${y(share)}H610" stroke="#d1d9e0"/>${text(60, y(share) + 4, 'end', `${share * 100}%`)}`),
    ...LOADS.map((load) => text(x(load), 270, 'middle', load)),
    ...series.flatMap(({ name, colour, points }) => [
      `<polyline points="${points.map(({ load, share }) => `${x(load)},${y(share)}`).join(' ')}" fill="none" stroke="${colour}" stroke-width="2"/>`,
      ...points.map(({ load, share }) => `<circle cx="${x(load)}" cy="${y(share)}" r="3" fill="${colour}"/>`),
      text(610, y(points.at(-1).share) - 12, 'end', name, colour),
    ]),
    '</svg>\n',
  ].join('\n');
}

const capacity = await outsideTest(measureCapacity);
console.log(`Capacity: ${Math.round(capacity)} requests/s`);
const series = SERIES.map((one) => ({ ...one, points: [] }));
for (const { name, shaping, points } of series) {
  console.log(`\n${name}\nOffered  ${'Successes, of capacity'.padEnd(49)}Mutations that ran and were reported as failed`);
  for (const load of LOADS) {
    const point = await outsideTest((t) => measure(t, shaping, load, capacity));
    const bar = `${'#'.repeat(Math.round(point.share * 40))} ${Math.round(point.share * 100)}%`;
    console.log(`${`${load}x`.padStart(7)}  ${bar.padEnd(49)}${point.misreported} of ${point.ran}`);
    points.push(point);
  }
}
mkdirSync(`${ROOT}/build/bench`, { recursive: true });
writeFileSync(`${ROOT}/build/bench/overload.svg`, draw(series));
