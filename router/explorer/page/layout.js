// Lays a plan out from the top down. Rows of fetches alternate with rows of labels, and an edge has a slot of
// its own in each row that it crosses, so that no line runs through a box.
import { sum } from './format.js';

const NODE = { width: 216, height: 60 };
const LABEL = { characterWidth: 6.7, lineHeight: 14, padding: 14, maxWidth: 200 };
const [ROW_GAP, SLOT_GAP, MARGIN] = [13, 16, 4];
const USES = { key: 'key', requires: '@requires', context: '@fromContext' };

function labelLines(fetch, from) {
  return Object.entries(USES).flatMap(([use, word]) => {
    const inputs = fetch.inputs.filter((input) => input.from === from && input.use === use);
    const names = new Set(inputs.map(({ field }) => field.split('.').at(-1)));
    return names.size > 0 ? `${word} ${[...names].join(' ')}` : [];
  });
}

function labelSize(lines) {
  if (lines.length === 0) return { width: 0, height: 0 };
  const width = Math.max(...lines.map(({ length }) => length)) * LABEL.characterWidth + LABEL.padding;
  return { width: Math.min(width, LABEL.maxWidth), height: lines.length * LABEL.lineHeight + 4 };
}

/** Puts each slot below those that lead to it, as nearly as its neighbours allow. `x` is a slot's middle. */
function placeRow(row) {
  for (const slot of row) slot.wanted = sum(slot.parents, ({ x }) => x) / (slot.parents.length || 1);
  row.sort((a, b) => a.wanted - b.wanted);
  let edge = -Infinity;
  for (const slot of row) {
    slot.x = Math.max(slot.wanted, edge + SLOT_GAP + slot.width / 2);
    edge = slot.x + slot.width / 2;
  }
  const drift = sum(row, ({ x, wanted }) => x - wanted) / row.length;
  for (const slot of row) slot.x -= drift;
}

function pathThrough([source, ...slots]) {
  let [x, y] = [source.x, source.y + source.height];
  let path = `M${x},${y}`;
  for (const slot of slots) {
    const middle = (y + slot.rowTop) / 2;
    path += `C${x},${middle} ${slot.x},${middle} ${slot.x},${slot.rowTop}`;
    [x, y] = [slot.x, slot.rowBottom];
    if (!slot.fetch) path += `V${y}`;
  }
  return path;
}

/** Gives `{ width, height, nodes, edges }`. A node and an edge's label have `x`, `y`, `width` and `height`. */
export function layOut(fetches) {
  const rows = [];
  const add = (row, slot) => {
    (rows[row] ??= []).push(Object.assign(slot, { row }));
    return slot;
  };
  const [nodes, edges] = [[], []];
  for (const fetch of fetches) {
    const sources = fetch.after.map((id) => nodes[id - 1]);
    const node = add(Math.max(0, ...sources.map(({ row }) => row + 2)), { ...NODE, fetch, parents: [] });
    nodes.push(node);
    for (const source of sources) {
      const lines = labelLines(fetch, source.fetch.id);
      const slots = [source];
      for (let row = source.row + 1; row < node.row; row++) {
        slots.push(add(row, { ...labelSize(row === node.row - 1 ? lines : []), parents: [slots.at(-1)] }));
      }
      node.parents.push(slots.at(-1));
      edges.push({ from: source.fetch, to: fetch, lines, label: slots.at(-1), slots: [...slots, node] });
    }
  }

  let top = MARGIN;
  for (const row of rows) {
    placeRow(row);
    const height = Math.max(...row.map((slot) => slot.height));
    for (const slot of row) Object.assign(slot, { y: top + (height - slot.height) / 2, rowTop: top, rowBottom: top + height });
    top += height + ROW_GAP;
  }
  const slots = rows.flat();
  const left = slots.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity) - MARGIN;
  const right = slots.reduce((most, { x, width }) => Math.max(most, x + width / 2), -Infinity) + MARGIN;
  for (const slot of slots) slot.x -= left;
  return { width: right - left, height: top - ROW_GAP + MARGIN, nodes, edges: edges.map((edge) => ({ ...edge, path: pathThrough(edge.slots) })) };
}
