// What the benchmarks of caching and merging share: the two subgraphs, logged-in clients, and the manual's figures.
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { Random } from '../../differential/random.js';
import { asSubgraph, postRequest, ROOT, startPuma, startStarman, tempPath } from '../../e2e/lib/index.js';

export const PRODUCTS = 10_000;
export const CLIENTS = 64;
export const FORWARDED = { headers: { all: { request: ['cookie', 'x-request-id'].map((named) => ({ propagate: { named } })) } } };

const start = (server, file) => (t) => asSubgraph(server(t, `${ROOT}/tests/bench/catalog/${file}`, { env: { DATABASE: tempPath(`${file}.sqlite`), PRODUCTS } }));
export const startProducts = start(startPuma, 'config.ru');
export const startStock = start(startStarman, 'app.psgi');

/** Gives a function that draws ids with Zipf popularity, of exponent 1. */
export function popularIds(seed) {
  const random = new Random(seed);
  let total = 0;
  const sums = Array.from({ length: PRODUCTS }, (_, index) => (total += 1 / (index + 1)));
  return () => {
    const drawn = random.fraction() * total;
    let [low, high] = [0, PRODUCTS - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      [low, high] = sums[middle] < drawn ? [middle + 1, high] : [low, middle];
    }
    return String(low + 1);
  };
}

let requestId = 0;

/** Each client has its own connection and cookie, and calls `act(send)` until `isDone(count)`. Gives that count. */
export async function runClients(router, isDone, act, clients = CLIENTS) {
  let count = 0;
  await Promise.all(Array.from({ length: clients }, async (_, client) => {
    const connection = await router.connect();
    async function send(query, variables) {
      const response = await connection.exchange(postRequest({ query, variables }, { cookie: `session=${client}`, 'x-request-id': ++requestId }));
      const { data, errors } = response.json;
      if (response.status !== 200 || errors) throw new Error(`a request failed: ${response}`);
      return data;
    }
    while (!isDone(count)) await act(send, count++);
    connection.close();
  }));
  return count;
}

/** Prints a table. With --publish, it also goes between its markers in the page. */
export function report(page, name, titles, rows) {
  const table = [titles, titles.map((_, column) => (column ? '--:' : '---')), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
  const text = `${table}\n\nMeasured on ${cpus().length} cores (${cpus()[0].model.trim()}).`;
  console.log(`${text}\n`);
  if (!process.argv.includes('--publish')) return;
  const path = `${ROOT}/docs/${page}`;
  const marked = new RegExp(`(<!-- ${name} -->\n)[^]*?(<!-- end -->)`);
  const old = readFileSync(path, 'utf8');
  if (!marked.test(old)) throw new Error(`docs/${page} has lost the markers around its ${name}`);
  writeFileSync(path, old.replace(marked, (_, opening, closing) => `${opening}\n${text}\n\n${closing}`));
}
