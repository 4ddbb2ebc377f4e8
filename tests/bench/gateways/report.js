// The results as text.

// About three significant digits, never an exponent.
export function figure(value) {
  if (value === undefined) return '-';
  if (value === 0) return '0';
  return value.toFixed(Math.min(3, Math.max(0, 2 - Math.floor(Math.log10(value)))));
}

export const percent = (share) => (share === undefined ? '-' : `${(share * 100).toFixed(0)}%`);
const kilobytes = (bytes) => figure(bytes / 1000);

const COLUMNS = [
  ['gateway', (g) => g.name],
  ['CPU µs', (g) => figure(g.cpuUs)],
  ['±', (g) => percent(g.cpuSpread)],
  ['CPU ×', (g) => figure(g.speedup)],
  ['of limit', (g) => percent(g.share)],
  ['kernel', (g) => percent(g.kernelShare)],
  ['rps', (g) => figure(g.rps)],
  ['busy', (g) => percent(g.busy)],
  ['p50 ms', (g) => figure(g.p50Ms)],
  ['p99 ms', (g) => figure(g.p99Ms)],
  ['peak MB', (g) => figure(g.peakRssMb)],
  ['idle MB', (g) => figure(g.idleRssMb)],
  ['start ms', (g) => figure(g.startMs)],
  ['fetches', (g) => figure(g.fetches)],
  ['entities', (g) => g.representations.toFixed(0)],
  ['out KB', (g) => kilobytes(g.fetchBytesOut)],
  ['in KB', (g) => kilobytes(g.fetchBytesIn)],
];

function table(gateways) {
  const rows = [COLUMNS.map(([title]) => title), ...gateways.map((g) => COLUMNS.map(([, cell]) => cell(g)))];
  const widths = COLUMNS.map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]));
  return rows.map((row) => row.map(pad).join('  '));
}

const notes = ({ name, failure, flags }) =>
  failure ? [`FAILED ${name}: ${failure}`] : flags.map((flag) => `FLAGGED ${name}: ${flag}`);

export function formatWorkload({ name, connections, gateways: byName, counts }) {
  const gateways = Object.values(byName);
  const measured = gateways.filter(({ failure }) => !failure);
  const lines = [`${name}: ${connections} connections`];
  if (measured.length > 0) {
    lines[0] += `, ${kilobytes(measured[0].responseBytes)} KB response`;
    lines.push(...table(measured));
  }
  for (const [gateway, { requests, instructions, systemCalls }] of Object.entries(counts)) {
    lines.push(`${gateway}: ${figure(instructions)} instructions and ${figure(systemCalls)} system calls a request, over ${requests}`);
  }
  return [...lines, ...gateways.flatMap(notes), ''].join('\n');
}

export const formatTargets = (targets) =>
  targets.map(({ holds, title, measured, wanted }) => `${holds ? 'holds ' : 'MISSED'}  ${title}: ${measured} (${wanted})`).join('\n');
