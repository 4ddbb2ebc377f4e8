// Writes a whole run's figures between the markers in docs/performance.md, and draws its chart.
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus, release } from 'node:os';
import { drawChart } from './chart.js';
import { figure, percent } from './report.js';

const PAGE = new URL('../../../docs/performance.md', import.meta.url);
const CHART = new URL('performance.svg', PAGE);
const GENERATED = /(<!-- figures -->\n)[^]*(<!-- end of figures -->)/;

const grouped = (value) => (value >= 1000 ? Number(value.toPrecision(3)).toLocaleString('en') : figure(value));
const row = (cells) => `| ${cells.join(' | ')} |`;
const table = (titles, rows) => [titles, titles.map((_, column) => (column ? '--:' : '---')), ...rows].map(row).join('\n');

function results(workloads) {
  const titles = ['Workload', 'Router, µs', 'Grafbase, µs', 'Speed-up', 'Limit, µs', 'Share of the limit’s speed'];
  const rows = workloads.map(({ name, gateways: { router, grafbase, limit } }) => [
    `\`${name}\``,
    grouped(router.cpuUs),
    grouped(grafbase.cpuUs),
    `${figure(router.speedup)}×`,
    grouped(limit?.cpuUs),
    percent(router.share),
    ...['p99Ms', 'peakRssMb'].map((key) => `${figure(router[key])} (${figure(grafbase[key])})`),
  ]);
  return table([...titles, 'p99, ms (Grafbase)', 'Peak MB (Grafbase)'], rows);
}

function conditions(workloads, { rounds, duration }) {
  const { dependencies } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));
  const spread = Math.max(...workloads.map(({ gateways }) => gateways.router.cpuSpread));
  return (
    `Measured on ${cpus().length} cores (${cpus()[0].model.trim()}) under Linux ${release().match(/^\d+\.\d+/)}, ` +
    `against Grafbase's command-line tool ${Object.values(dependencies)[0]}.\n` +
    `Medians of ${rounds} rounds of ${duration} s; half the interquartile range of the router's times is at most ${percent(spread)}.`
  );
}

export function publish(workloads, targets, options) {
  const verdicts = targets.map(({ title, wanted, measured, holds }) => [title, wanted, measured, holds ? 'yes' : '**no**']);
  const figures = [results(workloads), conditions(workloads, options), table(['Target', 'Wanted', 'Measured', 'Holds'], verdicts)];
  const page = readFileSync(PAGE, 'utf8');
  if (!GENERATED.test(page)) throw new Error('docs/performance.md has lost the markers around its figures');
  writeFileSync(PAGE, page.replace(GENERATED, (_, opening, closing) => `${opening}${figures.join('\n\n')}\n${closing}`));
  writeFileSync(CHART, drawChart(workloads));
}
