// Lays a plan out from the top down, and may then turn it on its side. Rows of fetches alternate with rows of labels,
// and an edge has a slot of its own in each row that it crosses, so that no line runs through a box.
import { nameOf, sum, USES } from './format.js';

const NODE = { width: 216, height: 56 };
const SMALL_NODE = { characterWidth: 8, padding: 44, maxCharacters: 14, height: 22 };
const GAP = { least: 12, most: 70, slope: 0.14 }; // between rows: wider where lines run far sideways
const MAX_FETCHES_WITH_ALL_EDGES = 6;
const LABEL = { characterWidth: 6.7, lineHeight: 14, padding: 14, maxWidth: 200 };
const [SLOT_GAP, PORT_INSET, MARGIN, SWEEPS] = [8, 24, 6, 3];

function labelLines(fetch, from) {
  return Object.entries(USES).flatMap(([use, word]) => {
    const inputs = fetch.inputs.filter((input) => input.from === from && input.use === use);
    const names = new Set(inputs.map(nameOf));
    return names.size > 0 ? `${word} ${[...names].join(' ')}` : [];
  });
}

function labelSize(lines) {
  if (lines.length === 0) return { width: 0, height: 0 };
  const width = Math.max(...lines.map(({ length }) => length)) * LABEL.characterWidth + LABEL.padding;
  return { width: Math.min(width, LABEL.maxWidth), height: lines.length * LABEL.lineHeight + 4 };
}

/** Puts each slot as near to where it is wanted as its neighbours allow. `x` is a slot's middle. */
function placeRow(row, wantedFor) {
  for (const slot of row) slot.wanted = wantedFor(slot);
  row.sort((a, b) => a.wanted - b.wanted);
  // Slots that push each other aside form a run, which is centred as a whole.
  const runs = [];
  for (const slot of row) {
    let run = runOf([slot]);
    while (runs.at(-1)?.right > run.left) run = runOf([...runs.pop().slots, ...run.slots]);
    runs.push(run);
  }
}

function runOf(slots) {
  let width = 0;
  for (const slot of slots) {
    slot.x = width + (slot.width + SLOT_GAP) / 2;
    width += slot.width + SLOT_GAP;
  }
  const left = sum(slots, ({ x, wanted }) => wanted - x) / slots.length;
  for (const slot of slots) slot.x += left;
  return { slots, left, right: left + width };
}

const amid = (slots, otherwise = 0) => (slots.length > 0 ? sum(slots, ({ x }) => x) / slots.length : otherwise);

/** The place nearest to `x` where an edge may meet the slot. */
function portOf(slot, x) {
  const reach = slot.fetch ? Math.max(0, slot.width / 2 - PORT_INSET) : 0;
  return Math.min(slot.x + reach, Math.max(slot.x - reach, x));
}

/** A label sits above the fetch that takes what it names. */
function aboveEnd({ parents: [above], children: [next] }) {
  if (!next.fetch) return next.x;
  return portOf(next, portOf(above, next.x));
}

function pathThrough([source, ...slots], point) {
  let [x, y] = [portOf(source, slots[0].x), source.rowBottom];
  let path = `M${point(x, y)}`;
  for (const slot of slots) {
    const [port, middle] = [portOf(slot, x), (y + slot.rowTop) / 2];
    path += `C${point(x, middle)} ${point(port, middle)} ${point(port, slot.rowTop)}`;
    [x, y] = [port, slot.rowBottom];
    if (!slot.fetch) path += `L${point(x, y)}`;
  }
  return path;
}

function smallSize({ subgraph }, isSideways) {
  const { characterWidth, padding, maxCharacters, height } = SMALL_NODE;
  const width = padding + characterWidth * Math.min(maxCharacters, subgraph.length);
  return isSideways ? { width: height, height: width } : { width, height };
}

/** Only a small plan with details has the edges that a longer way implies. */
function connect(fetches, isDetailed, isSideways) {
  const hasAllEdges = isDetailed && fetches.length <= MAX_FETCHES_WITH_ALL_EDGES;
  const rows = [];
  const add = (row, slot) => {
    (rows[row] ??= []).push(Object.assign(slot, { row, parents: [], children: [] }));
    return slot;
  };
  const [nodes, edges] = [new Map(), []];
  for (const fetch of fetches) {
    const sources = fetch.after.map((id) => nodes.get(id));
    const implied = new Set(sources.flatMap(({ ancestors }) => [...ancestors]));
    const node = add(Math.max(0, ...sources.map(({ row }) => row + 2)), { ...(isDetailed ? NODE : smallSize(fetch, isSideways)), fetch, ancestors: new Set([...implied, ...sources]) });
    nodes.set(fetch.id, node);
    for (const source of sources.filter((each) => hasAllEdges || !implied.has(each))) {
      const lines = isDetailed ? labelLines(fetch, source.fetch.id) : [];
      const slots = [source];
      for (let row = source.row + 1; row < node.row; row++) slots.push(add(row, labelSize(row === node.row - 1 ? lines : [])));
      slots.push(node);
      for (const [index, slot] of slots.slice(1).entries()) {
        slot.parents.push(slots[index]);
        slots[index].children.push(slot);
      }
      edges.push({ from: source.fetch, to: fetch, lines, slots });
    }
  }
  return { rows, nodes: [...nodes.values()], edges };
}

/** Gives `{ width, height, nodes, edges }`. A node's `box` and an edge's `label` are styles that place them. */
export function layOut(fetches, { isDetailed, isSideways }) {
  const { rows, nodes, edges } = connect(fetches, isDetailed, isSideways);

  // Sweeping down and up untangles most lines.
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const row of rows) placeRow(row, ({ parents, x }) => amid(parents, x));
    for (const row of [...rows].reverse()) placeRow(row, ({ children, x }) => amid(children, x));
  }
  for (const row of rows) placeRow(row, ({ parents, x }) => amid(parents, x));
  for (let row = 1; row < rows.length; row += 2) placeRow(rows[row], aboveEnd);

  let top = MARGIN;
  for (const row of rows) {
    const height = Math.max(...row.map((slot) => slot.height));
    const travels = row.flatMap((slot) => slot.parents.map((parent) => Math.abs(portOf(slot, parent.x) - portOf(parent, slot.x))));
    if (row !== rows[0]) top += Math.min(GAP.most, GAP.least + GAP.slope * Math.max(...travels));
    for (const slot of row) {
      if (slot.fetch) slot.height = height;
      Object.assign(slot, { y: top + (height - slot.height) / 2, rowTop: top, rowBottom: top + height });
    }
    top += height;
  }
  const slots = rows.flat();
  const left = slots.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity) - MARGIN;
  const right = slots.reduce((most, { x, width }) => Math.max(most, x + width / 2), -Infinity) + MARGIN;
  for (const slot of slots) slot.x -= left;

  const point = (x, y) => (isSideways ? [y, x] : [x, y]);
  const boxOf = ({ x, y, width, height }) => (isSideways ? { left: y, top: x - width / 2, width: height, height: width } : { left: x - width / 2, top: y, width, height });
  const [width, height] = point(right - left, top + MARGIN);
  return {
    width,
    height,
    isDetailed,
    nodes: nodes.map((node) => ({ fetch: node.fetch, box: boxOf(node) })),
    edges: edges.map(({ slots: way, ...edge }) => ({ ...edge, label: boxOf(way.at(-2)), path: pathThrough(way, point) })),
  };
}
