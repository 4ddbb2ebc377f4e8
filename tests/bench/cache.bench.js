// The CPU time that Puma and Starman spend for each client request, with and without the response cache.
// Usage: node cache.bench.js [warm|minute|memory] [--publish]
import assert from 'node:assert/strict';
import { Random } from '../differential/random.js';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { compose, startRouter } from '../e2e/lib/index.js';
import { FORWARDED, popularIds, PRODUCTS, report, runClients, startProducts, startStock } from './catalog/catalog.js';
import { cpuMicroseconds } from './gateways/usage.js';

const FROM_PRODUCTS = ['id name price', 'id name description price', 'id price'];
const FROM_STOCK = ['stock', 'stock shelf', 'stock deliveryDays'];
const PAGES = FROM_PRODUCTS.flatMap((own) => FROM_STOCK.map((more) => `query($id: ID!) { product(id: $id) { ${own} ${more} } }`));
const LISTS = FROM_STOCK.map((more) => `query($category: Int!) { products(category: $category) { ${FROM_PRODUCTS[0]} ${more} } }`);
const WRITES = { price: 'raisePrice', stock: 'restock' };
const FILL_AT_ONCE = 250;

function configFor(ttl) {
  const rule = { ttl, scope: 'public' };
  const rules = { 'Product': rule, 'Query.product': rule, 'Query.products': rule };
  return { ...FORWARDED, ...(ttl && { response_cache: { enabled: true, subgraph: { all: { rules } } } }) };
}

async function startShop(t) {
  const [products, stock] = await Promise.all([startProducts(t), startStock(t)]);
  const supergraph = compose({ products, stock });
  return {
    start: (ttl) => startRouter(t, { supergraph, workers: 1, config: configFor(ttl) }),
    cpuMs: () => (cpuMicroseconds(products.child.pid) + cpuMicroseconds(stock.child.pid)) / 1000,
  };
}

/** Writes only raise values, so a read is stale if it has less than a write that was answered before it began. */
async function measure(shop, router, requests, lists) {
  const [random, nextId] = [new Random('traffic', lists), popularIds(`ids ${lists}`)];
  const fields = Object.keys(WRITES);
  const answered = [];
  let staleReads = 0;
  const before = shop.cpuMs();
  await runClients(router, (count) => count === requests, async (send, number) => {
    if (number % 100 === 50) {
      const [field, id] = [fields[answered.length % fields.length], nextId()];
      const { written } = await send(`mutation($id: ID!) { written: ${WRITES[field]}(id: $id) { ${field} } }`, { id });
      answered.push({ id, field, value: written[field] });
      return;
    }
    const known = answered.length;
    const { product, products = [product] } = number % 4 === 0
      ? await send(random.pick(LISTS), { category: random.int(0, lists - 1) })
      : await send(random.pick(PAGES), { id: nextId() });
    staleReads += answered.slice(0, known).some(({ id, field, value }) => products.some((read) => read.id === id && read[field] < value));
  });
  assert.equal(staleReads, 0, 'a read was stale');
  return { cpuMs: (shop.cpuMs() - before) / requests, requests, staleReads };
}

/** Asks for every entry once, many to a request. Traffic alone would take hours to get there. */
function fill(router) {
  const batches = PRODUCTS / FILL_AT_ONCE;
  return runClients(router, (count) => count === batches * FROM_PRODUCTS.length, (send, number) => {
    const selection = `${FROM_PRODUCTS[Math.floor(number / batches)]} ${number < batches ? 'stock shelf deliveryDays' : ''}`;
    const first = 1 + (number % batches) * FILL_AT_ONCE;
    return send(`{ ${Array.from({ length: FILL_AT_ONCE }, (_, index) => `p${index}: product(id: "${first + index}") { ${selection} }`).join(' ')} }`);
  }, 3);
}

async function uncached(shop) {
  const router = await shop.start();
  await measure(shop, router, 100, 5);
  return measure(shop, router, 800, 5);
}

function compare(name, runs) {
  const [[, base]] = runs;
  report('caching.md', name, ['Cache', 'Requests', "Subgraphs' CPU for each, ms", 'Times less', 'Stale reads'], runs.map(([title, { cpuMs, requests, staleReads }]) => [
    title, requests, cpuMs.toFixed(2), `${(base.cpuMs / cpuMs).toFixed(1)}×`, staleReads,
  ]));
}

const PARTS = {
  async warm(shop) {
    const runs = [['Off', await uncached(shop)]];
    const router = await shop.start('1h');
    await fill(router);
    for (const lists of [5, 50]) {
      await measure(shop, router, 400, lists);
      runs.push([`Warm, ${lists} lists`, await measure(shop, router, 4000, lists)]);
    }
    compare('warm', runs);
  },

  // At 100 requests a second, one lifetime has this many. They are sent as fast as they are answered.
  async minute(shop) {
    compare('minute', [['Off', await uncached(shop)], ['One minute, from empty', await measure(shop, await shop.start('1m'), 6000, 5)]]);
  },

  async memory(shop) {
    const rows = [];
    for (const [title, ttl, requests] of [['Fetched from both subgraphs', undefined, 500], ['Served from memory', '1h', 5000]]) {
      const router = await shop.start(ttl);
      const cpuUs = [];
      for (const [query, variables] of [[PAGES[4], { id: '1' }], [LISTS[1], { category: 1 }]]) {
        const run = (total) => runClients(router, (count) => count === total, (send) => send(query, variables));
        await run(100);
        const before = cpuMicroseconds(router.child.pid);
        await run(requests);
        cpuUs.push(((cpuMicroseconds(router.child.pid) - before) / requests).toFixed(0));
      }
      rows.push([title, ...cpuUs]);
    }
    report('caching.md', 'memory', ["The router's CPU, µs", 'One product', 'A list of ten'], rows);
  },
};

const chosen = Object.keys(PARTS).filter((name) => process.argv.includes(name));
for (const name of chosen.length > 0 ? chosen : Object.keys(PARTS)) await outsideTest(async (t) => PARTS[name](await startShop(t)));
