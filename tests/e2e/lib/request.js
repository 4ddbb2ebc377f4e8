// Builds HTTP requests as bytes.

/** Exactly these head lines, a blank line and the body. */
export function rawMessage(lines, body = '') {
  return Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n\r\n`), Buffer.from(body)]);
}

/** In `headers`, whose names are in lower case, a list gives several lines and null leaves a default out. */
export function httpRequest(method, target, headers = {}, body = undefined) {
  const length = body === undefined || headers['transfer-encoding'] ? null : Buffer.byteLength(body);
  const lines = Object.entries({ host: '127.0.0.1', 'content-length': length, ...headers }).flatMap(
    ([name, values]) => [values ?? []].flat().map((value) => `${name}: ${value}`),
  );
  return rawMessage([`${method} ${target} HTTP/1.1`, ...lines], body);
}

/** A POST of a GraphQL request object, or of a body given as text or bytes. */
export function postRequest(request, headers = {}, target = '/graphql') {
  const body = typeof request === 'string' || Buffer.isBuffer(request) ? request : JSON.stringify(request);
  return httpRequest('POST', target, { 'content-type': 'application/json', accept: 'application/json', ...headers }, body);
}

/** `body` in the chunked transfer coding, `size` bytes a chunk. */
export function chunked(body, size) {
  const bytes = Buffer.from(body);
  const parts = [];
  for (let start = 0; start < bytes.length; start += size) {
    const piece = bytes.subarray(start, start + size);
    parts.push(Buffer.from(`${piece.length.toString(16)}\r\n`), piece, Buffer.from('\r\n'));
  }
  return Buffer.concat([...parts, Buffer.from('0\r\n\r\n')]);
}
