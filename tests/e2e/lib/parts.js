// A client for responses in the multipart format of @defer.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { parseStrictly } from './json.js';

export const ACCEPT_PARTS = 'multipart/mixed;deferSpec=20220824, application/json';

/** Yields each part as it arrives. A response that is not in parts is its own only one. */
export async function* requestParts(router, request, headers) {
  const outgoing = http.request(router.url, { method: 'POST', agent: false, headers: { 'content-type': 'application/json', accept: ACCEPT_PARTS, ...headers } });
  const [response] = await once(outgoing.end(JSON.stringify(request)), 'response');
  const boundary = /boundary="?([^";]+)/.exec(response.headers['content-type'])?.[1];
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const pieces = boundary ? (text + chunk).split(`\r\n--${boundary}`) : [text + chunk];
    text = pieces.pop();
    for (const piece of pieces.filter(Boolean)) yield parseStrictly(Buffer.from(piece.slice(piece.indexOf('\r\n\r\n') + 4)));
  }
  if (boundary) assert.equal(text, '--\r\n');
  else yield parseStrictly(Buffer.from(text));
}

export async function allParts(...args) {
  const parts = [];
  for await (const part of requestParts(...args)) parts.push(part);
  return parts;
}
