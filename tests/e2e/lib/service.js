/** The SDL that a running subgraph gives for composition. */
export async function fetchSdl(url) {
  const body = JSON.stringify({ query: '{ _service { sdl } }' });
  const response = await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  const text = await response.text();
  const sdl = text.startsWith('{') && JSON.parse(text).data?._service?.sdl;
  if (!sdl) throw new Error(`no _service.sdl in the answer (HTTP ${response.status}): ${text.slice(0, 500)}`);
  return sdl;
}
