import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'node:test';
import { ROOT, runRouter, tempFile } from '../lib/index.js';
import { createAuthority } from '../subgraph/certificates.js';

const PAGES = ['README.md', 'CONTRIBUTING.md', ...readdirSync(`${ROOT}/docs`).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`)];
const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const proseOf = (page) => read(page).replace(/^ *```[^]*?^ *```/gm, '');
const capturesIn = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);

/** As GitHub makes them. */
const anchorsOf = (page) => capturesIn(proseOf(page), /^#+ (.*)/gm).map((title) => title.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));

test('each link leads to a file and a heading, and the README leads to each page', () => {
  const linksOf = (page) => capturesIn(proseOf(page), /\]\((?!https?:)([^)]+)\)/g).map((link) => {
    const [path, anchor] = link.split('#');
    return { page, target: path ? join(dirname(page), path) : page, anchor };
  });
  const isBroken = ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  assert.deepEqual(PAGES.flatMap(linksOf).filter(isBroken), []);
  const listed = linksOf('README.md').map(({ target }) => target);
  assert.deepEqual(PAGES.filter((page) => !listed.includes(page)), ['README.md']);
});

test("each row of a table has its heading's columns", () => {
  const columnsOf = (row) => row.split(/(?<!\\)\|/).length;
  const tables = PAGES.flatMap((page) => capturesIn(proseOf(page), /((?:^\|.*\n)+)/gm)).map((table) => table.trimEnd().split('\n'));
  assert(tables.length > PAGES.length);
  assert.deepEqual(tables.flatMap((rows) => rows.filter((row) => columnsOf(row) !== columnsOf(rows[0]))), []);
});

test('each YAML example is a valid config, with no warning', async () => {
  const { keyFile, certFile } = createAuthority('docs');
  const secret = tempFile('secret', 's3cret\n');
  const standInFor = (path) => (/key/.test(path) ? keyFile : /\.(pem|crt)$/.test(path) ? certFile : secret);
  const isSubgraphList = (example) => example.startsWith('subgraphs:');
  const examples = PAGES.flatMap((page) => capturesIn(read(page), /^```yaml\n([^]*?)^```/gm)).filter((example) => !isSubgraphList(example));
  assert(examples.length > 20);
  await Promise.all(examples.map(async (example) => {
    const input = example.replace(/(?<=\$\{file\.)[^}]+/g, standInFor);
    const env = { POD_IP: '127.0.0.1', REDIS_PASSWORD: 's3cret', COLLECTOR_KEY: 's3cret', HIVE_CDN_ENDPOINT: 'http://127.0.0.1:1', HIVE_ENDPOINT: 'http://127.0.0.1:1', HIVE_CDN_KEY: 's3cret', HIVE_TOKEN: 's3cret' };
    const { status, stderr } = await runRouter(['config', 'validate', '-'], { input, env });
    assert.deepEqual({ example, status, stderr }, { example, status: 0, stderr: '' });
  }));
});

test('the introduction to Federation shows the plan that its commands print', async () => {
  const [list, commands, plan] = capturesIn(read('docs/federation.md'), /^```\w+\n([^]*?)^```/gm);
  const cwd = dirname(tempFile('supergraph.yaml', list));
  let output;
  for (const [, input, args] of commands.matchAll(/^(?:echo '(.*)' \| )?router (.*)/gm)) output = await runRouter(args.split(' '), { cwd, input });
  assert.deepEqual(output, { status: 0, stdout: plan, stderr: '' });
});
