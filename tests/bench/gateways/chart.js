// The speed-ups as an SVG bar chart. It has no background, and its colours are legible on white and on black, since
// a page's theme need not be the one that the browser reports to an image.
import { figure } from './report.js';

const INK = '#77808a';
const ROUTER = '#2f81e0';
const LIMIT = '#c9821a';
const WIDTH = 640;
const LEFT = 124;
const RIGHT = 48;
const TOP = 60;
const BAR = 14;
const GAP = 12;

const text = (x, y, content, anchor = 'start') => `<text x="${x.toFixed(1)}" y="${y}" text-anchor="${anchor}">${content}</text>`;
const box = (x, y, width, height, fill) => `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${height}" fill="${fill}"/>`;

function legend() {
  const entries = [[LEFT, ROUTER, 'router'], [LEFT + 84, LIMIT, 'a program written for the one operation']];
  return entries.flatMap(([x, fill, label]) => [box(x, 32, 11, 11, fill), text(x + 16, 42, label)]);
}

export function drawChart(workloads) {
  const speedups = workloads.flatMap(({ gateways }) => Object.values(gateways).map(({ speedup }) => speedup));
  const unit = (WIDTH - LEFT - RIGHT) / Math.max(...speedups);
  const parts = [];
  let y = TOP;
  for (const { name, gateways } of workloads) {
    parts.push(text(LEFT - 10, y + BAR - 3, name, 'end'));
    for (const [gateway, fill] of [[gateways.router, ROUTER], [gateways.limit, LIMIT]]) {
      if (!gateway) continue;
      const width = gateway.speedup * unit;
      parts.push(box(LEFT, y, width, BAR, fill), text(LEFT + width + 6, y + BAR - 3, `${figure(gateway.speedup)}×`));
      y += BAR + 2;
    }
    y += GAP;
  }
  const title = 'Responses per second of CPU time, as a multiple of the fastest peer’s';
  const peerX = LEFT + unit;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 16}" viewBox="0 0 ${WIDTH} ${y + 16}" role="img"`,
    ` font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${INK}">`,
    `<title>${title}</title>`,
    `<text x="0" y="18" font-size="15" font-weight="bold">${title}</text>`,
    ...legend(),
    box(peerX.toFixed(1), TOP - 6, 1, y - TOP, INK),
    text(peerX, y + 9, 'the fastest peer', 'middle'),
    ...parts,
    '</svg>\n',
  ].join('\n');
}
