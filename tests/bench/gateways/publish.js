// Writes a whole run's figures, and the executor's and planner's, between the markers in docs/performance.md, and draws its chart.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus, release } from 'node:os';
import { fileURLToPath } from 'node:url';
import { CEILINGS, countShapes } from '../shapes.js';
import { PARTS } from './callgrind.js';
import { drawChart } from './chart.js';
import { figure, percent } from './report.js';
import { fastestPeer, median, peersOf } from './summary.js';

const PAGE = new URL('../../../docs/performance.md', import.meta.url);
const CHART = new URL('performance.svg', PAGE);
const MIN_BUSY = 0.8;

const grouped = (value) => (value >= 1000 ? Number(value.toPrecision(3)).toLocaleString('en') : figure(value));
const row = (cells) => `| ${cells.join(' | ')} |`;
const table = (titles, rows) => [titles, titles.map((_, column) => (column ? '--:' : '---')), ...rows].map(row).join('\n');

const peerNames = (workloads) => [...new Set(workloads.flatMap(({ gateways }) => peersOf(gateways).map(({ peer }) => peer)))];

function results(workloads) {
  const peers = peerNames(workloads);
  const titles = ['Workload', 'Router, µs', ...peers.map((peer) => `${peer}, µs`), 'Times the fastest peer', 'Hand-written, µs', 'Share of its speed'];
  const rows = workloads.map(({ name, gateways, gateways: { router, limit } }) => [
    `\`${name}\``,
    grouped(router.cpuUs),
    ...peers.map((title) => grouped(peersOf(gateways).find(({ peer }) => peer === title)?.cpuUs)),
    router.speedup ? `${figure(router.speedup)}×` : '-',
    grouped(limit?.cpuUs),
    percent(router.share),
    ...['p99Ms', 'peakRssMb'].map((key) => `${figure(router[key])} (${figure(peersOf(gateways).map((peer) => peer[key]).sort((a, b) => a - b)[0])})`),
  ]);
  return table([...titles, 'p99, ms (best peer)', 'Peak MB (best peer)'], rows);
}

function conditions(workloads, { rounds, duration, missingPeers }) {
  const busy = median(workloads.flatMap(({ gateways }) => fastestPeer(gateways)?.busy ?? []));
  const spread = Math.max(...workloads.map(({ gateways }) => gateways.router.cpuSpread));
  return [
    `Measured on ${cpus().length} cores (${cpus()[0].model.trim()}) under Linux ${release().match(/^\d+\.\d+/)}.`,
    `Medians of ${rounds} rounds of ${duration} s; half the interquartile range of the router's times is at most ${percent(spread)}.`,
    ...missingPeers.map((peer) => `**${peer} was not installed, and did not run.**`),
    ...(busy < MIN_BUSY ? [`The machine had other work: the peers got ${percent(busy)} of their core. Latencies and the start time suffer most from that.`] : []),
  ].join('\n');
}

function verdicts(targets) {
  const rows = targets.map(({ title, wanted, measured, holds }) => [title, wanted, measured, holds ? 'yes' : '**no**']);
  return table(['Target', 'Wanted', 'Measured', 'Holds'], rows);
}

function costs(workloads) {
  const withLimit = (router, limit) => (limit === '-' ? router : `${router} (${limit})`);
  const rows = workloads.filter(({ counts }) => counts.router).map(({ name, gateways, counts: { router, limit } }) => [
    `\`${name}\``,
    withLimit(percent(gateways.router.kernelShare), percent(gateways.limit?.kernelShare)),
    withLimit(figure(router.systemCalls), figure(limit?.systemCalls)),
    withLimit(grouped(router.instructions), grouped(limit?.instructions)),
    ...Object.values(router.shares).map(percent),
  ]);
  return table(['Workload', 'Time in the kernel', 'System calls', 'Instructions', ...Object.keys(PARTS)], rows);
}

const runBenchmark = (name) => execFileSync(fileURLToPath(new URL(`../../../build/release/tests/bench/${name}`, import.meta.url)), { encoding: 'utf8' });

function shapes() {
  const times = new Map([...runBenchmark('executor_bench').matchAll(/^(\S+) .* ([\d.]+) ns/gm)].map(([, name, ns]) => [name, ns]));
  const rows = countShapes().map(({ name, instructions }) => [`\`${name}\``, instructions.toFixed(0), CEILINGS[name], times.get(name)]);
  return table(['Shape', 'Instructions per value', 'Ceiling', 'ns per value'], rows);
}

function planning() {
  const lines = [...runBenchmark('planner_bench').matchAll(/^(\w)(.*?) +([\d.]+) ms +(.*)$/gm)];
  return table(['Task', 'CPU time, ms', 'Size'], lines.map(([, initial, rest, ms, size]) => [initial.toUpperCase() + rest, figure(Number(ms)), size]));
}

export function publish(workloads, targets, options) {
  const sections = {
    results: `${results(workloads)}\n\n${conditions(workloads, options)}`,
    targets: verdicts(targets),
    costs: costs(workloads),
    shapes: shapes(),
    planning: planning(),
  };
  let page = readFileSync(PAGE, 'utf8');
  for (const [name, text] of Object.entries(sections)) {
    const marked = new RegExp(`(<!-- ${name} -->\n)[^]*?(<!-- end -->)`);
    if (!marked.test(page)) throw new Error(`docs/performance.md has lost the markers around its ${name}`);
    page = page.replace(marked, (_, opening, closing) => `${opening}\n${text}\n\n${closing}`);
  }
  writeFileSync(PAGE, page);
  writeFileSync(CHART, drawChart(workloads.filter(({ gateways }) => gateways.router.speedup)));
}
