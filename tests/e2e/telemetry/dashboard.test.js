// configs/grafana/router.json asks only for what the router exports.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults, holdPort, startShop } from '../lib/index.js';
import { readProjectFile } from '../shipping/tools.js';

const { panels, templating } = JSON.parse(readProjectFile('configs/grafana/router.json'));
const ADDED_BY_PROMETHEUS = ['job', 'instance'];
const FUNCTIONS = ['sum', 'by', 'rate', 'increase', 'histogram_quantile', 'topk'];

const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);

/** The label names of each series, by its name, after requests that succeed and fail. */
async function scrape(t) {
  const { port, release } = await holdPort(t);
  await release();
  const listen = `127.0.0.1:${port}`;
  const config = { telemetry: { usage: { enabled: true }, exporters: { metrics: { prometheus: { enabled: true, listen } } } } };
  const { router, subgraphs } = await startShop(t, { config, listen });
  subgraphs.reviews.behave(faults.reply('<html>', 502));
  for (let i = 0; i < 3; i++) await router.query('query Mine { me { reviews { body } } }', {}, { 'apollographql-client-name': 'web' });
  await router.exchange('not HTTP\r\n\r\n');

  const series = new Map();
  for (const [, name, labels = ''] of (await router.get('/metrics')).text.matchAll(/^(\w+)(\{.*\})? /gm)) {
    series.set(name, [...(series.get(name) ?? ADDED_BY_PROMETHEUS), ...captures(labels, /(\w+)="/g)]);
  }
  return series;
}

test('the dashboard queries only series and labels that the router exports', async (t) => {
  const series = await scrape(t);
  const targets = panels.flatMap((panel) => panel.targets ?? []);
  assert(targets.length > 0);
  for (const { expr, legendFormat } of targets) {
    // Every selector has braces, since it must filter by the dashboard's variables.
    const names = captures(expr, /(\w+)\{job=~"\$job",instance=~"\$instance"/g);
    const grouping = captures(expr, /by \((.*?)\)/g).flatMap((list) => list.split(', '));
    const labels = [...grouping, ...captures(expr, /(\w+)(?:=~|!=|=)"/g)];
    const words = captures(expr.replace(/".*?"|\[.*?\]/g, ''), /\b([a-z]\w+)/g);
    assert.deepEqual(words.filter((word) => ![...names, ...labels, ...FUNCTIONS].includes(word)), [], expr);
    for (const name of names) {
      assert(series.has(name), `the router exports no ${name}`);
      for (const label of labels) assert(series.get(name).includes(label), `${name} has no label ${label}`);
    }
    for (const label of captures(legendFormat, /\{\{(\w+)\}\}/g)) assert(grouping.includes(label), `${expr} drops ${label}`);
  }
  for (const { query } of templating.list.filter(({ type }) => type === 'query')) {
    assert(series.has(query.match(/^label_values\((\w+)/)[1]), query);
  }
});
