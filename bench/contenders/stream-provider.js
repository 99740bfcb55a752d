/** Streams a reply in any format. A request's path begins `/<format>/<chunks>/<chunks at a time>/`. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { joinParent } from '../support/child.js';
import { WIRES } from '../support/wires.js';
import { CHUNK_MS } from './settings.js';

const { callParent } = joinParent();

const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  const [, format, ...numbers] = request.url.split('/');
  const [chunks, atATime] = numbers.map(Number);
  const { opening, delta, ending } = WIRES[format];
  request.resume();
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write(opening);
  let sent = 0;
  const timer = setInterval(() => {
    if (sent === chunks) return response.end(ending(chunks));
    const upTo = Math.min(sent + atATime, chunks);
    while (sent < upTo) response.write(delta(sent++));
  }, CHUNK_MS);
  response.on('close', () => clearInterval(timer));
});
await once(server.listen(0, '127.0.0.1'), 'listening');
await callParent('ready', `http://127.0.0.1:${server.address().port}`);
