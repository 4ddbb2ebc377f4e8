// A subgraph that attends to any number of connections. GET tells how many it has accepted.
import http from 'node:http';

let connections = 0;
const server = http.createServer((request, response) => {
  request.resume().on('end', () => {
    response.setHeader('content-type', 'application/json');
    response.end(request.method === 'GET' ? String(connections) : '{"data":{"hello":"world"}}');
  });
});
server.on('connection', () => connections++);
server.listen(0, '127.0.0.1', () => console.log(`listening at http://127.0.0.1:${server.address().port}/`));
