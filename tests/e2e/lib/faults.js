// Ways for a mock subgraph to misbehave: `subgraph.behaveOnce(faults.reply('<html>', 502))`.

/** This body (an object, text or bytes) in a well-formed HTTP response. */
export function reply(body, status, headers) {
  return ({ send }) => send(body, status, headers);
}

/** The correct result, after `change` has altered it in place or returned another. */
export function edit(change, status, headers) {
  return async ({ execute, send }) => {
    const result = JSON.parse(JSON.stringify(await execute()));
    send(change(result) ?? result, status, headers);
  };
}

/** Exactly these bytes, then the connection closes. */
export function raw(bytes) {
  return ({ socket }) => socket.end(bytes);
}

/** Half of the correct body, then the connection closes. */
export async function truncate({ execute, socket }) {
  const body = Buffer.from(JSON.stringify(await execute()));
  socket.write(`HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n`);
  socket.end(body.subarray(0, body.length >> 1));
}

export function close({ socket }) {
  socket.destroy();
}

export function reset({ socket }) {
  socket.resetAndDestroy();
}

export function hang() {}
