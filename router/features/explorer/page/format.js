// Numbers, names and colours, as the panel shows them.
import { recall, remember } from './storage.js';

export function formatTime(us) {
  if (us >= 1e6) return `${Number((us / 1e6).toFixed(2))} s`;
  return `${Number((us / 1e3).toFixed(us >= 1e5 ? 0 : us >= 1e3 ? 1 : 2))} ms`;
}

export function formatBytes(bytes) {
  if (bytes >= 1e6) return `${(bytes / 1e6).toFixed(1)} MB`;
  return bytes >= 1e3 ? `${(bytes / 1e3).toFixed(1)} kB` : `${bytes} B`;
}

export const count = (number, noun, plural = `${noun}s`) => `${number} ${number === 1 ? noun : plural}`;

export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

/** What a fetch may use an input for. */
export const USES = { key: 'key', requires: '@requires', context: '@fromContext' };

/** The name of an input's field, without its type. */
export const nameOf = ({ field }) => field.split('.').at(-1);

// Chroma and hue in OKLCH: strong ones, and then muted ones. None is red, which is for errors.
const TINTS = [0.15, 0.06].flatMap((chroma) => [255, 62, 155, 310, 205, 100, 350, 130, 282].map((hue) => `${chroma} ${hue}`));
let tints = new Map(recall('subgraphTints') ?? []);

function tintOf(subgraph) {
  if (!tints.has(subgraph)) {
    const uses = TINTS.map((tint) => [...tints.values()].filter((other) => other === tint).length);
    tints.set(subgraph, TINTS[uses.indexOf(Math.min(...uses))]);
    remember('subgraphTints', [...tints]);
  }
  return tints.get(subgraph);
}

/** A subgraph keeps its colour for as long as it is in the supergraph, also when the page is opened again. */
export function assignColours(subgraphs) {
  tints = new Map([...tints].filter(([name]) => subgraphs.includes(name)));
  subgraphs.forEach(tintOf);
}

/** The style that colours an element as a subgraph. */
export const colourOf = (subgraph) => ({ '--tint': tintOf(subgraph) });
