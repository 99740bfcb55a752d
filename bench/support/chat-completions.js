import { once } from 'node:events';
import { createServer } from 'node:http';
import { json, text as readText } from 'node:stream/consumers';

const EVENT_STREAM = { 'content-type': 'text/event-stream' };
const JSON_BODY = { 'content-type': 'application/json' };

/**
 * An OpenAI-compatible provider on loopback. `handler` gets `{ task, step, messages, headers, closed }`
 * and gives `{ text, calls, usage }`, or `{ fault }`: 429, 500, 'cut', 'silence' or 'error'. The last three
 * come in the middle of a stream, which first reports `usage` if that is given too. With `pieces`, an async
 * iterable, the stream opens with that text, each piece as it comes, and `copies` times over.
 */
export async function serveChatCompletions(handler) {
  async function serve(request, response) {
    const closed = new Promise((resolve) => response.on('close', resolve));
    const { messages, stream } = await json(request);
    const task = textOf(messages.find(({ role }) => role === 'user'));
    const step = 1 + messages.filter(({ role }) => role === 'assistant').length;
    const reply = await handler({ task, step, messages, headers: request.headers, closed });

    if (reply.fault) fail(response, reply);
    else if (reply.pieces && stream) await trickle(response, reply, step);
    else if (stream) response.writeHead(200, EVENT_STREAM).end(asStream(completion(reply, step)));
    else {
      const text = (await readText(reply.pieces ?? [])) + (reply.text ?? '');
      response.writeHead(200, JSON_BODY).end(asWhole(completion({ ...reply, text }, step)));
    }
  }

  // Only the client closes an idle connection, so that no request races with a close.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    serve(request, response).catch((error) => sendError(response, 400, String(error)));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    close: () => server.close().closeAllConnections(),
  };
}

export function textOf({ content }) {
  return typeof content === 'string' ? content : (content ?? []).map((part) => part.text).join('');
}

function completion({ text = '', calls = [], usage }, step) {
  const tool_calls = calls.map(({ tool, args }, index) => ({
    index,
    id: `call_${step}_${index}`,
    type: 'function',
    function: { name: tool, arguments: JSON.stringify(args) },
  }));
  return {
    message: { role: 'assistant', content: text, tool_calls },
    finish_reason: calls.length > 0 ? 'tool_calls' : 'stop',
    usage: onWire(usage),
  };
}

function asWhole({ message, finish_reason, usage }) {
  return JSON.stringify({ choices: [{ index: 0, message, finish_reason }], usage });
}

function asStream({ message, finish_reason, usage }) {
  const ending = event({ choices: [{ index: 0, delta: {}, finish_reason }], usage });
  return `${delta(message)}${ending}data: [DONE]\n\n`;
}

async function trickle(response, reply, step) {
  response.writeHead(200, EVENT_STREAM);
  for await (const content of reply.pieces) {
    if (response.destroyed) return;
    response.write(delta({ role: 'assistant', content }).repeat(reply.copies ?? 1));
  }
  response.end(asStream(completion(reply, step)));
}

function fail(response, { fault, usage }) {
  if (typeof fault === 'number') return sendError(response, fault, 'Try again.');
  const opening = delta({ role: 'assistant', content: 'The start of a reply that never' });
  const metered = usage ? event({ choices: [], usage: onWire(usage) }) : '';
  response.writeHead(200, EVENT_STREAM).write(opening + metered, () => fault === 'cut' && response.destroy());
  if (fault === 'error') response.end(event({ error: { code: 500, message: 'Try again.' } }));
}

function sendError(response, status, message) {
  response.writeHead(status, { ...JSON_BODY, ...(status === 429 && { 'retry-after': '1' }) });
  response.end(JSON.stringify({ error: { message } }));
}

const onWire = (usage) => ({ prompt_tokens: usage.input_tokens, completion_tokens: usage.output_tokens });
const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const delta = (message) => event({ choices: [{ index: 0, delta: message }] });
