// The real apollo-upload-client in front, and Rack on Puma or Plack on Starman behind.
import assert from 'node:assert/strict';
import { File } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { fileURLToPath } from 'node:url';
import createUploadLink from 'apollo-upload-client/createUploadLink.mjs';
import { apolloClient, gql } from '../lib/apollo-client.js';
import { startGraph, startPuma, startStarman } from '../lib/index.js';
import { AFTER, beginUpload, formRequest, single, summaryOf, uploadSettings } from './forms.js';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const sdl = readFileSync(here('schema.graphql'), 'utf8');
const LITERAL = 'mutation($file: Upload!) { store(album: { photos: [$file] }) }';
const STACKS = {
  Rack: (t) => startPuma(t, here('config.ru'), { args: ['--threads', '1:1'] }),
  Plack: (t) => startStarman(t, here('app.psgi'), { args: ['--workers', '1', '--disable-keepalive'] }),
};

test('real stacks', { concurrency: true }, (t) => Promise.all(Object.entries(STACKS).map(([name, start]) => t.test(name, async (t) => {
  const config = { preview_file_uploads: uploadSettings({ max_file_size: '5mb' }), include_subgraph_errors: { all: true } };
  const { router } = await startGraph(t, { photos: { sdl, url: (await start(t)).url } }, { config });

  // The server's one worker stays free while this client dawdles.
  const slow = await beginUpload(router, 4, {}, LITERAL);
  slow.write('sl');

  const { client } = apolloClient(() => [createUploadLink({ uri: router.url, headers: { 'apollo-require-preflight': 'true' } })]);
  const bytes = randomBytes(2_000_000);
  const photo = new File([bytes], 'Zoë 🙂.png', { type: 'image/png' });
  const mutation = gql`mutation($album: Album!) { store(album: $album) }`;
  const { data } = await client.mutate({ mutation, variables: { album: { photos: [photo, new Blob(['bare']), photo] } } });
  const summary = summaryOf(bytes, 'Zoë 🙂.png', 'image/png');
  assert.deepEqual(data.store, [summary, summaryOf('bare', 'blob', 'application/octet-stream'), summary]);

  slow.write(`ow${AFTER}`);
  assert.deepEqual((await slow.readResponse()).json, { data: { store: [summaryOf('slow')] } });

  // No file name or type makes the file another part.
  for (const [filename, type] of [['x; name=operations', 'text/plain'], ['x\\"; name=\\"map', 'text/plain'], ['x\\', 'text/plain; name=map']]) {
    const response = await router.exchange(formRequest(single('{}', LITERAL, filename, type)));
    assert.equal(response.json.data?.store?.[0].split(' ').at(-1), summaryOf('{}').split(' ').at(-1), `${filename}: ${response}`);
  }
}))));
