// Multipart requests as bytes, and a graph of two mock subgraphs that take them.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readlinkSync } from 'node:fs';
import { graphql } from 'graphql';
import { eventually, httpRequest, startGraph, tempPath } from '../lib/index.js';
import { buildSubgraphSchema } from '../lib/subgraph-schema.js';

export const BOUNDARY = 'test-boundary';
export const HEADERS = { 'content-type': `multipart/form-data; boundary=${BOUNDARY}`, 'apollo-require-preflight': 'true' };
export const STORE = 'mutation($file: Upload!) { store(file: $file) { summary } }';
export const END = `--${BOUNDARY}--\r\n`;

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
/** What the subgraphs answer for a file. */
export const summaryOf = (bytes, name = 'a.txt', type = 'text/plain') => `${name} ${type} ${sha256(bytes)}`;
export const join = (...pieces) => Buffer.concat(pieces.map((piece) => Buffer.from(piece)));

export const field = (name, value) =>
  `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${typeof value === 'string' ? value : JSON.stringify(value)}\r\n`;
export const fileHead = (name, filename = 'a.txt', type = 'text/plain') =>
  `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${name}"; filename="${filename}"\r\nContent-Type: ${type}\r\n\r\n`;
export const file = (name, bytes, ...more) => join(fileHead(name, ...more), bytes, '\r\n');
export const form = (operations, map, ...files) => join(field('operations', operations), field('map', map), ...files, END);

/** All that comes before the content of one file for `query`, and all that follows it. */
export const before = (query = STORE, ...more) =>
  join(field('operations', { query, variables: { file: null } }), field('map', { f: ['variables.file'] }), fileHead('f', ...more));
export const AFTER = `\r\n${END}`;
export const single = (bytes, ...more) => join(before(...more), bytes, AFTER);

export const formRequest = (body, headers) => httpRequest('POST', '/graphql', { ...HEADERS, ...headers }, body);
export const codeOf = (response) => [response.status, response.json.errors?.[0].extensions.code];

/** Sends the head of a request with a file of `length` bytes, and what precedes these. */
export async function beginUpload(router, length, headers, query = STORE) {
  const connection = await router.connect();
  const start = before(query);
  connection.write(formRequest(start, { 'content-length': start.length + length + AFTER.length, ...headers }));
  return connection;
}

const LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.5", import: ["@key", "@authenticated"])';
const summarize = async (upload) => upload && summaryOf(Buffer.from(await upload.arrayBuffer()), upload.name, upload.type);
const DEFINITIONS = {
  files: {
    sdl: `${LINK} scalar Upload input Album { title: String, photos: [Upload] }
      type Stored @key(fields: "id") { id: ID!, summary: String }
      type Query { hello: String, inspect(file: Upload!): String }
      type Mutation { store(file: Upload!): Stored, album(input: Album!): [String], guarded(file: Upload!): String @authenticated }`,
    resolvers: {
      Query: { hello: () => 'hi', inspect: (_, args) => summarize(args.file) },
      Mutation: {
        store: (_, args) => ({ id: 1, summary: summarize(args.file) }),
        album: (_, { input }) => [input.title, ...input.photos.map(summarize)],
        guarded: (_, args) => summarize(args.file),
      },
    },
  },
  notes: {
    sdl: `${LINK} scalar Upload
      type Stored @key(fields: "id") { id: ID!, note: String, compare(other: Upload): String }
      type Query { notes: Int } type Mutation { attach(file: Upload!): String, count: Int }`,
    resolvers: {
      Stored: { note: () => 'noted', compare: (_, args) => summarize(args.other) },
      Mutation: { attach: (_, args) => summarize(args.file), count: () => 1 },
    },
  },
};

/** A behaviour that reads a form with Node's own parser, and notes its `operations` and `map` in the request. */
function takeForms({ sdl, resolvers }) {
  const schema = buildSubgraphSchema(sdl, resolvers);
  return async ({ request, execute, send }) => {
    const type = request.headers['content-type'];
    if (!type.startsWith('multipart/')) return send(await execute());
    const parts = await new Response(request.body, { headers: { 'content-type': type } }).formData();
    const [operations, map] = ['operations', 'map'].map((name) => JSON.parse(parts.get(name)));
    Object.assign(request, { operations: structuredClone(operations), map });
    for (const [name, paths] of Object.entries(map)) {
      for (const keys of paths.map((path) => path.split('.'))) {
        keys.slice(0, -1).reduce((parent, key) => parent[key], operations)[keys.at(-1)] = parts.get(name);
      }
    }
    return send(await graphql({ schema, source: operations.query, variableValues: operations.variables }));
  };
}

export const uploadSettings = (limits, spool) => ({ enabled: true, protocols: { multipart: { enabled: true, mode: 'stream', limits } }, spool });

/** As `startGraph`, with `send`, `reset`, and `spoolFiles`, which counts the router's open files in `directory`. */
export async function startUploads(t, { limits, spool, config, server, ...options } = {}) {
  const directory = tempPath('spool');
  mkdirSync(directory);
  const graph = await startGraph(t, { ...DEFINITIONS, files: { ...DEFINITIONS.files, ...server } }, {
    config: { preview_file_uploads: uploadSettings(limits, { directory, ...spool }), include_subgraph_errors: { all: true }, ...config },
    ...options,
  });
  const { router, subgraphs } = graph;
  const behaviours = Object.fromEntries(Object.entries(DEFINITIONS).map(([name, each]) => [name, takeForms(each)]));
  const reset = () => {
    for (const [name, subgraph] of Object.entries(subgraphs)) {
      subgraph.reset?.();
      subgraph.behave?.(behaviours[name]);
    }
  };
  reset();
  const target = (fd) => {
    try {
      return readlinkSync(`/proc/${router.child.pid}/fd/${fd}`);
    } catch {
      return ''; // it has just been closed
    }
  };
  const spoolFiles = () => readdirSync(`/proc/${router.child.pid}/fd`).filter((fd) => target(fd).startsWith(directory)).length;
  return {
    ...graph, directory, behaviours, reset, spoolFiles,
    send: (body, headers) => router.exchange(formRequest(body, headers)),
    awaitSpoolFiles: (count) => eventually(`${count} spool files`, () => spoolFiles() === count),
  };
}
